"""Your own kernels: name a Python file of cases, as for `verify`."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from vkiln.bench.core.benchmark import Benchmark, Session, Trial
from vkiln.bench.core.case import Case, CaseError, load_cases
from vkiln.bench.core.ceilings import MATRIX_TYPES
from vkiln.bench.core.checks import case_trial
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.spirv.matrices import matrices_of


def benchmarks(session: Session) -> Iterator[Benchmark]:
    library = session.library if session.options.library else None  # else each case has its own
    if not session.options.files:
        raise CaseError("Name a Python file of cases, such as `python -m bench cases.py`.")
    found = []
    for path in session.options.files:
        if not (cases := load_cases(path, library)):
            raise CaseError(f"{path} defines no `cases`.")
        found += cases
    for name, count in Counter(case.name for case in found).items():
        if count > 1:
            raise CaseError(f"{count} cases are named {name!r}, so their results could not be told apart.")
    for case in found:
        yield Benchmark(
            "user",
            {"case": " ".join(case.name.split()), **{axis: str(value) for axis, value in case.axes.items()}},
            partial(_trial, session, case, library),
            int(case.flops or 0),
            int(case.bytes or 0),
            ceiling="fma" if case.flops else "copy" if case.bytes else "",
        )


def _trial(session: Session, case: Case, library: Library | None) -> Trial:
    library = library or (Library(case.library) if case.library else None)
    trial = case_trial(session, case, library)
    trial.metadata["compilers"] = json.dumps(library.compilers if library else {})
    if case.flops and trial.work and (ceiling := _matrix_ceiling(trial.work.shaders)):
        trial.metadata["matrices"] = ceiling
    return trial


def _matrix_ceiling(shaders: Iterable[Shader]) -> str:
    """The ceiling of the cooperative matrices that `shaders` multiply, if any. FMA does not bound those."""
    for shader in shaders:
        for product in matrices_of(shader.spirv, {})[1]:
            operand = product.matrices[0].type
            return f"matrix-{MATRIX_TYPES.get(operand, operand)}"
    return ""
