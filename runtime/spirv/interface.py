"""What reflection finds in a module.

Scalar types have the short names of `dtypes.py`. Where the SPIR-V of an OpenCL C kernel does not say
more, `i32` is an integer of unknown sign and `raw32` is 32 bits of unknown type.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.spirv.datatypes import DataType


@dataclass(frozen=True)
class Field:
    """A value passed by copy: a scalar, a "struct", a "union", or an "array" (or vector, or matrix)."""

    name: str
    offset: int
    size: int
    type: str
    members: tuple["Field", ...] = ()
    points_to: str = ""  # for a "pointer" to data of one scalar type, that type


@dataclass(frozen=True)
class Buffer:
    """One buffer binding. It has several names if blocks alias it, and none if the runtime fills it."""

    names: tuple[str, ...]
    set: int
    binding: int
    kind: Literal["storage", "uniform"]
    written: bool
    types: tuple[str, ...] = ()  # the element types it takes; empty for any
    min_size: int = 0  # the bytes before its unsized array
    count: int | None = None  # the length of a descriptor array; 0 if it is unsized
    fields: tuple[Field, ...] = ()  # OpenCL parameters that clspv moved into this buffer
    data: str = ""  # program constants that clspv moved into this buffer, in hexadecimal
    stride: int = 0  # between the items of its unsized array, the largest among its blocks; 0 if it has none
    layouts: tuple[DataType, ...] = ()  # of each block on this binding; empty if unknown

    @cached_property
    def has_padded_items(self) -> bool:
        """Whether it is an array whose stride exceeds its items' data, as in `vec3 x[]`."""
        return any(level.item.data_size < level.stride for block in self.layouts for level in block.levels())


@dataclass(frozen=True)
class ImageBinding:
    """One binding of an image, a sampler or a texel buffer.

    `kind` is its descriptor type: "storage_image", "sampled_image", "sampler", "combined_image_sampler",
    "uniform_texel_buffer" or "storage_texel_buffer".
    """

    names: tuple[str, ...]
    set: int
    binding: int
    kind: str
    count: int | None = None  # the length of a descriptor array; 0 if it is unsized
    read: bool = False
    written: bool = False
    atomic: bool = False
    dimension: str = ""  # such as "1d", "2d", "3d" or "buffer"; empty for a sampler
    arrayed: bool = False  # whether it has layers
    multisampled: bool = False
    depth: bool = False
    format: str = ""  # as GLSL's layout qualifier, such as "rgba32f"; empty if the source leaves it open
    type: str = ""  # of a texel's components in the shader, such as "f32", "s32" or "u32"
    samples: tuple[tuple[int, int], ...] = ()  # for a sampler, the set and binding of each image it reads
    literal: int | None = None  # the bits of a sampler that OpenCL C declares in its source; it has no names


@dataclass(frozen=True)
class Constant:
    """A specialisation constant. Several may share an id."""

    name: str
    id: int
    type: str
    default: int | float
    aliases: tuple[str, ...] = ()  # the names of constants that are plain copies of it


@dataclass(frozen=True)
class EntryPoint:
    """A compute entry point: its workgroup size, its arguments and what it uses."""

    name: str
    local_size: tuple[int, int, int]
    shared_bytes: int
    push_bytes: int
    buffers: tuple[Buffer, ...]
    push_constants: tuple[Field, ...]
    constants: tuple[Constant, ...]
    idle_buffers: tuple[Buffer, ...] = ()  # in the module, but never touched by this entry point
    images: tuple[ImageBinding, ...] = ()
    idle_images: tuple[ImageBinding, ...] = ()
    local_size_ids: tuple[int | None, ...] = (None, None, None)  # the constants that set `local_size`
    float_modes: tuple[str, ...] = ()  # such as "SignedZeroInfNanPreserveFloat32"
    unsupported: tuple[str, ...] = ()  # resources in the module that the runtime cannot bind, in words
    conflicts: tuple[str, ...] = ()  # what the constants' values have made invalid, in words
    unused: tuple[str, ...] = ()  # parameters that the code never touches, which callers may leave out
    # The rest is for OpenCL C only.
    free_local_size: bool = False  # the source leaves the workgroup size to the launch
    subgroup_size: int | None = None  # the one that the source requires
    local_arguments: tuple[str, ...] = ()  # `local` pointers; each is also a constant, its element count
    launch_fields: tuple[Field, ...] = ()  # push constants that describe the launch
    dropped: int = 0  # the number of further unused parameters, whose names clspv removed too

    @property
    def bindings(self) -> tuple[Buffer | ImageBinding, ...]:
        """The buffers, and then the images."""
        return self.buffers + self.images


@dataclass(frozen=True)
class Module:
    """A module's entry points, and the SPIR-V version, capabilities and extensions that it needs."""

    language: str  # "opencl", "hlsl", "slang", or else "glsl"
    version: tuple[int, int]
    capabilities: tuple[int, ...]
    extensions: tuple[str, ...]
    entry_points: tuple[EntryPoint, ...]
    features: tuple[str, ...] = ()  # device features that it uses, beyond what its capabilities say

    def entry(self, name: str | None = None) -> EntryPoint:
        """Return the entry point called `name`, or the only one."""
        by_name = {entry.name: entry for entry in self.entry_points}
        if not by_name:
            raise ArgumentError("The module has no compute entry point.")
        if name is None and len(by_name) > 1:
            raise ArgumentError(
                f"The module has the entry points {', '.join(by_name)}. Pick one with entry=."
            )
        if name is not None and name not in by_name:
            raise ArgumentError(f"The module has no entry point {name!r}.{suggest(str(name), by_name)}")
        return self.entry_points[0] if name is None else by_name[name]

    def to_json(self) -> dict[str, Any]:
        """Return plain data for `json.dumps`."""
        return asdict(self, dict_factory=lambda items: {key: v for key, v in items if key != "layouts"})
