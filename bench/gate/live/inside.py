"""What runs inside a side's process.

The side may bring another version of vkiln. So this module imports vkiln only after it has moved into the
side's folder, uses only what every version since 0.1.0 has, and answers in Python's built-in types.
"""

import io
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any

Request = tuple[Any, ...]  # the name of a method of `Server`, and its arguments
Failure = tuple[str, str, int]  # the error's class, its message and its exit status
Reply = tuple[Failure | None, Any]

# By default, NumPy's and PyTorch's idle threads spin for a while, which would disturb the other side.
NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "PASSIVE"}


@dataclass(frozen=True)
class Copy:
    """A copy of the user's `repository` at `root`, which stands in for it."""

    repository: Path
    root: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    def twin(self, path: Path) -> Path:
        """Where the copy has `path`. One outside the repository is shared by both sides."""
        path = path.resolve()
        return self.root / path.relative_to(self.repository) if path.is_relative_to(self.repository) else path

    def shortened(self, message: str) -> str:
        """Name files from the repository's root, as the copy will be gone when the user looks."""
        return message.replace(f"{self.root}{os.sep}", "")

    def enter(self) -> None:
        """Make this process work in the copy, and import from it."""
        twins = [self.twin(Path(entry)) for entry in sys.path]
        sys.path[:] = [str(twin) if twin.exists() else own for twin, own in zip(twins, sys.path, strict=True)]
        if holds_vkiln(self.root):
            sys.path.insert(0, str(self.root))
            os.environ["PYTHONPATH"] = str(self.root)  # for the suites that start processes
        sys.meta_path.insert(0, self)
        for name in [name for name in sys.modules if name.partition(".")[0] == "vkiln"]:
            del sys.modules[name]
        os.environ.update(self.variables)
        (folder := self.twin(Path.cwd())).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        """Take a package from the copy where `pip install -e` would lead back to the repository."""
        others = [] if path else [finder for finder in sys.meta_path if finder is not self]
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec and spec.has_location and spec.origin:
            twin = self.twin(origin := Path(spec.origin).resolve())
            if twin != origin and twin.exists():
                return spec_from_file_location(name, twin)
        return spec


def holds_vkiln(root: Path) -> bool:
    return all((root / name).is_file() for name in ("vkiln/cli.py", "runtime/device.py", "bench/cli.py"))


@contextmanager
def serve(copy: Copy | None) -> Iterator[Callable[[Request], Reply]]:
    os.environ.update(NO_SPINNING | os.environ)
    os.environ["VKILN_TUNING"] = "off"  # a winner fits one side's shaders at most, if they differ
    if copy:
        copy.enter()
    error_class = import_module("vkiln.runtime.errors").Error
    with ExitStack() as stack:
        server = Server(stack)

        def answer(request: Request) -> Reply:
            try:
                return None, getattr(server, request[0])(*request[1:])
            except error_class as error:
                message = copy.shortened(str(error)) if copy else str(error)
                return (type(error).__name__, message, error.exit_status), None

        yield answer


class Server:
    """Builds, or holds one benchmark at a time ready to be timed."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack

    def build(self, words: Sequence[str]) -> tuple[int, str]:
        """The exit status of `vkiln build`, and what it printed."""
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
            return import_module("vkiln.cli").main(["build", *words]), printed.getvalue()

    def install(self, library: Path, folders: Sequence[Path], files: Sequence[Path], root: Path) -> None:
        """Copy `library` to `folders` and to those that the cases in `files` name, but only within `root`."""

        def copy_to(folder: Path) -> None:
            if folder.resolve().is_relative_to(root):
                shutil.copytree(library, folder, dirs_exist_ok=True)

        for folder in folders:
            copy_to(folder)
        opened = import_module("vkiln").Library(library)
        cases = [case for file in files for case in _core("case").load_cases(file, opened)]
        for folder in {Path(case.library) for case in cases if case.library}:
            copy_to(folder)

    def open(self, words: Sequence[str], scratch: Path) -> list[str]:
        """Open the device, and name the benchmarks that the `words` of a command line choose."""
        options = _core("options").parse(words)
        self._session = self._stack.enter_context(_core("runner").open_session(options, scratch))
        self._planned = {each.name: each for each in _core("plan").plan(self._session)}
        measure = _core("measure")
        self._measurer = (getattr(measure, "Measurer", None) or measure.Meter)(self._session, {})
        return list(self._planned)

    def prepare(self, name: str, checks: bool) -> None:
        self._trial: Any = None  # free the last benchmark's arrays first
        self._benchmark = self._planned.pop(name)
        self._trial = self._benchmark.prepare()
        if checks:
            self._trial.check()

    def warm_up(self, loops: int | None) -> dict[str, Any]:
        """Measure as an ordinary run does, which warms the device and calibrates. Return the metadata."""
        self._trial.loops = loops or self._trial.loops
        metadata = self._measurer.sample(self._benchmark, self._trial).metadata
        return {**metadata, "slow": int(self._benchmark.slow)}

    def turn(self, loops: int) -> float:
        """The seconds of one operation. Other programs only ever add time, so the fastest sample counts."""
        if self._benchmark.slow or self._benchmark.axes.get("cache") == "cold":
            self._trial.loops = loops
            return float(min(self._measurer.sample(self._benchmark, self._trial).pyperf.get_values()))
        self._trial.time(loops)  # this one pays for the device's switch from the other process
        fastest = min(self._trial.time(loops).seconds for _ in range(self._session.options.samples))
        return float(fastest / (loops * self._trial.inner))


def _core(name: str) -> Any:
    """A module of bench/core, which 0.1.0 kept in bench itself."""
    has_core = Path(import_module("vkiln.bench").__path__[0], "core", "plan.py").is_file()
    return import_module(f"vkiln.bench.core.{name}" if has_core else f"vkiln.bench.{name}")
