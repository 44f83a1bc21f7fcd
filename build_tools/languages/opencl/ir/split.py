"""Splits structs and arrays into their members, and vectors that SPIR-V lacks into their lanes."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from vkiln.build_tools.languages.opencl.ir import types
from vkiln.build_tools.languages.opencl.ir.builder import Builder, aligned, can_bitcast
from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import BINARY, CASTS, Instruction, UnsupportedError, zero
from vkiln.build_tools.languages.opencl.ir.types import BOOL, I8, I32, VOID, Type, Value, constant

MAY_HOLD_AGGREGATE = re.compile(
    r"(?:insert|extract)value |(?:load|store|phi|freeze|select[^,]*,)(?: [a-z]+)* (?:[%\[{]|<\{)"
)
MAY_HOLD_LONG_VECTOR = re.compile(r"<(?![234] x (?:i(?:1|8|16|32|64)|half|float|double)>)\d|bitcast .*<")
MANGLED = re.compile(r"@_Z(\d+)(.*)")
ANY_AND_ALL = {"154": "or", "155": "and"}  # by SPIR-V opcode

Path = tuple[int, ...]


def split_aggregates(function: Function) -> None:
    splitter = _Aggregates(function)
    splitter.rewrite(MAY_HOLD_AGGREGATE.search, splitter.replace)


def split_vectors(function: Function, widths: Sequence[int]) -> None:
    """Vectors of integers of these `widths` are split too, so that their lanes can be widened."""
    splitter = _Vectors(function, widths)
    wanted = "|".join([MAY_HOLD_LONG_VECTOR.pattern, *(f" x i{width}>" for width in widths)])
    splitter.rewrite(re.compile(wanted).search, splitter.replace)


@cache
def leaves(type: Type) -> list[tuple[Path, int, Type]]:
    """The indices, offset and type of each scalar and vector in a type."""
    if not type.is_aggregate:
        return [((), 0, type)]
    return [
        ((index, *path), start + offset, leaf)
        for index, start in enumerate(type.offsets)
        for path, offset, leaf in leaves(type.member(index))
    ]


class _Splitter(Builder):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._parts: dict[tuple[str, int], Value] = {}

    def part(self, whole: str, index: int, type: Type) -> Value:
        """A part that is used before its definition has been seen, as by a phi, gets a name for now."""
        if (whole, index) not in self._parts:
            self._parts[whole, index] = Value(type, self.module.new_name())
        return self._parts[whole, index]

    def split_phi(self, it: Instruction, parts: Sequence[Type], part: Callable[[Value, int], Value]) -> None:
        for index, type in enumerate(parts):
            values = self.incoming(it, lambda operand: part(operand, index))  # noqa: B023 - called at once
            self.phi(type, values, it.labels, self.part(it.name, index, type).text)

    def define_parts(self, name: str, parts: Sequence[Value]) -> None:
        for index, part in enumerate(parts):
            if (promised := self._parts.setdefault((name, index), part)) != part:
                self.define(promised.text, part)


class _Aggregates(_Splitter):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        made_whole = function.find(re.compile(r"= (?:cmpxchg|(?:tail )?call [^@]*[%{])").search)
        self._whole = {value.text for value in function.parameters} | {it.name for it in made_whole}

    def leaf(self, value: Value, index: int) -> Value:
        path, _, type = leaves(value.type)[index]
        if value.text in self._whole and path:
            return self.pure(type, f"extractvalue {value}, {', '.join(map(str, path))}")
        if path and not value.is_constant:
            return self.part(value.text, index, type)
        for step in path:
            value = self.module.members(value)[step]
        return value

    def leaves_of(self, value: Value) -> list[Value]:
        return [self.leaf(value, index) for index in range(len(leaves(value.type)))]

    def address(self, pointer: Value, offset: int, alignment: int) -> str:
        moved = self.advance(pointer, constant(I32, offset))
        return f"{moved}, align {min(alignment, offset & -offset or alignment)}"

    def replace(self, it: Instruction) -> None:
        first = it.operands[0]
        if not (it.type.is_aggregate or first.type.is_aggregate):
            return self.keep(it.line)
        inner = leaves(it.type if it.type.is_aggregate and it.op != "extractvalue" else first.type)
        chosen = [n for n, (path, _, _) in enumerate(inner) if list(path[: len(it.indices)]) == it.indices]
        match it.op:
            case "phi":
                return self.split_phi(it, [type for _, _, type in inner], self.leaf)
            case "store":
                return self._store(first, it.operands[1], it.alignments[0])
            case "load":
                places = [(type, self.address(first, at, it.alignments[0])) for _, at, type in inner]
                parts = [self.effect(type, f"load {type}, {place}") for type, place in places]
            case "extractvalue":
                parts = [self.leaf(first, index) for index in chosen]
            case "insertvalue":
                parts = self.leaves_of(first)
                for index, part in zip(chosen, self.leaves_of(it.operands[1]), strict=True):
                    parts[index] = part
            case "select":
                pairs = zip(*map(self.leaves_of, it.operands[1:]), strict=True)
                parts = [self.select(first, *pair) for pair in pairs]
            case _:
                parts = self.leaves_of(first)
        return self.define_parts(it.name, parts) if it.type.is_aggregate else self.define(it.name, parts[0])

    def _store(self, value: Value, pointer: Value, alignment: int) -> None:
        if value == zero(value.type):
            arguments = f"{aligned(pointer, alignment)}, {zero(I8)}, i32 {value.type.stored}"
            self.effect(VOID, f"call void @llvm.memset({arguments})")
        else:
            for (_, offset, _), part in zip(leaves(value.type), self.leaves_of(value), strict=True):
                self.effect(VOID, f"store {part}, {self.address(pointer, offset, alignment)}")


class _Vectors(_Splitter):
    def __init__(self, function: Function, widths: Sequence[int]) -> None:
        super().__init__(function)
        self._narrow = [types.integer(width) for width in widths]
        self._whole = {value.text for value in function.parameters}
        self._pairs = {it.name for it in function.find(re.compile(r"= (?:tail )?call [^@]*[%{]").search)}

    def _stays(self, type: Type) -> bool:
        return type.is_native and not (type.kind == "vector" and type.scalar in self._narrow)

    def lane(self, vector: Value, index: int) -> Value:
        if vector.type.kind != "vector":
            return vector
        if self._stays(vector.type) or vector.is_constant or vector.text in self._whole:
            return super().lane(vector, index)
        return self.part(vector.text, index, vector.type.scalar)

    def lanes(self, vector: Value) -> list[Value]:
        if vector.is_constant and vector.type.kind == "vector":
            return self.module.members(vector)
        return [self.lane(vector, index) for index in range(vector.type.count or 1)]

    def replace(self, it: Instruction) -> None:
        involved = [it.type, *(operand.type for operand in it.operands)]
        if it.op == "bitcast" and not (can_bitcast(*involved) and all(map(self._stays, involved))):
            width, source = it.type.scalar.width, self.lanes(it.operands[0])
            parts = [(index * lane.type.width, lane) for index, lane in enumerate(source)]
            lanes = [self.regroup(parts, it.type.scalar, bit) for bit in range(0, it.type.bits, width)]
        elif it.op == "getelementptr" or all(map(self._stays, involved)):
            return self.keep(it.line)
        elif it.op == "phi":
            return self.split_phi(it, [it.type.scalar] * it.type.count, self.lane)
        elif it.op == "extractvalue" and it.operands[0].text not in self._pairs:
            if it.type.is_native:
                return self.keep(it.line)
            member = self.pure(it.type, it.line.partition(" = ")[2].partition(", !")[0])
            lanes = [Builder.lane(self, member, index) for index in range(it.type.count)]
        else:
            lanes = self._compute(it)
        if it.type.kind == "vector" and self._stays(it.type):
            return self.define(it.name, self.gather(it.type, lanes))
        return self.define_parts(it.name, lanes) if it.type.count else self.define(it.name, lanes[0])

    def _compute(self, it: Instruction) -> list[Value]:
        first, scalar = it.operands[0], it.type.scalar
        if it.op == "extractelement":
            if (index := it.operands[1].number) is not None:
                return [self.lane(first, index % first.type.count)]
            return [self.pick(self.lanes(first), it.operands[1])]
        if it.op == "insertelement":
            _, new, place = it.operands
            if place.number is not None:
                return [new if n == place.number else lane for n, lane in enumerate(self.lanes(first))]
            return [
                self.select(self.compare("eq", place, n), new, old) for n, old in enumerate(self.lanes(first))
            ]
        if it.op == "shufflevector":
            picks = [divmod(each.number or 0, first.type.count) for each in self.lanes(it.operands[2])]
            return [self.lane(it.operands[side], index) for side, index in picks]
        if it.op == "extractvalue":  # of a call that gives two vectors, and so became one call for each lane
            pair = types.struct(tuple(member.scalar for member in first.type.members))
            calls = [self.part(first.text, index, pair) for index in range(it.type.count)]
            return [self.pure(scalar, f"extractvalue {call}, {it.indices[0]}") for call in calls]
        count = max(operand.type.count for operand in it.operands)
        columns = [self.lanes(each) if each.type.count else [each] * count for each in it.operands]
        rows = list(zip(*columns, strict=True))
        if it.op == "call":
            return self._call(it, rows)
        start = " ".join([it.op, *it.words])
        if it.op in BINARY:
            return [self.pure(scalar, f"{start} {left}, {right.text}") for left, right in rows]
        if it.op in CASTS:
            return [self.pure(scalar, f"{start} {lane} to {scalar}") for (lane,) in rows]
        if it.op in ("select", "fneg", "freeze"):
            return [self.pure(scalar, f"{start} {', '.join(map(str, row))}") for row in rows]
        raise UnsupportedError(f"`{it.op}` on {first.type} cannot be compiled for Vulkan")

    def _call(self, it: Instruction, rows: list[tuple[Value, ...]]) -> list[Value]:
        opcode = re.search(r"spirv\.op\.(\d+)", it.callee)
        if opcode and opcode[1] in ANY_AND_ALL:
            total = constant(BOOL, ANY_AND_ALL[opcode[1]] == "and")
            for row in rows:
                total = self.op(ANY_AND_ALL[opcode[1]], total, row[-1])
            return [total]
        if not it.type.count:
            raise UnsupportedError(f"this built-in function cannot take {it.operands[-1].type} in Vulkan")
        type = it.type.scalar
        if it.type.is_aggregate:
            type = types.struct(tuple(member.scalar for member in it.type.members))
        callee = _scalar_function(it.callee) + (f".{rows[0][-1].type}.lane" if opcode else "")
        return [self.call(type, callee, row, like=it.callee) for row in rows]


def _scalar_function(callee: str) -> str:
    """The name of the overload that takes scalars."""
    if not (mangled := MANGLED.fullmatch(callee)):
        return re.sub(r"\.v\d+(?=[if]\d)", ".", callee)
    length = int(mangled[1])
    seen: list[str] = []

    def scalar(match: re.Match[str]) -> str:
        if match[1]:
            seen.append(match[1])
            return match[1]
        return seen[int(match[2]) + 1 if match[2] else 0]  # a back-reference to an earlier vector

    return f"@_Z{length}{mangled[2][:length]}" + re.sub(r"Dv\d+_(Dh|\w)|S(\d?)_", scalar, mangled[2][length:])
