"""The commands that initialise, fill and copy images."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.commands import Command
from vkiln.runtime.driver.encoder import Encoder
from vkiln.runtime.driver.hazards import Footprint
from vkiln.runtime.driver.images import COLOUR, GENERAL, DeviceImage
from vkiln.runtime.driver.memory import Region


class Initialise(Command):
    """Moves a new image to the general layout, in which it stays."""

    def __init__(self, image: DeviceImage) -> None:
        super().__init__(Footprint(writes=[image.memory.span]))
        self._image = image

    def record(self, out: Encoder) -> None:
        barrier = vk.VkImageMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
            oldLayout=vk.VK_IMAGE_LAYOUT_UNDEFINED,
            newLayout=GENERAL,
            image=self._image.handle,
            subresourceRange=self._image.range,
        )
        stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        out.functions.vkCmdPipelineBarrier(
            out.buffer, stages, stages, 0, 0, NULL, 0, NULL, 1, ffi.addressof(barrier)
        )


class Clear(Command):
    """vkCmdClearColorImage. `colour` is four 32-bit values, of the type that a shader sees."""

    def __init__(self, image: DeviceImage, colour: NDArray[Any]) -> None:
        super().__init__(Footprint(writes=[image.memory.span]))
        self._image = image
        self._colour = ffi.new("VkClearColorValue*", {"uint32": colour.view(np.uint32).tolist()})

    def record(self, out: Encoder) -> None:
        image, whole = self._image.handle, ffi.addressof(self._image.range)
        out.functions.vkCmdClearColorImage(out.buffer, image, GENERAL, self._colour, 1, whole)


class CopyImage(Command):
    """vkCmdCopyImage, between two images of one shape."""

    def __init__(self, source: DeviceImage, target: DeviceImage) -> None:
        super().__init__(Footprint([source.memory.span], [target.memory.span]))
        self._source, self._target = source, target

    def record(self, out: Encoder) -> None:
        source, target = self._source, self._target
        layers, origin = (COLOUR, 0, 0, source.layers), (0, 0, 0)
        whole = ffi.new("VkImageCopy*", (layers, origin, layers, origin, source.extent))
        out.functions.vkCmdCopyImage(out.buffer, source.handle, GENERAL, target.handle, GENERAL, 1, whole)


class CopyTexels(Command):
    """A copy between a region and an image's texels, in C order, from their byte `start` on.

    `start` and the region's offset are multiples of 4 and of the texel's size.
    """

    def __init__(
        self,
        image: DeviceImage,
        start: int,
        region: Region,
        to_image: bool,
        on_done: Callable[[], None] | None = None,
    ) -> None:
        spans = [[region.span], [image.memory.span]]
        super().__init__(
            Footprint(*spans[:: 1 if to_image else -1]), region.on_host and not to_image, on_done
        )
        self._image, self._region, self._to_image = image, region, to_image
        self._boxes = ffi.new("VkBufferImageCopy[]", list(_boxes(image, start, region)))

    def record(self, out: Encoder) -> None:
        image, buffer, boxes = self._image.handle, self._region.block.buffer, self._boxes
        if self._to_image:
            out.functions.vkCmdCopyBufferToImage(out.buffer, buffer, image, GENERAL, len(boxes), boxes)
        else:
            out.functions.vkCmdCopyImageToBuffer(out.buffer, image, GENERAL, buffer, len(boxes), boxes)


def _boxes(image: DeviceImage, start: int, region: Region) -> Iterator[tuple[Handle, ...]]:
    """Yield the members of the VkBufferImageCopy of each box: whole planes, whole rows or part of a row.

    A plane is a layer, or one slice of a 3-D image.
    """
    (width, height, _), texel = image.extent, image.format.texel_bytes
    at, end = start // texel, (start + region.size) // texel
    while left := end - at:
        plane, y, x = at // (width * height), at // width % height, at % width
        columns = min(width - x, left)
        rows = min(height - y, left // width) if columns == width else 1
        planes = left // (width * height) if (columns, rows) == (width, height) else 1
        z, depth, layer, layers = (plane, planes, 0, 1) if image.dims == 3 else (0, 1, plane, planes)
        offset = region.offset + at * texel - start
        yield offset, 0, 0, (COLOUR, 0, layer, layers), (x, y, z), (columns, rows, depth)
        at += columns * rows * planes
