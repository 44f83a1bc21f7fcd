"""Verifies one case: on each kind of data, in each way of submitting, with guard bands around its arrays."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import starmap
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.case import Arrays, Case, CaseError, WrongResultError, mismatch
from vkiln.bench.core.data import Data
from vkiln.bench.core.interval import Interval, format_number
from vkiln.bench.core.pocl.opencl import PoCLError
from vkiln.bench.verify.arena import Arena
from vkiln.runtime.errors import ArgumentError, Error, UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.work import Work

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

Status = Literal["passed", "failed", "skipped", "error"]


@dataclass
class Outcome:
    """An `error` is a case that cannot be used. A case that passed has a message only if it proves little."""

    status: Status = "passed"
    message: str = ""
    shaders: set[str] = field(default_factory=set)
    seconds: float = 0.0


class Answer(NamedTuple):
    """A case's inputs of one kind, and what its reference allows for them."""

    inputs: Arrays
    expected: Mapping[str, Interval]


def _sync(dev: "Device", work: Any) -> None:
    dev.run(work)


def _stream(dev: "Device", work: Any) -> None:
    with dev.stream() as stream:
        stream.run(work)


def _graph(dev: "Device", work: Any) -> None:
    dev.run(dev.graph([work]))


# Outputs are filled with a poison byte before each run. It varies, so that an output which is never written
# cannot match the right answer every time. 0xFF is NaN in every float type.
_RUNS: list[tuple[str, Callable[["Device", Any], None], int]] = [
    ("sync", _sync, 0xFF),
    ("a second run", _sync, 0x5A),
    ("a stream", _stream, 0xFF),
    ("a graph", _graph, 0xA5),
]


def verify_case(case: Case, dev: "Device", library: Library | None = None, seed: int = 0) -> Outcome:
    """Run `case` on each kind of data and in each mode."""
    outcome, start = Outcome(), time.perf_counter()

    def note_shaders(work: Work) -> None:
        outcome.shaders.update(shader.label for shader in work.shaders)

    try:
        warnings = []
        for kind in case.data:
            expected = verify_on(Data(kind, seed), case, dev, library, note_shaders)
            warnings.append(" ".join(filter(None, starmap(_weak_check_warning, expected.items()))))
        outcome.message = warnings[0] if all(warnings) else ""
    except (UnsupportedError, MemoryError) as error:
        outcome.status, outcome.message = "skipped", str(error)
    except Error as error:
        unusable = isinstance(error, ArgumentError | CaseError | PoCLError)
        outcome.status, outcome.message = "error" if unusable else "failed", str(error)
    outcome.seconds = time.perf_counter() - start
    return outcome


def verify_on(
    data: Data,
    case: Case,
    dev: "Device",
    library: Library | None,
    ran: Callable[[Work], object],
    answer: Answer | None = None,
    runs: int | None = None,
) -> Mapping[str, Interval]:
    """Raise WrongResultError for a fault, or else return what was expected.

    `ran` is given the work after each run. `answer` saves working it out, and `runs` leaves later modes out.
    """
    inputs = answer.inputs if answer else case.contents(data)
    like = case.poisoned() | dict(inputs)
    arena = Arena(dev, like, case.uploaded(dev, {name: like[name] for name in case.images}))
    arena.fill(inputs, 0xFF)
    work = case.work(dev, library, arena.arrays)
    expected = answer.expected if answer else case.expected(inputs, data.kind == "exact", library)
    first: dict[str, NDArray[Any]] = {}
    for mode, run, poison in _RUNS[:runs]:
        if first:
            arena.fill(inputs, poison)
            work = case.work(dev, library, arena.arrays) if case.stateful else work
        run(dev, arena.with_longer_bindings(work) if run is _sync else work)
        ran(work)
        outputs, faults = arena.read(list(expected))
        for name, values in outputs.items():
            if first and case.repeatable:
                fault = _difference(name, values, first[name])
            else:
                fault = mismatch(name, values, expected[name])
            if fault:
                faults.append(fault + _unwritten(values, poison) * (name not in inputs))
        if faults:
            raise WrongResultError(f"On {data.kind} data, in {mode}: {' '.join(faults)}")
        first = first or outputs
    return expected


def _bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """One row for each value."""
    return values.reshape(-1, 1).view(np.uint8)


def _difference(name: str, values: NDArray[Any], first: NDArray[Any]) -> str | None:
    differs = (_bytes(values) != _bytes(first)).any(axis=1)
    if not differs.any():
        return None
    index = tuple(map(int, np.unravel_index(differs.argmax(), values.shape)))
    return (
        f"{differs.sum()} of {differs.size} values differ in their bits from the first run. "
        f"{name}{list(index)} is {format_number(values[index])}, and was {format_number(first[index])}."
    )


def _unwritten(values: NDArray[Any], poison: int) -> str:
    count = (_bytes(values) == poison).all(axis=1).sum()
    return f" {count} still hold the poison, as if never written." if count else ""


def _weak_check_warning(name: str, allowed: Interval) -> str | None:
    """Warn if a wrong kernel could pass: the output is nearly constant, or its bounds are very wide."""
    numbers = allowed.low[np.isfinite(allowed.low)]
    if allowed.low.size < 32:
        return None
    if numbers.size < 0.05 * allowed.low.size or np.mean(numbers == np.median(numbers)) > 0.95:
        return f"Nearly all of {name} is one value."
    with np.errstate(invalid="ignore"):
        if np.mean(allowed.high - allowed.low > np.ptp(numbers.astype(np.float64)) / 8) > 0.5:
            return f"The error allowed in {name} is over an eighth of its range."
    return None
