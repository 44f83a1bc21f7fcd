"""Cases for the `_words` kernels, which the hosts pick only on a device with no 8- or 16-bit storage."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vkiln.bench.core.case import Case
from vkiln.kernels.launch import BY_WORDS
from vkiln.runtime.library import Library

NARROW_STORAGE = {"storageBuffer8BitAccess", "storageBuffer16BitAccess"}


def by_words(case: Case) -> Case:
    """The same case, bound as if the device had no narrow storage."""

    def bind(dev: Any, library: Library | None, **arrays: Any) -> Any:
        info = dev.info
        dev.info = replace(info, features=info.features - NARROW_STORAGE)
        try:
            return case.bind(dev, library, **arrays)
        finally:
            dev.info = info

    return replace(case, bind=bind, arguments=())


def with_twin(case: Case, library: Library) -> Iterator[Case]:
    """The case, and then the same for its kernel's `_words` twin, if that is built for its type."""
    yield case
    twin = f"{case.axes['kernel']}{BY_WORDS}"
    if twin in library and case.axes["dtype"] in library.axes(twin)["dtype"]:
        yield replace(by_words(case), name=f"{case.name}-by-words", axes={**case.axes, "kernel": twin})
