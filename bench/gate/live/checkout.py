"""Copies a commit or the working tree out of a git repository, and writes nothing to the repository."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from vkiln.runtime.errors import Error

SUBMODULE_MODE = "160000"
# A git hook sets these for its own repository. They would mislead git inside a submodule.
HOOK_VARIABLES = "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"
PLAIN_INDEX = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"


class GitError(Error):
    """git is missing, or cannot give what was asked for."""


def repository_of(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()


def commit_of(repository: Path, ref: str) -> str:
    """The full hash of the commit that `ref` names."""
    try:
        return _git(repository, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except GitError:
        fix = "Check the name, or get it with `git fetch`. A remote branch is named as in origin/main."
        if _git(repository, "rev-parse", "--is-shallow-repository").strip() == "true":
            fix = (
                "It is a shallow clone: run `git fetch --unshallow`, "
                "or give actions/checkout `fetch-depth: 0`."
            )
        raise GitError(f"{repository} has no commit {ref!r}. {fix}") from None


def describe_working_tree(repository: Path) -> str:
    return commit_of(repository, "HEAD") + ("-dirty" if _git(repository, "status", "--porcelain") else "")


def copy_commit(repository: Path, commit: str, target: Path) -> None:
    """Check `commit` out through an index of its own. `git archive` would drop export-ignore files."""
    target.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as scratch:
        index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        _git(repository, *PLAIN_INDEX, "read-tree", commit, **index)
        _git(repository, *PLAIN_INDEX, f"--work-tree={target}", "checkout-index", "--all", **index)
    for entry in _git(repository, "ls-tree", "-rz", commit).split("\0"):
        if entry.startswith(SUBMODULE_MODE):
            details, _, name = entry.partition("\t")
            if (repository / name / ".git").exists():  # one that was never initialised is empty on both sides
                submodule = repository / name
                copy_commit(submodule, commit_of(submodule, details.split()[2]), target / name)


def copy_working_tree(repository: Path, target: Path) -> None:
    """Copy the files as they are now, tracked or not, except ignored ones and virtual environments."""
    target.mkdir(parents=True, exist_ok=True)
    listing = _git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = {Path(name) for name in listing.split("\0") if name}
    environments = {name.parent for name in names if name.name == "pyvenv.cfg"} - {Path()}
    for name in names:
        source = repository / name
        is_stale = any((repository / up).is_symlink() for up in name.parents)  # its folder has become a link
        if is_stale or not environments.isdisjoint(name.parents):
            continue
        if source.is_symlink() or source.is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target / name, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_working_tree(source, target / name)


def _git(folder: Path, *words: str, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    command = ["git", "--no-optional-locks", *words]  # or `status` would refresh the index
    try:
        done = subprocess.run(command, cwd=folder, env=inherited | variables, capture_output=True)
    except FileNotFoundError:
        raise GitError("--against needs git. Install it, or put it on PATH.") from None
    if done.returncode:
        raise GitError(f"git failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
