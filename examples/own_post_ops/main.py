"""Fuse a chain of post-ops into a kernel of your own, in both languages.

vkiln build examples/own_post_ops -o built
python examples/own_post_ops/main.py built
"""

import sys

import numpy as np

import vkiln

rng = np.random.default_rng(0)
x, weights, bias = (rng.standard_normal(shape, np.float32) for shape in [16, (100, 16), (1, 100, 1, 1)])
expected = np.tanh(np.maximum(weights @ x + bias.ravel(), 0))

library, chain = vkiln.Library(sys.argv[1]), vkiln.Chain("add+relu+tanh")
with vkiln.Device() as dev:
    for name in library.kernels:
        y = dev.empty((1, 100, 1, 1))
        shader = chain.variant(library, name)
        fused = chain.fuse(shader, out=y, operands=[dev.array(bias)])
        own = {"x": dev.array(x), "weights": dev.array(weights), "y": y, "inputs": 16, "outputs": 100}
        dev.run(dev.kernel(shader, constants=fused.constants).bind(own | fused.arguments, grid=100))
        np.testing.assert_allclose(np.asarray(y).ravel(), expected, atol=1e-5)
        print(f"{shader.label} agrees with NumPy.")
