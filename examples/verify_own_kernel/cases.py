"""Your own kernel, checked and timed as the built-in ones are. In this folder:

vkiln build . -o build
vkiln bench verify --all cases.py
vkiln bench cases.py
"""

from pathlib import Path

import numpy as np

import vkiln


def softmax(x):
    powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def case(rows, columns, threads):
    def bind(dev, library, x, y):
        kernel = dev.kernel(library.get("softmax", THREADS=threads))
        return kernel.bind(x=x, y=y, columns=columns, groups=rows)

    return vkiln.Case(
        name=f"{rows}x{columns}-by-{threads}",
        # GLSL's max leaves NaN undefined, so this kernel promises nothing about special values.
        data=["exact", "random"],
        inputs=lambda data: {"x": data.array((rows, columns), np.float32, scale=3)},
        outputs={"y": ((rows, columns), np.float32)},
        bind=bind,
        reference=softmax,
        bytes=2 * 4 * rows * columns,
        library=Path(__file__).parent / "build",
    )


cases = [case(*shape, threads) for shape in [(7, 5), (64, 1000)] for threads in (32, 128)]
