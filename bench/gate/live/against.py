"""Makes the two sides of `compare --against`: copies of a commit and of the working tree, each built."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vkiln.bench.gate.live import checkout
from vkiln.bench.gate.live.inside import Copy, holds_vkiln
from vkiln.bench.gate.live.side import Process, Side, SideError
from vkiln.build_tools.manifest.reader import MANIFEST_NAME, find_manifests
from vkiln.runtime.errors import ArgumentError, Error

USUAL_LIBRARY = Path("build/shaders")  # where `vkiln build FOLDER` puts it


@dataclass(frozen=True)
class Project:
    """What the command line says about the user's project. Paths are the user's own, not a copy's."""

    words: Sequence[str]  # of a measuring run, without the case files
    files: Sequence[Path]
    shaders: Sequence[Path]  # manifests or folders of them; none means those nearest to the case files
    include: Sequence[Path]
    matrix: str | None
    library: Path | None  # a folder that the cases open themselves


def sides(ref: str, project: Project, scratch: Path) -> list[Side]:
    repository = checkout.repository_of(Path.cwd())
    if not (project.files or holds_vkiln(repository)):
        raise ArgumentError("Name a file of cases, as in `vkiln bench compare --against main cases.py`.")
    commit = checkout.commit_of(repository, ref)
    old = _copy(repository, scratch / "old", commit)
    new = _copy(repository, scratch / "new", checkout.describe_working_tree(repository))
    checkout.copy_commit(repository, commit, old.root)
    checkout.copy_working_tree(repository, new.root)

    borrows_cases = False
    for file in project.files:
        if not (file.is_file() or old.twin(file).is_file()):
            raise ArgumentError(f"There is no case file {file}, either here or in {ref}.")
        if file.is_file() and not new.twin(file).exists():  # git ignores it
            _copy_file(file, new.twin(file))
        if not old.twin(file).exists():
            print(f"{ref} has no {file}, so the working tree's runs on both sides.", file=sys.stderr)
            _lend(new.twin(file), old.twin(file))
            borrows_cases = True
        borrows_cases |= old.twin(file) == new.twin(file)
    # The new side goes first: it is the likelier to fail, and the only one that the user can mend.
    new_side = _build("new", "the working tree", new, project, False)
    return [_build("old", ref, old, project, borrows_cases), new_side]


def _copy(repository: Path, folder: Path, commit: str) -> Copy:
    root = folder.resolve() / "tree"
    own_library = {"VKILN_LIBRARY": str(root.with_name("builtin"))} if holds_vkiln(repository) else {}
    return Copy(repository, root, {"VKILN_COMMIT": commit, **own_library})


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def _lend(file: Path, target: Path) -> None:
    """Give the old side a case file, with those of the modules beside it that it lacks."""
    for module in {file, *file.parent.glob("*.py")}:
        if not target.with_name(module.name).exists():
            _copy_file(module, target.with_name(module.name))


def _build(name: str, title: str, copy: Copy, project: Project, borrows_cases: bool) -> Side:
    files = [twin for file in project.files if (twin := copy.twin(file)).is_file()]
    if project.files and not (files or holds_vkiln(copy.root)):
        return Side(name, None)
    places = [twin for place in project.shaders if (twin := copy.twin(place)).exists()]
    if project.shaders and not places:
        raise ArgumentError(f"--shaders: {project.shaders[0]} is not in {title}.")
    places = places or _nearest_manifests(files, copy)
    words, library = [*map(str, files), *project.words], None
    options = [f"-I{copy.twin(folder)}" for folder in project.include]
    options += ["--matrix", project.matrix] if project.matrix else []

    print(f"Building {title}", file=sys.stderr, flush=True)
    try:
        with Process(copy) as process:
            if holds_vkiln(copy.root):
                library = Path(copy.variables["VKILN_LIBRARY"])
                _run_build(process, copy, ["-o", str(library), *options])
            if places:
                library = copy.root.with_name("library")
                _run_build(process, copy, [*map(str, places), "-o", str(library), *options])
                folders = [copy.twin(project.library or USUAL_LIBRARY)]
                process.ask("install", library, folders, files, copy.root)
                words += ["--library", str(library)]  # so that no case can open the user's own build
    except SideError as error:
        raise Error(f"In {title}: {error}") from None
    if not library:
        print(f"Found no {MANIFEST_NAME} in {title}, so nothing was built.", file=sys.stderr)
    return Side(name, words, copy, library, borrows_cases)


def _run_build(process: Process, copy: Copy, words: Sequence[str]) -> None:
    status, printed = process.ask("build", words)
    print(copy.shortened(printed), end="", file=sys.stderr)
    if status:
        raise SideError("build", "the build failed.", status)


def _nearest_manifests(files: Sequence[Path], copy: Copy) -> list[Path]:
    """For each case file, the nearest folder at or above it that has any manifest beneath it."""
    places = []
    for file in files:
        start = file.parent if file.is_relative_to(copy.root) else copy.twin(Path.cwd())
        folders = [each for each in (start, *start.parents) if each.is_relative_to(copy.root)]
        if holds_vkiln(copy.root):
            folders = folders[:-1][:1]  # further up lie the built-in kernels
        places += [folder for folder in folders if any(find_manifests(folder))][:1]
    return list(dict.fromkeys(places))
