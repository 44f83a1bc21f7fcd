"""Finds a module's cooperative matrices and their products, with the shapes that the constants give them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from vkiln.runtime.spirv.binary import Binary, Op
from vkiln.runtime.spirv.constants import Constants, scalar_name

SUBGROUP, WORKGROUP = 3, 2  # scopes, as SPIR-V and Vulkan both number them
A, B, ACCUMULATOR = 0, 1, 2  # uses
_MULTIPLY_ADD, _MULTIPLY_ADD_NV = 4459, 5361
_SATURATING = 16  # the four bits below it say which of the four matrices are signed


class Matrix(NamedTuple):
    type: str
    scope: int
    rows: int
    columns: int
    use: int | None = None  # VK_NV_cooperative_matrix has none


class Product(NamedTuple):
    matrices: tuple[Matrix, ...]  # A, B, the accumulator and the result
    saturating: bool


def matrices_of(spirv: bytes, overrides: Mapping[int, int]) -> tuple[list[Matrix], list[Product]]:
    """Return every matrix type and multiply-add. `overrides` has the constants' bits, by id."""
    binary, multiplications = _multiplications(spirv)
    constants, products = Constants(binary, overrides), []
    types = {
        result: Matrix(scalar_name(binary, component), *(constants[operand] for operand in rest))
        for result, component, *rest in _types(binary)
    }
    for type_ids, flags in multiplications:
        matrices = tuple(_with_sign(types[type_id], flags >> bit & 1) for bit, type_id in enumerate(type_ids))
        products.append(Product(matrices, bool(flags & _SATURATING)))
    return list(types.values()), products


def _types(binary: Binary) -> list[list[int]]:
    return [
        list(found)
        for op in (Op.TYPE_COOPERATIVE_MATRIX, Op.TYPE_MATRIX_NV)
        for found in binary.declarations(op)
    ]


def _with_sign(matrix: Matrix, signed: int) -> Matrix:
    """The multiply-add says whether integers are signed, whatever their type says."""
    if matrix.use is None or matrix.type[0] not in "su":
        return matrix
    return matrix._replace(type="us"[signed] + matrix.type[1:])


@lru_cache(maxsize=16)  # one module is often specialised in many ways
def _multiplications(spirv: bytes) -> tuple[Binary, list[tuple[tuple[int, ...], int]]]:
    """Return the four type ids and the flags of each distinct multiply-add."""
    binary, type_of, found = Binary(spirv), {}, []
    matrix_types = {declaration[0] for declaration in _types(binary)}
    for opcode, operands in binary.code():
        if len(operands) > 1 and operands[0] in matrix_types:
            type_of[operands[1]] = operands[0]
            if opcode in (_MULTIPLY_ADD, _MULTIPLY_ADD_NV):
                found.append(operands)
    distinct = {
        (
            tuple(type_of.get(value) or binary.definition(value)[1][0] for value in (a, b, c, result)),
            sum(flags),
        )
        for _, result, a, b, c, *flags in found
    }
    return binary, sorted(distinct)
