"""The kernels of the gate's own study, in which a slowdown can be planted: more steps of real work."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkiln.bench.core.case import Case
from vkiln.bench.core.checks import random_words
from vkiln.kernels.probes.reference import xorshift

# Invocations and steps. One workgroup is bound by latency; the other kernel fills the device.
ON_GPU = {"narrow": (64, 8000), "wide": (1 << 17, 4000)}
ON_SOFTWARE = {"narrow": (64, 16000), "wide": (1 << 12, 250)}
KERNELS = list(ON_GPU)


def cases(plants: Sequence[tuple[int, str, float]], software: bool) -> list[Case]:
    """A case for each (comparison, kernel, share of extra work)."""
    sizes = ON_SOFTWARE if software else ON_GPU
    return [
        _case(f"{kernel}-{comparison}", sizes[kernel][0], round(sizes[kernel][1] * (1 + extra)))
        for comparison, kernel, extra in plants
    ]


def _case(name: str, count: int, steps: int) -> Case:
    def bind(dev: Any, library: Any, words: Any) -> Any:
        return dev.kernel(library.get("probe_spin")).bind(words=words, count=count, steps=steps, grid=count)

    return Case(
        name,
        inputs=lambda _: {"words": random_words(4 * count)},
        outputs={"words": (count, np.uint32)},
        bind=bind,
        reference=lambda words: xorshift(words, steps),
    )
