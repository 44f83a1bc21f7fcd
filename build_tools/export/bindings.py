"""An entry point's descriptor bindings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vkiln.runtime.reflection import Buffer, EntryPoint, Field, ImageBinding, InvalidShaderError
from vkiln.runtime.spirv import clspv
from vkiln.runtime.spirv.binary import Binary, Op, text
from vkiln.runtime.spirv.reader import Reader

# The values of VkDescriptorType.
DESCRIPTOR_TYPES = {
    "sampler": 0,
    "combined_image_sampler": 1,
    "sampled_image": 2,
    "storage_image": 3,
    "uniform_texel_buffer": 4,
    "storage_texel_buffer": 5,
    "uniform_buffer": 6,
    "storage_buffer": 7,
    "acceleration_structure": 1000150000,
}
_IMAGE_ARGUMENTS = (8, 9, 10, 34, 35)  # clspv's reflection of images, samplers and texel buffers


@dataclass(frozen=True)
class Binding:
    name: str
    set: int
    binding: int
    type: str  # a key of DESCRIPTOR_TYPES
    count: int  # of descriptors; 0 for an unsized array
    written: bool
    used: bool = True  # if not, it belongs in the layout but needs no descriptor
    data: str = ""  # what the buffer must hold, in hexadecimal
    fields: tuple[Field, ...] = ()  # OpenCL C's parameters that are passed in this buffer


def bindings_of(spirv: bytes, entry: EntryPoint, constants: dict[int, int]) -> tuple[Binding, ...]:
    """List the bindings in order. `entry` is already specialised with `constants`."""
    used = _of_refused_kernel(spirv, entry, constants) if entry.unsupported else entry.bindings
    idle = [replace(_of(each), written=False, used=False) for each in entry.idle_buffers + entry.idle_images]
    by_slot = {(each.set, each.binding): each for each in [*idle, *map(_of, used)]}
    return tuple(by_slot[slot] for slot in sorted(by_slot))


def _of(bound: Buffer | ImageBinding) -> Binding:
    name, count = next(iter(bound.names), ""), 1 if bound.count is None else bound.count
    binding = Binding(name, bound.set, bound.binding, bound.kind, count, bound.written)
    if isinstance(bound, Buffer):
        return replace(binding, type=f"{bound.kind}_buffer", data=bound.data, fields=bound.fields)
    return binding


def _of_refused_kernel(
    spirv: bytes, entry: EntryPoint, constants: dict[int, int]
) -> Iterator[Buffer | ImageBinding]:
    """Reflection lists no buffers for an OpenCL C kernel that the runtime cannot run."""
    reader = Reader(Binary(spirv), constants)
    if clspv.reflection_set(reader) is None:
        yield from entry.bindings
        return
    entries = {text(name): function for _, function, *name in reader.binary.declarations(Op.ENTRY_POINT)}
    function = entries[entry.name]
    kernel = clspv.KernelReader(reader, function, entry.name)
    for buffer in reader.describe(
        function, entry.name, reader.variables(reader.usage.of(function)[0])
    ).buffers:
        try:
            yield kernel.identify(buffer)
        except InvalidShaderError:  # a buffer of program-scope variables keeps its plain form
            yield buffer
    names = {tuple(argument.numbers): (argument.name,) for argument in kernel.of_kind(*_IMAGE_ARGUMENTS)}
    yield from (replace(i, names=names.get((i.set, i.binding), ())) for i in entry.images)
