"""The correctness checks that a benchmark must pass before it is timed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vkiln.bench.core.benchmark import Sample, Session, Trial
from vkiln.bench.core.case import Arrays, Case, WrongResultError, mismatch
from vkiln.bench.core.data import Data
from vkiln.bench.core.timing import on_device, on_host
from vkiln.runtime.library import Library


def case_trial(
    session: Session, case: Case, library: Library | None, judge: Callable[[Arrays], object] | None = None
) -> Trial:
    """Time a case on random data, by GPU timestamps. `judge(outputs)` replaces the reference check."""
    dev = session.dev
    inputs = case.contents(Data("random"))
    arrays = case.uploaded(dev, case.poisoned() | inputs)
    work = case.work(dev, library, arrays)

    def by_reference(outputs: Arrays) -> None:
        for name, allowed in case.expected(inputs, library=library).items():
            if fault := mismatch(name, outputs[name], allowed):
                raise WrongResultError(fault)

    def check() -> None:
        dev.run(work)
        (judge or by_reference)({name: np.asarray(arrays[name]) for name in case.outputs})

    return Trial(check, on_device(dev, work), work=work)


def counted(run: Callable[[], object], read: Callable[[], ArrayLike], calls: int) -> Trial:
    """Time `run`, which must add `calls` to the counter that `read` returns. Each sample checks that."""
    timer, total = on_host(run), 0

    def time(loops: int) -> Sample:
        nonlocal total
        sample = timer(loops)
        total += loops * calls
        require_equal(read(), total)
        return sample

    return Trial(lambda: time(1), time, inner=calls)


def changing_amounts(calls: int) -> range:
    """That many different numbers, whose sum is `calls`, as `counted` requires."""
    return range(2 - calls, calls + 1, 2)


def random_words(size: int) -> NDArray[np.uint32]:
    """`size` bytes that no hardware can compress."""
    return np.random.default_rng(0).integers(0, 2**32, size // 4, np.uint32)


def require_equal(values: ArrayLike, expected: ArrayLike) -> None:
    wrong = np.asarray(values) != expected
    if wrong.any():
        raise WrongResultError(f"{np.count_nonzero(wrong)} of {wrong.size} values are wrong")


def require_close(values: ArrayLike, expected: NDArray[Any], tolerance: float) -> float:
    """Return the largest error as a share of the largest expected value, if that is within `tolerance`."""
    values = np.asarray(values)
    if values.shape != expected.shape:
        raise WrongResultError(f"the result has shape {values.shape}, not {expected.shape}")
    errors = np.subtract(values, expected, dtype=np.float32)
    error = float(np.abs(errors, out=errors).max() / (np.abs(expected).max() or 1))
    if not error <= tolerance:  # NaN fails too
        raise WrongResultError(f"an error is {error:.3g} of the largest value; {tolerance:.3g} is allowed")
    return error
