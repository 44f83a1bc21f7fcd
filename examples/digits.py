"""Train an MLP on the UCI digits that scikit-learn ships, and plot its loss.

python examples/digits.py --impl matrix --plot loss.png
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from rich.progress import track
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import vkiln

BATCH = 64

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--impl", choices=["opencl", "glsl", "matrix"], help="default: the fastest in f32")
parser.add_argument("--epochs", type=int, default=20, help="default: %(default)s")
parser.add_argument("--plot", default="digits-loss.png", help="default: %(default)s")
options = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x, held_x, target, held_target = train_test_split(images / 8 - 1, labels, stratify=labels, random_state=0)

with vkiln.Device() as dev:
    net = vkiln.MLP(dev, [64, 64, 10], ["relu", "identity"], loss="cross_entropy", impl=options.impl)
    x, target = dev.array(x, net.dtype), dev.array(target, np.int32)

    # A whole epoch is one graph, so the host hears from the device only once in each.
    batches = [slice(first, first + BATCH) for first in range(0, len(x) - BATCH + 1, BATCH)]
    losses = dev.empty((len(batches), 1))
    epoch = dev.graph(
        [net.bind_train(x[b], target[b], lr=0.2, loss=losses[i]) for i, b in enumerate(batches)]
    )

    history = []
    for _ in track(range(options.epochs), f"Training with {net.impl}"):
        dev.run(epoch)
        history.extend(np.asarray(losses).ravel())
    accuracy = np.mean(net.predict(held_x).argmax(axis=1) == held_target)

figure = Figure(layout="constrained")
axes = figure.subplots()
axes.semilogy(np.arange(len(history)) / len(batches), history)
axes.set(
    xlabel="epoch",
    ylabel="cross-entropy of a batch",
    title=f"Digits with {net.impl}: {accuracy:.1%} held out",
)
figure.savefig(options.plot)
print(f"Accuracy on {len(held_x)} held-out digits: {accuracy:.1%}. The loss is plotted in {options.plot}.")
