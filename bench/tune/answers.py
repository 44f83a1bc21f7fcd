"""A case's inputs and reference results, worked out once and handed to the workers in files."""

import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import numpy as np

from vkiln.bench.core.case import Case
from vkiln.bench.core.data import Data
from vkiln.bench.core.interval import Interval
from vkiln.bench.verify.case_runner import Answer
from vkiln.runtime.library import Library

PARTS = [field.name for field in fields(Interval)]


@contextmanager
def saved(folder: Path, case: Case, library: Library | None) -> Iterator[None]:
    """`folder` is removed in the end. If a kill leaves it behind, the run that resumes does that."""
    folder.mkdir(exist_ok=True)
    try:
        _save(folder, case, library)
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _save(folder: Path, case: Case, library: Library | None) -> None:
    for kind in case.data:
        inputs = case.contents(Data(kind))
        (folder / f"{kind}.pickle").write_bytes(pickle.dumps(inputs))  # .npy has no bf16
        expected = case.expected(inputs, exact=kind == "exact", library=library)
        for number, name in enumerate(case.outputs):
            for part in PARTS:
                np.save(folder / f"{kind}-{number}-{part}.npy", getattr(expected[name], part))


def load(folder: Path, case: Case, kind: str) -> Answer:
    """The results are mapped, so that all the workers share one copy."""

    def interval(number: int) -> Interval:
        mapped = (np.load(folder / f"{kind}-{number}-{part}.npy", mmap_mode="r") for part in PARTS)
        return Interval(*map(np.asarray, mapped))

    inputs = pickle.loads((folder / f"{kind}.pickle").read_bytes())
    return Answer(inputs, {name: interval(number) for number, name in enumerate(case.outputs)})
