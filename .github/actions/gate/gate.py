"""The action's logic: `gate.py install`, then `gate.py run` with the Python that it made. See docs/ci.md.

Inputs arrive as GATE_… variables, and go to other programs as lists of words, never through a shell.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import venv
from collections import deque
from pathlib import Path

VKILN = Path(__file__).resolve().parents[3]
LOG_LINES, LOG_WIDTH = 40, 300  # of a failed step, in the summary


class StepError(Exception):
    def __init__(self, step: str, log: str, status: int = 2) -> None:
        self.step, self.log, self.status = step, log, status


def install() -> None:
    """Into an environment of its own, so that the job's Python stays as it is."""
    folder = scratch("vkiln-python-")
    venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = [python, "-m", "pip", "install", "-q"]
    call("Installing vkiln", *pip, "-c", VKILN / "constraints.txt", "-e", f"{VKILN}[all]")
    if requirements := given("requirements"):
        call("Installing the requirements", *pip, "-r", requirements)
    where = "from vkiln.runtime import paths; print(paths.user_cache())"
    cache = call("Finding the cache", python, "-P", "-c", where).strip()
    pins = hashlib.sha256((VKILN / "build_tools/toolchain/fetch.py").read_bytes()).hexdigest()
    append("GITHUB_OUTPUT", f"python={python}\ncache={cache}\ntoolchain={pins}\n")


def run() -> None:
    cases, shaders, suites = paths("cases"), paths("shaders"), given("suites").split()
    if bool(cases) == bool(suites):
        raise StepError(
            "Reading the inputs", "Give the action `cases` or, for vkiln's own kernels, `suites`."
        )
    threshold = f"--threshold={given('threshold') or '5%'}"
    include = [f"-I{folder}" for folder in paths("include")]
    options = [threshold, *include, *(f"--shaders={folder}" for folder in shaders), *compare_options()]
    if given("library"):
        options.append(f"--library={given('library')}")
    base = fetched(base_name())
    results, library = (
        scratch("vkiln-results-"),
        Path(given("library") or scratch("vkiln-library-")).resolve(),
    )
    append("GITHUB_OUTPUT", f"results={results}\n")

    vkiln("Fetching the toolchain", "setup")
    vkiln("Building", "build", *(shaders or ["."] * bool(cases)), *include, "-o", library)
    vkiln("Verifying", "bench", "verify", *cases, "--library", library, "--junit", results / "verify.xml")
    try:
        vkiln("Comparing", "bench", "compare", "--against", base, *cases, *suites, *options, "-o", results)
    except StepError as error:
        summarise(error)
        report(results, threshold)
        sys.exit(error.status)
    report(results, threshold)


def report(results: Path, threshold: str) -> None:
    old, new = results / "old.json", results / "new.json"
    if old.exists() and new.exists():
        vkiln("Reporting", "bench", "report", new, "--baseline", old, threshold)
        append("GITHUB_STEP_SUMMARY", (results / "report.md").read_text(encoding="utf-8"))


def compare_options() -> list[str]:
    strict = given("strict").lower()
    if strict not in ("", "true", "false"):
        raise StepError("Reading the inputs", f"`strict` is true or false, not {strict!r}.")
    try:
        return shlex.split(given("options")) + ["--strict"] * (strict == "true")
    except ValueError as error:
        raise StepError("Reading the inputs", f"`options`: {error}.") from None


def base_name() -> str:
    if given("base"):
        return given("base")
    path = os.environ.get("GITHUB_EVENT_PATH")
    event = json.loads(Path(path).read_bytes()) if path else {}
    # A shallow clone has no HEAD^, but the commit itself names its parents.
    header = call("Finding the base", "git", "cat-file", "commit", "HEAD", quiet=True).partition("\n\n")[0]
    parents = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
    if request := event.get("pull_request"):
        # The event's base may be older than what the checkout was merged into.
        is_merged = parents[1:] == [request["head"]["sha"]]
        return parents[0] if is_merged else request["base"]["sha"]
    if group := event.get("merge_group"):
        return group["base_sha"]
    if event.get("before", "").strip("0") and not event.get("forced"):  # all zeros for a new branch
        return event["before"]
    if not parents:
        raise StepError("Finding the base", "This is the first commit, so there is nothing to compare with.")
    return parents[0]


def fetched(name: str) -> str:
    """The hash of that commit, which is fetched if the clone lacks it."""
    step = "Fetching the base"

    def git(*words: str) -> str:
        return call(step, "git", *words, quiet=True).strip()

    try:
        return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    except StepError:
        depth = ["--depth=1"] * (git("rev-parse", "--is-shallow-repository") == "true")
    try:
        git("fetch", "--no-tags", *depth, "--", "origin", name.removeprefix("origin/"))
    except StepError as error:
        advice = "Name a branch, a tag or a whole hash, or check out with `fetch-depth: 0`."
        raise StepError(step, f"{error.log}\nCannot fetch {name!r}. {advice}") from None
    return git("rev-parse", "--verify", "--quiet", "FETCH_HEAD^{commit}")


def vkiln(step: str, *words: str | Path) -> None:
    call(step, sys.executable, "-P", "-m", "vkiln", *words)


def call(step: str, *command: str | Path, quiet: bool = False) -> str:
    """Run a program, and return its output. Unless `quiet`, that also goes to the job's log as it comes."""
    env = os.environ | {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    lines = []
    if not quiet:
        print(f"\n{step}", flush=True)
    try:
        with subprocess.Popen(command, env=env, **pipes) as process:
            for line in process.stdout:
                lines.append(line)
                if not quiet:
                    print(line, end="", flush=True)
    except OSError as error:
        raise StepError(step, f"Cannot run {command[0]}: {error.strerror}.") from None
    if process.returncode:
        raise StepError(step, "".join(lines), 1 if process.returncode == 1 and not quiet else 2)
    return "".join(lines)


def summarise(error: StepError) -> None:
    """The step's last words go into a code block that nothing in them can close."""
    log = "\n".join(line[:LOG_WIDTH] for line in deque(error.log.strip().splitlines(), LOG_LINES))
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", log))])
    append("GITHUB_STEP_SUMMARY", f"## ❌ {error.step} failed\n\n{fence}text\n{log}\n{fence}\n\n")
    print(f"\n{error.step} failed: {log.rpartition(chr(10))[2]}", file=sys.stderr)


def given(name: str) -> str:
    return os.environ.get(f"GATE_{name.upper()}", "").strip()


def paths(name: str) -> list[str]:
    """One to a line. None may be taken for an option."""
    lines = filter(None, map(str.strip, given(name).splitlines()))
    return [f"./{line}" if line.startswith("-") else line for line in lines]


def scratch(prefix: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=prefix, dir=os.environ.get("RUNNER_TEMP")))


def append(variable: str, text: str) -> None:
    """Add to the file that GitHub names in `variable`. Elsewhere, print."""
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
    else:
        print(text)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    if not (action := {"install": install, "run": run}.get(" ".join(sys.argv[1:]))):
        sys.exit(__doc__)
    try:
        action()
    except StepError as failure:
        summarise(failure)
        sys.exit(failure.status)
