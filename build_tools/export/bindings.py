"""An entry point's descriptor bindings, including the images and samplers that the runtime cannot bind."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from vkiln.runtime.reflection import Buffer, EntryPoint, Field, InvalidShaderError
from vkiln.runtime.spirv import clspv
from vkiln.runtime.spirv.binary import Binary, Decoration, Op, Storage, text
from vkiln.runtime.spirv.reader import Reader, Variable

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
_SAMPLER, _SAMPLED_IMAGE, _ACCELERATION_STRUCTURE = 26, 27, 5341  # opcodes of types
_BUFFER_DIMENSION, _NOT_SAMPLED = 5, 2  # operands of OpTypeImage
_BOUND_ARGUMENTS = (3, 4, 8, 9, 10, 34, 35)  # clspv's reflection of buffers, images and samplers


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
    used = _with_images(spirv, entry, constants) if entry.unsupported else map(_of_buffer, entry.buffers)
    idle = [replace(_of_buffer(buffer), written=False, used=False) for buffer in entry.idle_buffers]
    by_slot = {(each.set, each.binding): each for each in [*idle, *used]}
    return tuple(by_slot[slot] for slot in sorted(by_slot))


def _of_buffer(buffer: Buffer) -> Binding:
    return Binding(
        name=next(iter(buffer.names), ""),
        set=buffer.set,
        binding=buffer.binding,
        type=f"{buffer.kind}_buffer",
        count=1 if buffer.count is None else buffer.count,
        written=buffer.written,
        data=buffer.data,
        fields=buffer.fields,
    )


def _with_images(spirv: bytes, entry: EntryPoint, constants: dict[int, int]) -> Iterator[Binding]:
    reader = Reader(Binary(spirv), constants)
    entries = {text(name): function for _, function, *name in reader.binary.declarations(Op.ENTRY_POINT)}
    function = entries[entry.name]
    variables = reader.variables(reader.usage.of(function)[0] if len(entries) > 1 else None)
    buffers, names = list(entry.buffers), {}
    if clspv.reflection_set(reader) is not None:  # reflection lists no buffers for such a kernel
        kernel = clspv.KernelReader(reader, function, entry.name)
        names = {tuple(argument.numbers): argument.name for argument in kernel.of_kind(*_BOUND_ARGUMENTS)}
        buffers = list(reader.describe(function, entry.name, variables).buffers)
        for index, buffer in enumerate(buffers):
            with suppress(InvalidShaderError):  # a buffer of program-scope variables keeps its plain form
                buffers[index] = kernel.identify(buffer)
    yield from map(_of_buffer, buffers)
    for variable in variables:
        if variable.storage == Storage.UNIFORM_CONSTANT:
            name = names.get(reader.slot(variable)) or reader.binary.name(variable.id)
            yield _of_opaque(reader, variable, name)


def _of_opaque(reader: Reader, variable: Variable, name: str) -> Binding:
    binary = reader.binary
    structures = {operands[0] for operands in binary.declarations(_ACCELERATION_STRUCTURE)}
    item, count = (
        (variable.type, None) if variable.type in structures else reader.layout.elements(variable.type)
    )
    kind = "acceleration_structure" if item in structures else _descriptor_type(binary, item)
    written = kind.startswith("storage") and (variable.id, Decoration.NON_WRITABLE) not in binary.decorations
    return Binding(name, *reader.slot(variable), kind, 1 if count is None else count, written)


def _descriptor_type(binary: Binary, type_id: int) -> str:
    opcode, operands = binary.definition(type_id)
    if opcode == _SAMPLER:
        return "sampler"
    image = binary.definition(operands[1])[1] if opcode == _SAMPLED_IMAGE else operands
    is_storage = image[6] == _NOT_SAMPLED
    if image[2] == _BUFFER_DIMENSION:
        return "storage_texel_buffer" if is_storage else "uniform_texel_buffer"
    if opcode == _SAMPLED_IMAGE:
        return "combined_image_sampler"
    return "storage_image" if is_storage else "sampled_image"
