"""The public path of ResNet-18. See docs/resnet.md."""

from vkiln.bench.ops.resnet import layers, network, photo, weights

__all__ = ["layers", "network", "photo", "weights"]
