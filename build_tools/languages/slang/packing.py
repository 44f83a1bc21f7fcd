"""The layout that `dxc -spirv` gives buffers, which host code written for HLSL on Vulkan expects.

It is std430, or std140 in a constant buffer, except that a vector is aligned only to its scalars unless it
would cross a 16-byte boundary. Slang has no such mode, but often one of its own comes out the same.
"""

from vkiln.runtime.spirv.binary import Binary, Decoration, Storage
from vkiln.runtime.spirv.datatypes import DataType
from vkiln.runtime.spirv.layout import alignment, round_up
from vkiln.runtime.spirv.reader import BUFFERS, Reader


def unlike_dxc(spirv: bytes) -> dict[str, DataType]:
    """The blocks that dxc would lay out otherwise, by name."""
    reader, found = Reader(Binary(spirv), {}), {}
    for variable in reader.variables():
        if variable.storage in (*BUFFERS, Storage.PUSH_CONSTANT):
            block, _ = reader.layout.elements(variable.type)
            constant = (
                variable.storage == Storage.UNIFORM and (block, Decoration.BLOCK) in reader.binary.decorations
            )
            data = reader.layout.of(block)
            if not all(_fits(part, least=16 if constant else 1) for part in data.walk()):
                found[reader.binary.name(variable.id)] = data
    return found


def _fits(data: DataType, least: int) -> bool:
    """Whether a type's members are where dxc puts them. `least` is the least alignment of an aggregate."""
    if data.kind == "array":
        return data.stride == round_up(data.item.size, max(alignment(data), least))
    if data.kind == "matrix" and data.item.members:  # the greater stride is the one between its vectors
        return max(data.stride, data.item.stride) % max(alignment(data), least) == 0
    end = 0
    for _, offset, member in data.members if data.kind == "struct" else ():
        if member.kind == "vector":
            start = round_up(end, member.item.size)
            start = start if start % 16 + member.size <= 16 else round_up(start, 16)
            end = start + member.size
        else:
            step = max(alignment(member), least if member.members else 1)
            start = round_up(end, step)
            end = start + round_up(member.size, step)
        if offset != start:
            return False
    return True
