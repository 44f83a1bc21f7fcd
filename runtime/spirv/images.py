"""Reads the types of images, samplers and texel buffers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from vkiln.runtime.spirv.binary import Binary, Decoration, Op
from vkiln.runtime.spirv.constants import scalar_name
from vkiln.runtime.spirv.interface import ImageBinding

_DIMENSIONS = ("1d", "2d", "3d", "cube", "rectangle", "buffer", "subpass")
# SPIR-V's image formats from 1 on, by the names of GLSL's layout qualifiers.
_FORMATS = """
    rgba32f rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16 rgb10_a2 rg16 rg8 r16 r8
    rgba16_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i r32i rg32i rg16i rg8i r16i r8i
    rgba32ui rgba16ui rgba8ui r32ui rgb10_a2ui rg32ui rg16ui rg8ui r16ui r8ui r64ui r64i
"""
_FOR_STORAGE, _IS_DEPTH = 2, 1  # operands of OpTypeImage


def describe(binary: Binary, variable: int, type_id: int, sampler: ImageBinding) -> ImageBinding:
    """Complete `sampler`, which has only the variable's name and place, from the variable's type."""
    opcode, operands = binary.definition(type_id)
    if opcode == Op.TYPE_SAMPLER:
        return sampler
    if opcode not in (Op.TYPE_IMAGE, Op.TYPE_SAMPLED_IMAGE):
        return replace(sampler, kind="acceleration_structure")
    image = operands if opcode == Op.TYPE_IMAGE else binary.definition(operands[1])[1]
    _, texel, dimension, depth, arrayed, multisampled, use, format_number, *_ = image
    is_storage = use == _FOR_STORAGE
    if _DIMENSIONS[dimension] == "buffer":
        kind = "storage_texel_buffer" if is_storage else "uniform_texel_buffer"
    elif opcode == Op.TYPE_SAMPLED_IMAGE:
        kind = "combined_image_sampler"
    else:
        kind = "storage_image" if is_storage else "sampled_image"
    return replace(
        sampler,
        kind=kind,
        read=(variable, Decoration.NON_READABLE) not in binary.decorations,
        written=is_storage and (variable, Decoration.NON_WRITABLE) not in binary.decorations,
        dimension=_DIMENSIONS[dimension],
        arrayed=bool(arrayed),
        multisampled=bool(multisampled),
        depth=depth == _IS_DEPTH,
        format=["", *_FORMATS.split()][format_number],
        type=scalar_name(binary, texel),
    )


def merged(images: Iterable[ImageBinding]) -> tuple[ImageBinding, ...]:
    """Sort by binding, and make one argument of variables that differ only in their names and access."""
    alike: dict[ImageBinding, ImageBinding] = {}
    for image in images:
        key = replace(image, names=(), read=False, written=False, atomic=False, samples=())
        first = alike.setdefault(key, image)
        alike[key] = replace(
            first,
            names=tuple(dict.fromkeys(first.names + image.names)),
            read=first.read or image.read,
            written=first.written or image.written,
            atomic=first.atomic or image.atomic,
            samples=tuple(dict.fromkeys(first.samples + image.samples)),
        )
    return tuple(sorted(alike.values(), key=lambda image: (image.set, image.binding)))


def unsupported(images: tuple[ImageBinding, ...]) -> Iterator[str]:
    """Say which of these the runtime cannot bind."""
    for image in images:
        if image.kind == "acceleration_structure":
            yield f"the acceleration structure {image.names[0]!r}"
        elif image.multisampled or image.depth:
            yield f"the {'depth' if image.depth else 'multisampled'} image {image.names[0]!r}"
        elif image.dimension in ("cube", "rectangle", "subpass"):
            yield f"the {image.dimension} image {image.names[0]!r}"
    for first, second in pairwise(images):
        if (first.set, first.binding) == (second.set, second.binding):
            yield f"{first.names[0]!r} and {second.names[0]!r}, of different types, on one binding"
