"""VkImages and VkBufferViews, and what a device can do with each format.

An image has one mip level, and stays in the general layout. So the barriers that order buffers order it too,
and its memory's span stands for it in hazard tracking.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import NamedTuple

from vkiln.runtime.driver.api import NULL, Handle, ffi, lib, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.hazards import Span
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.formats import Format
from vkiln.runtime.launch import require

GENERAL, COLOUR = vk.VK_IMAGE_LAYOUT_GENERAL, vk.VK_IMAGE_ASPECT_COLOR_BIT
_TRANSFERS = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
_USAGES = {"SAMPLED_IMAGE": vk.VK_IMAGE_USAGE_SAMPLED_BIT, "STORAGE_IMAGE": vk.VK_IMAGE_USAGE_STORAGE_BIT}


def supports(context: Context, format: Format, feature: str) -> bool:
    """Return whether a format has a VkFormatFeatureFlagBits, given as in "STORAGE_IMAGE"."""
    found = ffi.new("VkFormatProperties*")
    lib.vkGetPhysicalDeviceFormatProperties(context.physical.handle, getattr(vk, format.vulkan_name), found)
    features = found.bufferFeatures if "TEXEL_BUFFER" in feature else found.optimalTilingFeatures
    return bool(features & getattr(lib, f"VK_FORMAT_FEATURE_{feature}_BIT"))


def require_support(context: Context, label: str, format: Format, feature: str) -> None:
    """Raise UnsupportedError, naming the format and the feature, unless the device has it."""
    if not supports(context, format, feature):
        raise UnsupportedError(
            f"{label} needs VK_FORMAT_FEATURE_{feature}_BIT for {format.name} ({format.vulkan_name}), "
            f"which {context.info.name} lacks."
        )


class DeviceImage:
    """A VkImage with its memory and its one view. The first command on it must be `Initialise`.

    `extent` is (width, height, depth), and `layers` is None unless the view is an array of layers. `size`
    counts the bytes of its texels when they are tightly packed.
    """

    def __init__(
        self,
        context: Context,
        allocate: Callable[[Handle], Region],
        format: Format,
        sizes: tuple[int, ...],
        layers: int | None,
    ) -> None:
        _lease = context.lease()
        self.format, self.dims, self.layered = format, len(sizes), layers is not None
        self.extent, self.layers = (*sizes, 1, 1)[:3], layers or 1
        self.size = prod(sizes) * self.layers * format.texel_bytes
        self.range = vk.VkImageSubresourceRange(COLOUR, 0, 1, 0, self.layers)
        self.handle = context.create("Image", info := self._create_info(context))
        made = [("Image", self.handle)]
        context.on_release(self, partial(_destroy_all, context, made))
        self.memory = memory = allocate(vk.vkGetImageMemoryRequirements(context.handle, self.handle))
        bind = context.functions.vkBindImageMemory
        context.check(
            bind(context.handle, self.handle, memory.block.memory, memory.offset), "making an image"
        )
        kind = getattr(vk, f"VK_IMAGE_VIEW_TYPE_{self.dims}D{'_ARRAY' * self.layered}")
        view = vk.VkImageViewCreateInfo(
            image=self.handle, viewType=kind, format=info.format, subresourceRange=self.range
        )
        self.view = context.create("ImageView", view)
        made.append(("ImageView", self.view))

    def is_like(self, other: "DeviceImage") -> bool:
        """Return whether vkCmdCopyImage can copy one to the other, given that their sizes are equal."""
        return (self.dims, self.extent, self.layers) == (other.dims, other.extent, other.layers)

    def can_copy_at(self, offset: int) -> bool:
        """Return whether its texels can be copied from or to a buffer at this offset."""
        return offset % max(4, self.format.texel_bytes) == 0

    def _create_info(self, context: Context) -> Handle:
        """Check the format and size against the device, and ask for every usage that the format has."""
        format, limits, label = self.format, context.info.limits, f"A {self.dims}-D image"
        usage = sum(bit for feature, bit in _USAGES.items() if supports(context, format, feature))
        for feature in (
            "STORAGE_IMAGE" if usage & _USAGES["STORAGE_IMAGE"] else "SAMPLED_IMAGE",
            "TRANSFER_DST",
        ):
            require_support(context, label, format, feature)
        longest = getattr(limits, f"max_image_dimension{self.dims}d")
        require(label, "texels along an axis", max(self.extent), f"maxImageDimension{self.dims}D", longest)
        require(label, "layers", self.layers, "maxImageArrayLayers", limits.max_image_array_layers)
        info = vk.VkImageCreateInfo(
            imageType=getattr(vk, f"VK_IMAGE_TYPE_{self.dims}D"),
            format=getattr(vk, format.vulkan_name),
            extent=vk.VkExtent3D(*self.extent),
            mipLevels=1,
            arrayLayers=self.layers,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            tiling=vk.VK_IMAGE_TILING_OPTIMAL,
            usage=usage | _TRANSFERS,
        )
        most, query = ffi.new("VkImageFormatProperties*"), lib.vkGetPhysicalDeviceImageFormatProperties
        if query(context.physical.handle, info.format, info.imageType, info.tiling, info.usage, 0, most):
            raise UnsupportedError(
                f"{context.info.name} has no {self.dims}-D images of {format.name} ({format.vulkan_name})."
            )
        require(label, "bytes", self.size, f"maxResourceSize for {format.name}", most.maxResourceSize)
        return info


def _destroy_all(context: Context, made: list[tuple[str, Handle]]) -> None:
    for kind, handle in reversed(made):
        context.destroy(kind, handle)


class ImageResource(NamedTuple):
    """What the descriptor of an image, a sampler or both points at."""

    image: DeviceImage | None
    sampler: Handle = NULL
    on_host: bool = False

    @property
    def descriptor(self) -> tuple[Handle, ...]:
        return self.sampler, self.image.view if self.image else NULL, GENERAL

    @property
    def span(self) -> Span:
        return self.image.memory.span if self.image else (0, 0)


class TexelView:
    """A VkBufferView of a region, which it keeps alive."""

    def __init__(self, context: Context, region: Region, format: Format) -> None:
        _lease = context.lease()
        self._region, self.span, self.on_host = region, region.span, region.on_host
        buffer, offset, size = region.descriptor
        number = getattr(vk, format.vulkan_name)
        info = vk.VkBufferViewCreateInfo(buffer=buffer, format=number, offset=offset, range=size)
        self.descriptor = (context.create("BufferView", info),)
        context.on_release(self, partial(context.destroy, "BufferView", *self.descriptor))
