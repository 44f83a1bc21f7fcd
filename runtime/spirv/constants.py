"""Evaluates constants as the driver will, so that sizes which depend on them can be checked first."""

import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vkiln.runtime.spirv.binary import Binary, Decoration, Op
from vkiln.runtime.spirv.interface import Constant

_TRUE, _SPEC_TRUE, _SPEC_OP = 41, 48, 52
_LITERALS, _COMPOSITES = (43, 50), (44, 51)
_SHUFFLE, _EXTRACT, _INSERT = 79, 81, 82
_FLOAT_CODES = {"f16": "e", "f32": "f", "f64": "d"}


def _divide(a: int, b: int) -> int:
    """Divide, rounding toward zero. Division by zero gives 0, as it may be in the unused arm of a select."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def _modulo(a: int, b: int) -> int:
    return a % b if b else 0


# By opcode. Values are kept as unsigned bits; the second table's operands are read as signed first.
_UNSIGNED: dict[int, Callable[..., int]] = {
    113: int,
    126: operator.neg,
    128: operator.add,
    130: operator.sub,
    132: operator.mul,
    134: _divide,
    137: _modulo,
    164: operator.eq,
    165: operator.ne,
    166: operator.or_,
    167: operator.and_,
    168: operator.not_,
    169: lambda condition, a, b: a if condition else b,
    170: operator.eq,
    171: operator.ne,
    172: operator.gt,
    174: operator.ge,
    176: operator.lt,
    178: operator.le,
    194: operator.rshift,
    196: lambda a, b: a << (b & 63),
    197: operator.or_,
    198: operator.xor,
    199: operator.and_,
    200: operator.invert,
}
_SIGNED: dict[int, Callable[..., int]] = {
    114: int,
    135: _divide,
    138: lambda a, b: a - b * _divide(a, b),
    139: _modulo,
    173: operator.gt,
    175: operator.ge,
    177: operator.lt,
    179: operator.le,
    195: lambda a, b: a >> (b & 63),
}


def scalar_name(binary: Binary, type_id: int) -> str:
    """Return the short name of a scalar type, such as "f32"."""
    opcode, operands = binary.definition(type_id)
    if opcode == Op.TYPE_INT:
        return f"{'s' if operands[2] else 'u'}{operands[1]}"
    if opcode == Op.TYPE_FLOAT:
        has_encoding = len(operands) > 2
        return "bf16" if has_encoding and operands[1] == 16 else f"f{operands[1]}"
    return {Op.TYPE_BOOL: "bool", Op.TYPE_POINTER: "pointer"}[opcode]


def _signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


class Constants:
    """The values of a module's constants, after specialisation with `overrides` (bits by constant id)."""

    def __init__(self, binary: Binary, overrides: Mapping[int, int]) -> None:
        self._binary = binary
        self._overrides = overrides
        self._values: dict[int, Any] = {}

    def __getitem__(self, result: int) -> Any:
        """Return a scalar's bits, or a list of a composite's parts."""
        if result not in self._values:
            value = self._evaluate(result)
            self._values[result] = self._wrap(value, self._bits(result))
        return self._values[result]

    def integer(self, result: int) -> int | None:
        """Return an integer with its sign, or None if only the driver knows it, as a matrix's length."""
        try:
            value: int = self[result]
        except (LookupError, TypeError):
            return None
        is_signed = scalar_name(self._binary, self._binary.definition(result)[1][0]).startswith("s")
        return _signed(value, self._bits(result)) if is_signed else value

    def spec_id(self, result: int) -> int | None:
        return self._binary.decorations.get((result, Decoration.SPEC_ID))

    def declared(self) -> list[Constant]:
        """List the specialisation constants. Their defaults are the module's own."""
        defaults = Constants(self._binary, {})
        results = [result for result, kind in self._binary.decorations if kind == Decoration.SPEC_ID]
        return sorted(map(defaults._describe, results), key=lambda constant: constant.id)

    def _describe(self, result: int) -> Constant:
        kind = scalar_name(self._binary, self._binary.definition(result)[1][0])
        value = self[result]
        if kind in _FLOAT_CODES:
            (value,) = struct.unpack_from(_FLOAT_CODES[kind], struct.pack("Q", value))
        elif kind.startswith("s"):
            value = _signed(value, self._bits(result))
        spec_id = self._binary.decorations[result, Decoration.SPEC_ID]
        name, *aliases = dict.fromkeys(self._binary.names(result) or [""])
        return Constant(name, spec_id, kind, value, tuple(aliases))

    def _bits(self, result: int) -> int:
        opcode, operands = self._binary.definition(self._binary.definition(result)[1][0])
        if opcode == Op.TYPE_VECTOR:
            opcode, operands = self._binary.definition(operands[1])
        return operands[1] if opcode in (Op.TYPE_INT, Op.TYPE_FLOAT) else 64

    @classmethod
    def _wrap(cls, value: Any, bits: int) -> Any:
        return [cls._wrap(part, bits) for part in value] if isinstance(value, list) else value % (1 << bits)

    def _evaluate(self, result: int) -> Any:
        opcode, (_, _, *operands) = self._binary.definition(result)
        spec_id = self.spec_id(result)
        if spec_id is not None and spec_id in self._overrides:
            return self._overrides[spec_id]
        if opcode in _LITERALS:
            return sum(word << 32 * index for index, word in enumerate(operands))
        if opcode in _COMPOSITES:
            return [self[part] for part in operands]
        if opcode == _SPEC_OP:
            return self._operate(operands[0], operands[1:])
        return int(opcode in (_TRUE, _SPEC_TRUE))

    def _operate(self, opcode: int, operands: Sequence[int]) -> Any:
        if opcode == _EXTRACT:
            value = self[operands[0]]
            for index in operands[1:]:
                value = value[index]
            return value
        if opcode == _INSERT:
            part, vector, position = operands
            return [self[part] if index == position else old for index, old in enumerate(self[vector])]
        if opcode == _SHUFFLE:
            both = self[operands[0]] + self[operands[1]]
            return [both[index] for index in operands[2:]]

        def apply(*values: int) -> int:
            if opcode in _UNSIGNED:
                return _UNSIGNED[opcode](*values)
            return _SIGNED[opcode](*map(_signed, values, map(self._bits, operands)))

        values = [self[operand] for operand in operands]
        return list(map(apply, *values)) if isinstance(values[0], list) else apply(*values)
