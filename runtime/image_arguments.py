"""Checks an image, sampler or texel buffer that is given to `bind` against what the shader declares."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vkiln.runtime.array import Texels, own_array
from vkiln.runtime.driver.api import Handle
from vkiln.runtime.driver.descriptors import Resource
from vkiln.runtime.driver.images import ImageResource, TexelView, require_support
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.formats import FORMATS, Format, format_for
from vkiln.runtime.image import Image, own_data
from vkiln.runtime.launch import require
from vkiln.runtime.sampler import Sampler
from vkiln.runtime.spirv.interface import ImageBinding

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

_SEEN_AS = {"f": "floats", "s": "signed integers", "u": "unsigned integers"}


def resource_for(
    device: "Device", name: str, binding: ImageBinding, value: object, sampled: Sequence[Image] = ()
) -> Resource:
    """Check the argument for one descriptor, and return what the descriptor points at.

    For a separate sampler, `sampled` is the images that the shader samples with it.
    """
    if binding.format and binding.format not in FORMATS:
        raise UnsupportedError(f"{name} has the format {binding.format}, which vkiln does not offer.")
    if binding.kind == "sampler":
        if not isinstance(value, Sampler):
            raise ArgumentError(f"{name} must be a vkiln.Sampler, not {type(value).__name__}.")
        return ImageResource(None, _sampler(device, name, value, sampled))
    if binding.dimension == "buffer":
        return _texel_view(device, name, binding, value)
    if not isinstance(value, Image):
        raise ArgumentError(
            f"{name} must be an image, not {type(value).__name__}. Make one with dev.image()."
        )
    own_data(device, value, name)
    if (f"{value.dims}d", value.layered) != (binding.dimension, binding.arrayed):
        raise ArgumentError(
            f"{name} takes an image made with dims={binding.dimension[0]}, layered={binding.arrayed}, "
            f"not {value!r}."
        )
    feature = "STORAGE_IMAGE" if binding.kind == "storage_image" else "SAMPLED_IMAGE"
    _check_format(device, name, binding, value.storage.format, feature)
    if binding.kind == "combined_image_sampler":
        return ImageResource(value.storage, _sampler(device, name, value.sampler, [value]))
    return ImageResource(value.storage)


def _check_format(device: "Device", name: str, binding: ImageBinding, format: Format, feature: str) -> None:
    if binding.format and binding.format != format.name:
        raise ArgumentError(
            f'{name} is {binding.format} in the shader, not {format.name}. Use format="{binding.format}".'
        )
    if binding.type[0] != format.shader_type[0]:
        normalised = (
            format.name.removesuffix("ui") if format.dtype.kind == "u" else f"{format.name[:-1]}_snorm"
        )
        hint = f' For values scaled to 1.0, use format="{normalised}".'
        raise ArgumentError(
            f"{name} holds {_SEEN_AS[binding.type[0]]} in the shader, but {format.name} holds "
            f"{_SEEN_AS[format.shader_type[0]]}.{hint * (binding.type[0] == 'f' and normalised in FORMATS)}"
        )
    require_support(device.engine.context, name, format, feature)
    if binding.atomic:
        require_support(device.engine.context, name, format, f"{feature}_ATOMIC")


def _sampler(device: "Device", name: str, sampler: Sampler, images: Sequence[Image]) -> Handle:
    for image in images:
        if sampler.filter == "linear":
            require_support(device.engine.context, name, image.storage.format, "SAMPLED_IMAGE_FILTER_LINEAR")
        if not sampler.normalized and (image.dims == 3 or image.layered):
            raise ArgumentError(
                f"{name}: Vulkan allows normalized=False only on 1-D and 2-D images without layers, "
                f"not on {image!r}."
            )
    are_integers = {image.storage.format.shader_type != "f32" for image in images}
    # Transparent black has the same bits as an integer and as a float. The opaque colours do not.
    if (
        len(are_integers) > 1
        and "clamp_to_border" in sampler.addresses
        and sampler.border.startswith("opaque")
    ):
        raise ArgumentError(f"{name}: an opaque border cannot serve both integer and float images.")
    return device.engine.samplers.get(sampler, for_integers=are_integers == {True})


def _texel_view(device: "Device", name: str, binding: ImageBinding, value: object) -> TexelView:
    array, limits = (
        own_array(device, value.array if isinstance(value, Texels) else value, name),
        device.info.limits,
    )
    if isinstance(value, Texels):
        format = value.format
    elif binding.format:
        format = FORMATS[binding.format]
    elif array.ndim > 1 and array.shape[-1] not in (1, 2, 4):
        raise ArgumentError(
            f"{name} takes 1, 2 or 4 channels on the last axis, not {array!r}. Or use texels()."
        )
    else:
        format = format_for(array.dtype, array.shape[-1] if array.ndim > 1 else 1)
    _check_format(device, name, binding, format, binding.kind.upper())
    count, left_over = divmod(array.size, format.channels)
    if array.dtype != format.dtype or left_over or not count:
        raise ArgumentError(
            f"{name} takes one or more {format.name} texels, each {format.channels} of {format.dtype}, "
            f"not {array!r}."
        )
    require(name, "texels", count, "maxTexelBufferElements", limits.max_texel_buffer_elements)
    if array.region.offset % (alignment := limits.min_texel_buffer_offset_alignment):
        raise UnsupportedError(
            f"{name} is a view that does not start at a multiple of {alignment} bytes, the device's "
            "minTexelBufferOffsetAlignment. Slice it elsewhere, or copy it."
        )
    return TexelView(device.engine.context, array.region, format)
