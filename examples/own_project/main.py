"""Runs this project's kernels. Build them first, in this folder: `scons` or `vkiln build shaders`."""

from pathlib import Path

import numpy as np

import vkiln

library = vkiln.Library(Path(__file__).parent / "build" / "shaders")

with vkiln.Device() as dev:
    x = dev.array(np.arange(5, dtype=np.float32))
    y = dev.empty(5, np.float32)
    for shader in library.get("scale", FACTOR=3), library.get("power", EXPONENT=2):
        dev.run(dev.kernel(shader).bind(x=x, y=y, n=5, grid=5))
        print(f"{shader.label}: {np.asarray(y).tolist()}")
