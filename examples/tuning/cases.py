"""Tunes a kernel of your own, and uses the winner from C++. In this folder:

vkiln build shaders -o build/library
vkiln tune cases.py -o tuning.json
cmake -B build -Dvkiln_DIR="$(vkiln cmake-dir)" && cmake --build build
build/row_sums 256 4096
"""

from pathlib import Path

import numpy as np

import vkiln


def case(rows, columns):
    def bind(dev, library, config, x, y):
        shader = library.get("row_sums", UNROLL=config["UNROLL"])
        kernel = dev.kernel(shader, {"THREADS": config["THREADS"]})
        return kernel.bind(x=x, y=y, columns=columns, groups=rows)

    return vkiln.Case(
        name=f"{rows}x{columns}",  # main.cpp looks the winner up by this name
        inputs=lambda data: {"x": data.array((rows, columns), np.float32)},
        outputs={"y": (rows, np.float32)},
        data=["exact", "random"],
        bind=bind,
        reference=lambda x: x.sum(axis=1, dtype=np.float64),
        library=Path(__file__).parent / "build" / "library",
        space={"UNROLL": [1, 2, 4, 8], "THREADS": [16, 64, 256]},  # an axis, and a specialisation constant
        allowed=lambda config: config["UNROLL"] * config["THREADS"] <= columns,
        default={"UNROLL": 1, "THREADS": 64},
    )


cases = [case(256, 4096), case(1024, 64)]
