"""Fit a wave with an activation and a loss of your own.

vkiln build examples/own_activation -o built
python examples/own_activation/main.py built [opencl|glsl|matrix]
"""

import sys

import numpy as np

import vkiln

library, impl = [*sys.argv[1:], None][:2]
x = np.linspace(-3, 3, 128)[:, None]
wave = np.sin(2 * x)

with vkiln.Device() as dev:
    net = vkiln.MLP(dev, [1, 16, 1], ["snake", "identity"], loss="huber", impl=impl, library=library)
    losses = [net.train(x, wave, lr=0.02) for _ in range(400)]
    print(f"With {net.impl}, the loss fell from {losses[0]:.4f} to {losses[-1]:.4f}.")
