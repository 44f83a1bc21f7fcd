"""Fit a photograph with an MLP that maps a pixel's position to its colour, and write what it learnt.

python examples/fit_image.py -o fitted.png
"""

import argparse

import numpy as np
from PIL import Image, ImageOps
from rich.progress import track

import vkiln
from vkiln.bench.ops.resnet.photo import CAT

OCTAVES, BATCH = 8, 16384
SIZES = [4 * OCTAVES, 64, 64, 64, 3]


def encode(height, width):
    """The frequency encoding of each pixel: sines and cosines of its position, an octave apart."""
    positions = (np.indices((height, width)).reshape(2, -1).T + 0.5) / (height, width)
    angles = (np.pi * positions[:, :, None] * 2.0 ** np.arange(OCTAVES)).reshape(height * width, -1)
    return np.hstack([np.sin(angles), np.cos(angles)])


def shuffled_batches(pixels):
    """Rows of pixel numbers that hold every pixel. The last is filled up from the first."""
    size = min(BATCH, pixels)
    return np.resize(np.random.default_rng(0).permutation(pixels), (-(-pixels // size), size))


def schedule(steps):
    """Each step's learning rate. The last fifth is slower, so that the fit settles."""
    return [1e-2 if step < 0.8 * steps else 1e-3 for step in range(steps)]


def fit(net, features, colours, steps):
    dev, batches = net.device, shuffled_batches(len(colours))
    x, target = dev.array(features[batches], net.dtype), dev.array(colours[batches], np.float32)
    work = [net.bind_train(x[i % len(x)], target[i % len(x)], lr) for i, lr in enumerate(schedule(steps))]
    # Adam's moments and its count of steps are on the device, so a hundred steps are one submission.
    for first in track(range(0, steps, 100), f"Training with {net.impl}"):
        dev.run(dev.graph(work[first : first + 100]))


def psnr(fitted, colours):
    return -10 * np.log10(np.mean((fitted.clip(0, 1) - colours) ** 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photograph", nargs="?", default=CAT, help="default: a cat")
    parser.add_argument("--impl", choices=["opencl", "glsl", "matrix"], help="default: the fastest in f16")
    parser.add_argument("--steps", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--width", type=int, default=512, help="shrink to this; default: %(default)s")
    parser.add_argument("-o", "--output", default="fitted.png", help="default: %(default)s")
    options = parser.parse_args()

    picture = ImageOps.exif_transpose(Image.open(options.photograph)).convert("RGB")
    picture.thumbnail((options.width, picture.height))
    features, colours = encode(picture.height, picture.width), np.reshape(picture, (-1, 3)) / 255

    with vkiln.Device() as dev:
        net = vkiln.MLP(dev, SIZES, impl=options.impl, dtype="f16", optimizer="adam")
        fit(net, features, colours, options.steps)
        fitted = net.predict(features).astype(np.float32)

    quality = psnr(fitted, colours)
    pixels = np.rint(255 * fitted.clip(0, 1)).astype(np.uint8)
    Image.fromarray(pixels.reshape(picture.height, picture.width, 3)).save(options.output)
    print(f"PSNR after {options.steps} steps: {quality:.2f} dB. The picture is in {options.output}.")
