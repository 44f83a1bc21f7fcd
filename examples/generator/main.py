"""Check every variant of two quantised kernels against NumPy.

vkiln build examples/generator -o built
python examples/generator/main.py built
"""

import sys

import numpy as np

import vkiln

ROWS, COLUMNS, BLOCK = 5, 96, 32
LEVELS = {  # the value of each code, before its block's scale
    "q8": np.arange(-128, 128),
    "q4": np.arange(-8, 8),
    "q2": np.arange(-2, 2),
    "log4": np.outer([1, -1], 0.5 ** np.arange(8)).ravel(),
}

rng = np.random.default_rng(0)
library = vkiln.Library(sys.argv[1])
with vkiln.Device() as dev:
    for shader in (shader for name in library.kernels for shader in library.shaders(name)):
        levels = LEVELS[str(shader.variant["type"])]
        bits = len(levels).bit_length() - 1
        codes = rng.integers(len(levels), size=(ROWS * COLUMNS // BLOCK, BLOCK))
        blocks = np.empty(len(codes), [("scale", np.float32), ("words", np.uint32, BLOCK * bits // 32)])
        blocks["scale"] = rng.uniform(0.5, 1, len(codes)) / levels.max()
        blocks["words"] = (codes.reshape(len(codes), -1, 32 // bits) << np.arange(0, 32, bits)).sum(axis=2)
        weights = (blocks["scale"][:, None] * levels[codes]).reshape(ROWS, COLUMNS)

        kernel = dev.kernel(shader)  # with the manifest's constants
        if shader.name == "dequantise":
            expected, y = weights, dev.empty(weights.shape)
            dev.run(kernel.bind(blocks=dev.array(blocks), y=y, groups=len(blocks)))
        else:
            x = rng.standard_normal((int(shader.variant["VECTORS"]), COLUMNS), np.float32)
            expected, y = x @ weights.T, dev.empty((len(x), ROWS))
            dev.run(kernel.bind(blocks=dev.array(blocks), x=dev.array(x), y=y, columns=COLUMNS, groups=ROWS))
        np.testing.assert_allclose(np.asarray(y), expected, atol=1e-4)
        print(f"{shader.label} agrees with NumPy, in workgroups of {kernel.local_size[0]}.")
