"""Two kernels on images, in GLSL and OpenCL C, checked and timed. In this folder:

vkiln build . -o build
vkiln bench verify cases.py
vkiln bench cases.py
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import vkiln

HEIGHT, WIDTH = 45, 70
LIBRARY = Path(__file__).parent / "build"


def blur(radius, address, padding):
    def bind(dev, library, source, target):
        kernel = dev.kernel(library.get("blur", RADIUS=radius))
        source = source.with_sampler(vkiln.Sampler(address=address))
        return kernel.bind(source=source, target=target, grid=(WIDTH, HEIGHT))

    def reference(source):  # like the shader, it sees rgba8 as numbers from 0 to 1
        padded = np.pad(source, [(radius, radius), (radius, radius), (0, 0)], padding)
        return sliding_window_view(padded, (2 * radius + 1,) * 2, axis=(0, 1)).mean(axis=(3, 4))

    return vkiln.Case(
        name=f"blur-{radius}-{address}",
        inputs=lambda data: {"source": data.array((HEIGHT, WIDTH, 4), np.uint8)},
        outputs={"target": ((HEIGHT, WIDTH, 4), np.uint8)},
        images={"source": "rgba8", "target": "rgba8"},
        bind=bind,
        reference=reference,
        library=LIBRARY,
    )


def doubled(rows):
    """Two rows for each: three parts of it to one of the row before, and then to one of the row after."""
    padded = np.concatenate([rows[:1], rows, rows[-1:]]).astype(np.float64)
    pairs = np.stack([3 * padded[1:-1] + padded[:-2], 3 * padded[1:-1] + padded[2:]], axis=1)
    return pairs.reshape(-1, *rows.shape[1:]) / 4


enlarge = vkiln.Case(
    name="enlarge",
    data=["exact", "random"],  # a filter promises nothing about NaN and infinity
    inputs=lambda data: {"source": data.array((HEIGHT, WIDTH), np.float16)},
    outputs={"target": ((2 * HEIGHT, 2 * WIDTH), np.float16)},
    images={"source": "r16f", "target": "r16f"},
    bind=lambda dev, library, source, target: dev.kernel(library.get("enlarge")).bind(
        source=source, target=target, grid=target.extent[:2]
    ),
    reference=lambda source: doubled(doubled(source).T).T,
    library=LIBRARY,
)

cases = [blur(1, "clamp_to_edge", "edge"), blur(3, "repeat", "wrap"), enlarge]
