"""Finds the device features that a module uses although no capability of its own says so."""

from collections.abc import Iterator, Sequence

from vkiln.runtime.spirv.binary import Decoration, Op, Storage
from vkiln.runtime.spirv.constants import scalar_name
from vkiln.runtime.spirv.datatypes import DataType
from vkiln.runtime.spirv.layout import alignment
from vkiln.runtime.spirv.reader import LOCAL_SIZE_ID, Reader

# By storage class, the feature for 8- or 16-bit values. clspv leaves out their capabilities.
_NARROW_ACCESS = {
    Storage.STORAGE_BUFFER: "storageBuffer{}BitAccess",
    Storage.PHYSICAL_STORAGE_BUFFER: "storageBuffer{}BitAccess",
    Storage.UNIFORM: "uniformAndStorageBuffer{}BitAccess",
    Storage.PUSH_CONSTANT: "storagePushConstant{}",
    Storage.WORKGROUP: "workgroupMemoryExplicitLayout{}BitAccess",
}
_PLACES = {Storage.WORKGROUP: "Shared", Storage.IMAGE: "Image"}
_FLOAT_ATOMICS = {5614: "AtomicMinMax", 5615: "AtomicMinMax", 6035: "AtomicAdd"}
_ATOMIC_STORE, _ROTATE, _READ_CLOCK = 228, 4431, 5056
_DEVICE_SCOPE = 1


def of_declarations(reader: Reader) -> Iterator[str]:
    binary = reader.binary
    for _, storage, pointee in binary.declarations(Op.TYPE_POINTER):
        if storage not in _NARROW_ACCESS:
            continue
        block, _ = reader.layout.elements(pointee)
        if (block, Decoration.BUFFER_BLOCK) in binary.decorations:
            storage = Storage.STORAGE_BUFFER
        elif (block, Decoration.BLOCK) not in binary.decorations:
            continue
        data = reader.layout.of(block)
        widths = {8 * part.size for part in data.walk() if not part.members}
        yield from (_NARROW_ACCESS[storage].format(bits) for bits in (8, 16) if bits in widths)
        if not all(map(_is_aligned, data.walk())):
            shared = storage == Storage.WORKGROUP
            yield "workgroupMemoryExplicitLayoutScalarBlockLayout" if shared else "scalarBlockLayout"
    for _, _, storage, *initialiser in binary.declarations(Op.VARIABLE):
        if storage == Storage.WORKGROUP and initialiser:
            yield "shaderZeroInitializeWorkgroupMemory"
    if any(mode[1] == LOCAL_SIZE_ID for mode in binary.declarations(Op.EXECUTION_MODE_ID)):
        yield "maintenance4"


def _is_aligned(data: DataType) -> bool:
    """Whether a type's own members lie as Vulkan allows without scalarBlockLayout."""
    if data.kind == "matrix" and data.item.kind == "matrix":
        return data.item.stride % alignment(data) == 0
    if data.length is not None:
        return data.stride % alignment(data.item) == 0
    return all(
        _straddles_nothing(offset, member.size)
        if member.kind == "vector"
        else offset % alignment(member) == 0
        for _, offset, member in data.members
    )


def _straddles_nothing(offset: int, size: int) -> bool:
    return offset % 16 == 0 or offset % 16 + size <= 16


def of_code(reader: Reader) -> Iterator[str]:
    """One capability covers an atomic in both buffers and shared memory, but each has its own feature."""
    for opcode, operands in reader.usage.optional:
        if opcode == _READ_CLOCK:
            yield (
                "shaderDeviceClock"
                if reader.constants[operands[2]] == _DEVICE_SCOPE
                else "shaderSubgroupClock"
            )
        elif opcode == _ROTATE:
            yield from ["shaderSubgroupRotateClustered" for _cluster_size in operands[5:]]
        else:
            yield from _of_atomic(reader, opcode, operands)


def _of_atomic(reader: Reader, opcode: int, operands: Sequence[int]) -> Iterator[str]:
    binary = reader.binary
    # A pointer that was loaded from memory is not followed. Its capability is still checked.
    if pointer_type := reader.usage.pointer_types.get(operands[0 if opcode == _ATOMIC_STORE else 2]):
        _, storage, pointee = binary.definition(pointer_type)[1]
        if binary.definition(pointee)[0] in (Op.TYPE_INT, Op.TYPE_FLOAT):
            place, kind = _PLACES.get(storage, "Buffer"), scalar_name(binary, pointee)
            if kind.startswith("f"):
                yield f"shader{place}Float{kind[1:]}{_FLOAT_ATOMICS.get(opcode, 'Atomics')}"
            elif kind.endswith("64"):
                yield f"shader{place}Int64Atomics"
