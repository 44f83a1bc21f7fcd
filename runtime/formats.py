"""The formats of images and texel buffers, by the names of GLSL's layout qualifiers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vkiln.runtime.dtypes import convert, dtype_name
from vkiln.runtime.errors import ArgumentError, suggest

_CHANNELS = {1: "r", 2: "rg", 4: "rgba"}
# Vulkan's word for each numeric format: GLSL's suffix, NumPy's kind, the type in a shader, and the widths.
_NUMERIC = {
    "SFLOAT": ("f", "f", "f32", (32, 16)),
    "UINT": ("ui", "u", "u32", (32, 16, 8)),
    "SINT": ("i", "i", "s32", (32, 16, 8)),
    "UNORM": ("", "u", "f32", (16, 8)),
    "SNORM": ("_snorm", "i", "f32", (16, 8)),
}


class Format(NamedTuple):
    """A texel's layout. `dtype` is how one channel is stored, and `shader_type` what a shader sees."""

    name: str
    vulkan_name: str
    dtype: np.dtype[Any]
    channels: int
    shader_type: str

    @property
    def texel_bytes(self) -> int:
        return self.channels * self.dtype.itemsize

    @property
    def is_normalised(self) -> bool:
        return self.shader_type == "f32" and self.dtype.kind != "f"

    def stored(self, data: ArrayLike) -> NDArray[Any]:
        """Return `data` as it is stored. A normalised format takes no floats, as 1.0 could mean 1 or 255."""
        if self.is_normalised and (data := convert(data)).dtype.kind not in "iu":
            raise ArgumentError(
                f"{self.name} takes its stored integers, in which {np.iinfo(self.dtype).max} stands for 1.0. "
                f"Scale and round the data, and convert it to {self.dtype}."
            )
        return convert(data, self.dtype)

    def colour(self, value: ArrayLike) -> NDArray[Any]:
        """Return one stored value, or one for each channel, as the four 32-bit values that a shader sees."""
        texel = self.stored(value)
        if texel.shape not in ((), (1,), (self.channels,)):
            raise ArgumentError(f"{self.name} is filled with one value or {self.channels}, not {texel.size}.")
        if self.is_normalised:
            texel = np.maximum(texel / np.iinfo(self.dtype).max, -1)
        return convert(np.resize(texel, 4), self.shader_type)


FORMATS = {
    f"{letters}{bits}{suffix}": Format(
        f"{letters}{bits}{suffix}",
        f"VK_FORMAT_{''.join(f'{letter}{bits}' for letter in letters.upper())}_{numeric}",
        np.dtype(f"{kind}{bits // 8}"),
        channels,
        shader_type,
    )
    for numeric, (suffix, kind, shader_type, widths) in _NUMERIC.items()
    for bits in widths
    for channels, letters in _CHANNELS.items()
}
_PLAIN = {(each.dtype, each.channels): each for each in FORMATS.values() if not each.is_normalised}


def format_named(name: str) -> Format:
    """Return the format of this name, in either letter case."""
    if str(name).lower() in FORMATS:
        return FORMATS[name.lower()]
    if str(name).lower().replace("rgb", "rgba") in FORMATS:
        check_channels(3)
    raise ArgumentError(f"There is no format {name!r}.{suggest(str(name), FORMATS)}")


def format_for(dtype: np.dtype[Any], channels: int) -> Format:
    """Return the format in which a shader sees these values unchanged."""
    check_channels(channels)
    if (dtype, channels) not in _PLAIN:
        raise ArgumentError(
            f"No format holds {dtype_name(dtype)}. Convert it to f32, f16 or integers of up to 32 bits, "
            "or name a format."
        )
    return _PLAIN[dtype, channels]


def check_channels(channels: int) -> None:
    if channels == 3:
        raise ArgumentError(
            "A texel has 1, 2 or 4 channels: few devices have formats with 3. Add a fourth, such as with "
            "np.insert(data, 3, 0, axis=-1), and use an rgba format."
        )
    if channels not in _CHANNELS:
        raise ArgumentError(
            f"A texel has 1, 2 or 4 channels, but the last axis has {channels}. If that axis is the width, "
            "give dims= or layered=True."
        )
