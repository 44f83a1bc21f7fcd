"""One of the two versions that are compared, and a live process of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from vkiln.bench.gate.live.inside import Copy, Reply, Request, serve
from vkiln.runtime.errors import Error
from vkiln.runtime.library import Library
from vkiln.runtime.workers import Worker, WorkerLostError


@dataclass(frozen=True)
class Side:
    name: str  # "old" or "new"
    words: Sequence[str] | None  # the command line of a measuring run; None if it has nothing to measure
    copy: Copy | None = None  # where it works; None for the current folder
    library: Path | None = None  # its shaders
    borrows_cases: bool = False  # whether its cases were written for the other side's shaders

    def require_own(self, shaders: Mapping[str, str]) -> None:
        """Refuse a benchmark that took one of this side's kernels, by label and hash, from another build.

        Both sides would then time the same module, and any change to it would pass.
        """
        if not self.library:
            return
        library = Library(self.library)
        built = {sha256 for sha256, *_ in library.index["modules"]}
        for label, sha256 in shaders.items():
            if label.partition(" ")[0] in library and sha256 not in built:
                advice = "Take it from the `library` that `bind` is given."
                raise SideError("foreign", f"{label} is not from the {self.name} side's build. {advice}", 1)


class SideError(Error):
    """An error in a side's process. `kind` names its class there, or is "crash"."""

    def __init__(self, kind: str, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.kind, self.exit_status = kind, exit_status


class Process:
    """Calls the methods of an `inside.Server`. Between calls the process sleeps."""

    def __init__(self, copy: Copy | None) -> None:
        self._worker: Worker[Request, Reply] = Worker(partial(serve, copy))

    def send(self, *request: object) -> None:
        self._worker.send(request)

    def receive(self) -> Any:
        try:
            failure, value = self._worker.receive()
        except WorkerLostError as lost:
            raise SideError("crash", f"its process ended with {lost}", 1) from None
        if failure:
            raise SideError(*failure)
        return value

    def ask(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()
