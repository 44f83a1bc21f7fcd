"""Describes images and samplers in OpenCL's terms."""

from dataclasses import dataclass
from math import prod
from typing import Any

from numpy.typing import NDArray

from vkiln.bench.core.pocl.opencl import IMAGE1D_BUFFER, ImageArgument, PoCLError, SamplerArgument
from vkiln.runtime.formats import Format, format_for, format_named
from vkiln.runtime.opencl_images import channel_facts
from vkiln.runtime.sampler import Sampler

_TYPES = {(2, False): 0x10F1, (3, False): 0x10F2, (2, True): 0x10F3, (1, False): 0x10F4, (1, True): 0x10F5}
_ADDRESSING = {
    "clamp_to_edge": 0x1131,
    "clamp_to_border": 0x1132,
    "repeat": 0x1133,
    "mirrored_repeat": 0x1134,
}
_FILTERS = {"nearest": 0x1140, "linear": 0x1141}


@dataclass(frozen=True, eq=False)
class HostImage:
    """Stands in for an Image. `extent` is its width, height and depth."""

    texels: NDArray[Any]
    texel_format: Format
    dims: int
    layered: bool

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        return self.texels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.texels.shape

    @property
    def extent(self) -> tuple[int, ...]:
        return (*self.shape[self.layered : self.layered + self.dims][::-1], 1, 1)[:3]


def image_of(
    texels: NDArray[Any], format: str | None = None, dims: int = 2, layered: bool = False
) -> HostImage:
    channels = prod(texels.shape[dims + layered :])
    return HostImage(
        texels, format_named(format) if format else format_for(texels.dtype, channels), dims, layered
    )


def image_argument(value: HostImage | NDArray[Any], buffer: int, written: bool) -> ImageArgument:
    """An array is an image1d_buffer_t."""
    if isinstance(value, HostImage):
        image, kind = value, _TYPES[value.dims, value.layered]
    else:
        image, kind = (
            image_of(value.reshape(-1, value.shape[-1]) if value.ndim > 1 else value, dims=1),
            IMAGE1D_BUFFER,
        )
    sizes = (*image.shape[: image.dims + image.layered][::-1], 1, 1)[:3]
    format = tuple(channel_facts(image.texel_format).values())
    return ImageArgument(buffer, kind, format, sizes, image.shape[0] if image.layered else 1, written)


def sampler_argument(sampler: Sampler) -> SamplerArgument:
    if len(set(sampler.addresses)) > 1 or sampler.border != "transparent_black":
        raise PoCLError("OpenCL's samplers have one address mode for all axes, and a transparent border.")
    return SamplerArgument(sampler.normalized, _ADDRESSING[sampler.addresses[0]], _FILTERS[sampler.filter])
