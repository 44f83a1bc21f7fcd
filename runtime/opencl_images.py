"""What an OpenCL C kernel learns about its images and samplers, through specialisation constants.

`vkiln build` names them after the parameter: "src.channel_order", "src.channel_data_type" and "s.mask".
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vkiln.runtime.array import Array, Texels
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.formats import FORMATS, Format, format_for
from vkiln.runtime.image import Image
from vkiln.runtime.reflection import EntryPoint
from vkiln.runtime.sampler import Sampler

_NORMALIZED, _FILTERS = 0x1, {"nearest": 0x10, "linear": 0x20}
_ORDERS = {1: 0x10B0, 2: 0x10B2, 4: 0x10B5}  # CLK_R, CLK_RG and CLK_RGBA
# From CLK_SNORM_INT8 to CLK_FLOAT, by what follows the channels in a format's name.
_DATA_TYPES = {"8_snorm": 0x10D0, "16_snorm": 0x10D1, "8": 0x10D2, "16": 0x10D3, "8i": 0x10D7, "16i": 0x10D8}
_DATA_TYPES |= {"32i": 0x10D9, "8ui": 0x10DA, "16ui": 0x10DB, "32ui": 0x10DC, "16f": 0x10DD, "32f": 0x10DE}


def channel_facts(format: Format) -> dict[str, int]:
    """Return OpenCL's numbers for a format."""
    return {
        "channel_order": _ORDERS[format.channels],
        "channel_data_type": _DATA_TYPES[format.name.lstrip("rgba")],
    }


def prepare(entry: EntryPoint, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, int]]:
    """Return the arguments as Vulkan must bind them, and the constants that describe them.

    A kernel that asks for a sampler's mask scales the coordinates itself, so it gets a normalised sampler.
    """
    bound, constants = dict(values), {}
    for constant in entry.constants:
        name, _, fact = constant.name.partition(".")
        value = values.get(name)
        if fact == "mask" and isinstance(value, Sampler):
            constants[constant.name] = _NORMALIZED * value.normalized | _FILTERS[value.filter]
            bound[name] = replace(value, normalized=True)
        elif fact.startswith("channel_"):
            constants[constant.name] = channel_facts(_format_of(entry, name, value))[fact]
    return bound, constants


def _format_of(entry: EntryPoint, name: str, value: object) -> Format:
    if isinstance(value, Image):
        return FORMATS[value.format]
    if isinstance(value, Texels):
        return value.format
    if isinstance(value, Array):
        return format_for(value.dtype, value.shape[-1] if value.ndim > 1 else 1)
    raise ArgumentError(f"{entry.name} asks for the format of {name}, so {name} must be an image.")
