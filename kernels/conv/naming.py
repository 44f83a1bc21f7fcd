"""The name under which a convolution's winner is stored. Conv2d and descriptors both get it from here."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.postops.chain import Chain
from vkiln.kernels.tensors import Shape
from vkiln.runtime.dtypes import dtype_name

Types = tuple[np.dtype[Any], np.dtype[Any]]  # the input's and the output's
Operands = Iterable[tuple[Shape, np.dtype[Any]]]


def layer_name(g: ConvGeometry) -> str:
    """The start of the name, which does not depend on the input."""
    fields = {"g": g.groups, "ic": g.groups * g.channels, "oc": g.groups * g.filters}
    for key, axis in ("h", g.y), ("w", g.x):
        fields |= {f"k{key}": axis.taps, f"s{key}": axis.stride}
        fields |= {f"p{key}": axis.before, f"d{key}": axis.dilation - 1}
    usual = {"g": 1, "sh": 1, "sw": 1, "dh": 0, "dw": 0}
    text = "".join(f"{key}{value}" for key, value in fields.items() if value != usual.get(key))
    return f"conv {g.layout} {text}_"


def problem_name(geometry: ConvGeometry, e: Extent, types: Types, chain: Chain, operands: Operands) -> str:
    """The output's size stands for the trailing padding."""
    sizes = f"mb{e.batch}ih{e.height}iw{e.width}oh{e.out_height}ow{e.out_width}"
    return f"{layer_name(geometry)}{sizes} {call_name(types, chain, operands)}"


def call_name(types: Types, chain: Chain, operands: Operands) -> str:
    """The end of the name, which follows the sizes."""
    words = [
        ":".join(map(dtype_name, types)),
        "+".join(stage.operation for stage in chain.stages),
        *(f"{dtype_name(dtype)}:{'x'.join(map(str, shape))}" for shape, dtype in operands),
    ]
    return " ".join(filter(None, words))
