"""Turns the images, samplers and texel buffers given to `bind` into one resource for each descriptor."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vkiln.runtime.arguments import items_of
from vkiln.runtime.driver.descriptors import Resource
from vkiln.runtime.image import Image
from vkiln.runtime.image_arguments import resource_for
from vkiln.runtime.reflection import ImageBinding
from vkiln.runtime.sampler import Sampler

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

# The bits of OpenCL's sampler_t. CLK_ADDRESS_NONE leaves the mode to the implementation.
_NORMALIZED, _ADDRESS, _LINEAR = 0x1, 0xE, 0x20
_ADDRESS_MODES = {4: "clamp_to_border", 6: "repeat", 8: "mirrored_repeat"}


def bind_images(
    device: "Device", label: str, bindings: tuple[ImageBinding, ...], values: Mapping[str, Any]
) -> list[tuple[Resource, bool]]:
    """Check the arguments, and return each descriptor's resource and whether the kernel writes it."""
    given = {(each.set, each.binding): _items(label, each, values) for each in bindings}
    uses = []
    for binding in bindings:
        sampled = [item for slot in binding.samples for _, item in given[slot] if isinstance(item, Image)]
        for name, item in given[binding.set, binding.binding]:
            uses.append((resource_for(device, name, binding, item, sampled), binding.written))
    return uses


def _items(label: str, binding: ImageBinding, values: Mapping[str, Any]) -> list[tuple[str, object]]:
    if binding.literal is not None:
        return [(f"{label}: a sampler in its source", _literal_sampler(binding.literal))]
    name, value = f"{label}: {binding.names[0]}", values[binding.names[0]]
    if binding.count is None:
        return [(name, value)]
    what = (
        "samplers" if binding.kind == "sampler" else "arrays" if binding.dimension == "buffer" else "images"
    )
    return items_of(name, binding.count, value, what)


def _literal_sampler(bits: int) -> Sampler:
    return Sampler(
        filter="linear" if bits & _LINEAR else "nearest",
        address=_ADDRESS_MODES.get(bits & _ADDRESS, "clamp_to_edge"),
        normalized=bool(bits & _NORMALIZED),
    )
