"""Rewrites the image functions that Vulkan lacks.

Vulkan takes unnormalised coordinates only for 1D and 2D images without layers, so for the others the kernel
divides by the image's size and uses a normalised sampler. Nor can a shader ask for an image's format or a
sampler's state. Those facts become specialisation constants, which `bind` sets.
"""

import re

from vkiln.build_tools.languages.opencl.ir.builder import Builder
from vkiln.build_tools.languages.opencl.ir.constants import placeholder
from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import Instruction, UnsupportedError
from vkiln.build_tools.languages.opencl.ir.types import FLOATS, I32, Type, Value, constant

NORMALIZED, NEAREST = 0x1, 0x10  # bits of a sampler_t
LITERAL = "@__translate_sampler_initializer"
USES_IMAGE = re.compile(r'target\("spirv\.(?:Image|Sampler)"').search
IMAGE_FUNCTION = re.compile(r"@_Z\d+([a-z_]+)(\d+ocl_image(\d)d(_array)?[a-z_]*)")
CHOSEN_AT_RUN_TIME = "Vulkan cannot choose an image or a sampler at run time. Use each in a branch of its own"
FLOAT = FLOATS["float"]


def lower(function: Function, facts: list[str]) -> None:
    """`facts` gains the name of each new constant, such as "blur.0.channel_order" for parameter 0."""
    if USES_IMAGE(function.header):
        images = _Images(function, facts)
        images.rewrite(lambda line: USES_IMAGE(line) or "@floor(" in line, images.replace)


class _Images(Builder):
    def __init__(self, function: Function, facts: list[str]) -> None:
        super().__init__(function)
        self._facts, self._ordinals = facts, _ordinals(function)
        self._texel_kinds: dict[str, str] = {}
        found = function.find(USES_IMAGE)
        self._literals = {it.name: it.operands[0].number for it in found if it.callee == LITERAL}
        # A parameter has one descriptor, so if one read needs it normalised, all of its reads get that.
        self._scaled = {it.operands[1].text for it in found if _is_sampled(it) and _needs_scaling(it)}

    def replace(self, it: Instruction) -> None:
        if it.callee == "@floor":  # clspv has scaled a 3D image's coordinates itself
            self.define(it.name, self.call(it.type, "@llvm.floor.v4f32", it.operands))
        elif it.callee == LITERAL and self._literals[it.name] is not None:
            self.keep(it.line)
        elif not (called := IMAGE_FUNCTION.match(it.callee)):
            raise UnsupportedError(CHOSEN_AT_RUN_TIME)
        elif called[1].startswith("get_image_channel_"):
            self.define(it.name, self._fact(it.operands[0], called[1].removeprefix("get_image_")))
        else:
            self._check(it, called[1])
            if _is_sampled(it) and it.operands[1].text in self._scaled:
                self._sample(it, called[2], int(called[3]))
            else:
                self.keep(it.line)

    def _check(self, it: Instruction, name: str) -> None:
        if not (access := re.fullmatch("(read|write)_image(f|i|ui)", name)):
            return
        if len(it.operands) != (3 if access[1] == "write" or _is_sampled(it) else 2):
            raise UnsupportedError("vkiln's images have no mipmaps or samples to choose from")
        image = it.operands[0].text
        if (first := self._texel_kinds.setdefault(image, access[2])) != access[2]:
            raise UnsupportedError(
                f"{image[1:]} is used with both {access[1]}_image{first} and {name}, but an "
                "image in Vulkan has one type. Make a variant for each"
            )

    def _sample(self, it: Instruction, image_type: str, axes: int) -> None:
        image, sampler, place = it.operands
        if (bits := self._literals.get(sampler.text)) is None:
            mask = self._fact(sampler, "mask")
        elif bits & NORMALIZED or not _needs_scaling(it):
            return self.keep(it.line)
        else:
            mask = constant(I32, bits)
            sampler = self.call(sampler.type, LITERAL, [constant(I32, bits | NORMALIZED)], like=LITERAL)
        is_normalized, is_nearest = (
            self.compare("ne", self.op("and", mask, bit), 0) for bit in (NORMALIZED, NEAREST)
        )
        lanes = [self.lane(place, index) for index in range(place.type.count)] or [place]
        for axis, extent in enumerate(("width", "height", "depth")[:axes]):
            size = self.call(I32, f"@_Z{len(query := f'get_image_{extent}')}{query}{image_type}", [image])
            # The centre of the texel, so that the division cannot round into its neighbour.
            centre = self.op("fadd", self.call(FLOAT, "@llvm.floor.f32", [lanes[axis]]), Value(FLOAT, "0.5"))
            texels = self.select(is_nearest, centre, lanes[axis])
            scaled = self.op("fdiv", texels, self.cast("sitofp", size, FLOAT))
            lanes[axis] = self.select(is_normalized, lanes[axis], scaled)
        place = self.gather(place.type, lanes) if place.type.count else lanes[0]
        return self.define(it.name, self.call(it.type, it.callee, [image, sampler, place], like=it.callee))

    def _fact(self, parameter: Value, what: str) -> Value:
        if parameter.text not in self._ordinals:
            raise UnsupportedError(CHOSEN_AT_RUN_TIME)
        name = f"{self.function.name[1:]}.{self._ordinals[parameter.text]}.{what}"
        return placeholder(self, name, self._facts)


def _is_opaque(type: Type) -> bool:
    return type.text.startswith("target") and ("Image" in type.text or "Sampler" in type.text)


def _is_sampled(it: Instruction) -> bool:
    return "ocl_sampler" in it.callee


def _needs_scaling(it: Instruction) -> bool:
    return "ocl_image3d" in it.callee or "d_array" in it.callee


def _ordinals(function: Function) -> dict[str, int]:
    """Each image's and sampler's place among the source's parameters, which clspv has rearranged."""
    types = re.findall(r'!"([^"]*)"', function.module.metadata(function.header, "!kernel_arg_base_type"))
    wanted = [index for index, name in enumerate(types) if re.fullmatch(r"(image\dd\w*|sampler)_t", name)]
    return dict(
        zip((each.text for each in function.parameters if _is_opaque(each.type)), wanted, strict=True)
    )
