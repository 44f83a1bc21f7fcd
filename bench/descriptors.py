"""The public path of the parser of convolution descriptors. See docs/descriptors.md."""

from vkiln.bench.ops.conv.descriptors import DescriptorError, parse

__all__ = ["DescriptorError", "parse"]
