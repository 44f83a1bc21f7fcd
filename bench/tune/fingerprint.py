"""What a measurement depends on. Once any of it has changed, a journal is not resumed."""

import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from vkiln import __version__
from vkiln.bench.core.case import Arrays, Case
from vkiln.runtime import paths
from vkiln.runtime.library import Library


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def of_library(library: Library | None) -> str:
    """The index holds the hash of every module, and the manifests' constants."""
    return digest(library and json.dumps(library.index, sort_keys=True))


def of_case(case: Case, inputs: Arrays) -> str:
    """What can change while the code stays the same, as when sizes come from the environment."""
    tensors = {name: (array.shape, array.dtype) for name, array in (case.poisoned() | dict(inputs)).items()}
    return digest(tensors, case.images, case.tolerance, case.data, case.repeatable, case.stateful)


def of_code(case_file: Path | None) -> str:
    """A case file, with the modules that it has imported from its folder; or else the built-in operators."""
    files = [case_file, *_imported_from(case_file.resolve().parent)] if case_file else _operators()
    return digest(__version__, [file.read_bytes() for file in files])


def _operators() -> list[Path]:
    return sorted(paths.KERNEL_SOURCES.glob("**/*.py"))


def _imported_from(folder: Path) -> Iterator[Path]:
    for name, module in sorted(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")  # getattr could wake a lazy module
        top = name.partition(".")[0]
        is_beside = file == folder / f"{top}.py" or file.is_relative_to(folder / top)
        if is_beside and top != "vkiln" and file.is_file():
            yield file
