"""Gives each variable one element type, through which every access to it can go.

OpenCL C may read the same bytes as any type, but a SPIR-V variable has only one. The type chosen is the one
that needs the fewest loads and stores. Bytes always work.
"""

import re
import struct
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from vkiln.build_tools.languages.opencl.ir import types
from vkiln.build_tools.languages.opencl.ir.module import Function, Module
from vkiln.build_tools.languages.opencl.ir.split import Path, leaves
from vkiln.build_tools.languages.opencl.ir.syntax import CLOSING, NAME, UnsupportedError
from vkiln.build_tools.languages.opencl.ir.types import BOOL, FLOATS, I8, I16, I32, I64, Type, Value

PRIVATE, GLOBAL, CONSTANT, LOCAL = range(4)  # address spaces; the others hold clspv's own variables
PRINTF_BUFFER = "@__clspv_printf_buffer"
GLOBAL_PARTS = re.compile(r"(.*? (?:global|constant) )(.*?)((?:, (?:align|section|!dbg|!\w+) .*)?\n)")
HOLDS_ADDRESS = re.compile(r'^[^"]*\bptr\b[^"]*@')
SCALARS = {"char": I8, "short": I16, "int": I32, "long": I64, "void": I8, "bool": I8, **FLOATS}
UNIFORM_ELEMENT = types.vector(I32, 4)  # an array in a uniform buffer has a stride of 16 bytes or more
MAX_LEAVES = 4096  # in a struct that is kept as an element type


class Access(NamedTuple):
    """Reads or writes `size` bytes, at `start` plus some multiple of `step`."""

    start: int
    step: int
    size: int
    type: Type | None  # None for a copy
    writes: bool
    is_atomic: bool = False


class Piece(NamedTuple):
    """A scalar or vector in an array of elements. The path's first index picks the element."""

    path: Path
    offset: int
    type: Type


@dataclass(eq=False)
class Variable:
    address: Value
    declared: Type | None  # the whole variable's type, or what a parameter points to, if that is known
    space: int
    is_parameter: bool = False
    is_uniform: bool = False
    accesses: Counter[Access] = field(default_factory=Counter)
    structs: list[Type] = field(default_factory=list)  # that it is indexed as
    element: Type = I8

    @property
    def is_buffer(self) -> bool:
        return self.is_parameter and self.space != LOCAL

    @property
    def is_fixed(self) -> bool:
        """Whether it is one of clspv's, such as the push constants, and so must keep its type."""
        return self.space > LOCAL

    @property
    def type(self) -> Type:
        """The type that its address is indexed as."""
        if self.is_buffer or self.declared is None:
            return self.element
        if self.is_fixed or self.address.text == PRINTF_BUFFER:
            return self.declared
        count = -(-self.declared.size // self.element.size)
        # The caller sizes a local parameter in elements of the declared type, so they must keep their size.
        if self.is_parameter and count == 1:
            return self.element
        # clspv writes a constant array of one element as a scalar.
        return types.array(self.element, max(count, 2 if self.space == CONSTANT else 1))

    def choose_element(self) -> None:
        if self.is_fixed and self.declared:
            self.element = self.declared
        elif self.address.text == PRINTF_BUFFER:
            self.element = I32
        elif costs := {each: cost for each in self._candidates() if (cost := self._cost(each)) is not None}:
            self.element = min(costs, key=costs.__getitem__)
        else:  # bytes can be picked out of words, and stored with atomics
            self.element = UNIFORM_ELEMENT if self.is_uniform else I32

    def _candidates(self) -> list[Type]:
        """In order of preference."""
        declared = self.declared
        while declared and declared.kind == "array":
            declared = declared.members[0]
        used = [each for each in (declared, *self.structs, *(a.type for a in self.accesses)) if each]
        used = [each for each in dict.fromkeys(used) if 0 < each.size <= MAX_LEAVES]
        inner = [leaf for each in used for _, _, leaf in leaves(each)]
        quads = [types.vector(leaf.scalar, 4) for leaf in inner if leaf.count > 4]
        found = dict.fromkeys([*used, *quads, *(leaf.scalar for leaf in inner), I32, I16, I8])
        return [each for each in found if each.is_native and self._can_hold(each)]

    def _can_hold(self, element: Type) -> bool:
        if any(leaf.scalar is BOOL for _, _, leaf in leaves(element)) or _has_empty_member(element):
            return False
        if self.is_parameter and self.space == LOCAL:
            return self.declared is not None and self.declared.size % element.size == 0
        if self.space == CONSTANT and not self.is_parameter:
            return not element.is_aggregate
        return element.size % 16 == 0 or not self.is_uniform

    def _cost(self, element: Type) -> int | None:
        """How many loads and stores this element type takes, or None if it cannot serve."""
        # A buffer may end in the middle of an element that is larger than the declared one.
        may_be_cut = self.is_buffer and element.kind != "struct"
        may_be_cut &= not self.declared or self.declared.size % element.size != 0
        total = 0
        for access, times in self.accesses.items():
            start = access.start % element.size
            found = pieces(element, start, access.size)
            if access.step % element.size or not is_covered(found, start, access.size, exactly=access.writes):
                return None
            if may_be_cut and (start or access.size % element.size not in (0, element.stored)):
                return None
            if access.is_atomic and [piece.type for piece in found] != [access.type]:
                return None
            total += times * sum(2 if access.type in (None, piece.type) else 3 for piece in found)
        return total


@cache
def pieces(element: Type, start: int, size: int) -> list[Piece]:
    """The vectors within these bytes of an array of elements, and the scalars that touch the rest."""
    end = start + size

    def within(type: Type, path: Path, at: int) -> list[Piece]:
        if at >= end or at + type.stored <= start:
            return []
        is_inside = start <= at and at + type.stored <= end
        if not type.members or (type.kind == "vector" and type.is_native and is_inside):
            return [Piece(path, at, type)]
        return [
            piece
            for index, offset in enumerate(type.offsets)
            for piece in within(type.member(index), (*path, index), at + offset)
        ]

    indices = range(start // element.size, -(-end // element.size))
    return [piece for index in indices for piece in within(element, (index,), index * element.size)]


def is_covered(found: list[Piece], start: int, size: int, exactly: bool) -> bool:
    """Whether the pieces hold every one of these bytes and, if `exactly`, no others."""
    held = sum(min(each.offset + each.type.stored, start + size) - max(each.offset, start) for each in found)
    return held == size and (not exactly or sum(each.type.stored for each in found) == size)


def localize_pointer_tables(module: Module) -> None:
    """Fill each constant that holds pointers at run time, as a private variable of the function using it."""
    tables = {
        name: parts[2]
        for name, line in module.globals.items()
        if (parts := GLOBAL_PARTS.fullmatch(line))
        and parts[1].endswith("constant ")
        and HOLDS_ADDRESS.search(line)
    }
    for function in module.functions if tables else ():
        copies: dict[str, str] = {}
        while name := next(
            (n for n in re.findall(f"@{NAME}", str(function)) if n in tables.keys() - copies), None
        ):
            copies[name], type = module.new_name(), module.reader(tables[name]).type()
            function.entry[:0] = [
                f"{copies[name]} = alloca {type}",
                f"store {tables[name]}, ptr {name}, align 4",
            ]
        for lines in function.blocks.values():
            lines[:] = [re.sub(f"@{NAME}", lambda m: copies.get(m[0], m[0]), line) for line in lines]  # noqa: B023
    for name in tables:
        del module.globals[name]


def of_module(module: Module) -> dict[str, Variable]:
    found = {}
    for name, line in module.globals.items():
        if not name.startswith("@llvm.") and (parts := GLOBAL_PARTS.fullmatch(line)):
            space = _space(parts[1])
            address = Value(module.reader(f"ptr addrspace({space})").type(), name)
            found[name] = Variable(address, module.reader(parts[2]).type(), space)
    return found


def of_function(function: Function, constants_are_uniform: bool) -> dict[str, Variable]:
    module = function.module
    allocas = function.find(lambda line: " = alloca " in line)
    found = {it.name: Variable(it.result, it.pointee, PRIVATE) for it in allocas}
    # clspv has gathered the parameters that are values. The others keep their order.
    names = re.findall(r'!"([^"]*)\*"', module.metadata(function.header, "!kernel_arg_base_type"))
    pointers = [each for each in function.parameters if each.type.kind == "pointer"]
    for index, address in enumerate(pointers):
        declared = _named_type(module, names[index]) if len(names) == len(pointers) else None
        space = _space(address.type.text)
        is_uniform = constants_are_uniform and space == CONSTANT
        found[address.text] = Variable(address, declared, space, True, is_uniform)
    return found


def redeclare(module: Module, variable: Variable) -> None:
    """Declare a variable of the module with its new type, and the same bytes."""
    name = variable.address.text
    if variable.type is variable.declared or not (parts := GLOBAL_PARTS.fullmatch(module.globals[name])):
        return
    reader = module.reader(parts[2])
    value = reader.operand()
    if value.text not in ("undef", "poison", "zeroinitializer"):
        value = _from_bytes(variable.type, _to_bytes(module, value).ljust(variable.type.size, b"\0"))
    module.globals[name] = f"{parts[1]}{variable.type} {value.text}{parts[3]}"


def _space(text: str) -> int:
    match = re.search(r"addrspace\((\d+)\)", text)
    return int(match[1]) if match else PRIVATE


def _has_empty_member(type: Type) -> bool:
    return type.size == 0 or any(map(_has_empty_member, type.members))


def _named_type(module: Module, name: str) -> Type | None:
    """The type that a kernel's metadata spells, such as "uint __attribute__((ext_vector_type(4)))"."""
    if match := re.fullmatch(r"([^\[]*?) ?\[(\d+)\](.*)", name):
        element = _named_type(module, match[1] + match[3])
        return element and types.array(element, int(match[2]))
    match = re.fullmatch(r"(?:_Atomic\(|unsigned )?u?([a-z]+)\)?(?:.*ext_vector_type\((\d+).*|(\d+))?", name)
    if match and (scalar := SCALARS.get(match[1])):
        return types.vector(scalar, int(count)) if (count := match[2] or match[3]) else scalar
    name = name.split()[-1]
    return module.find_type(f"%struct.{name}") or module.find_type(f"%union.{name}")


def _to_bytes(module: Module, value: Value) -> bytes:
    type, text = value
    if text in ("zeroinitializer", "undef", "poison", "null"):
        return bytes(type.size)
    if type.members:
        data = bytearray(type.size)
        for offset, member in zip(type.offsets, module.members(value), strict=True):
            data[offset : offset + member.type.size] = _to_bytes(module, member)
        return bytes(data)
    if type.kind == "pointer":
        raise UnsupportedError("a program-scope variable cannot hold a pointer in Vulkan. Store an index")
    if type.kind == "int" or text.startswith("0xH"):
        number = int(text[3:], 16) if type.kind == "float" else int(text == "true") or value.number or 0
        return (number % (1 << type.width)).to_bytes(type.size, "little")
    # LLVM writes a float as the double of the same value.
    double = (
        bytes.fromhex(text[2:].zfill(16))[::-1] if text.startswith("0x") else struct.pack("<d", float(text))
    )
    bits = int.from_bytes(double, "little")
    if type.width == 32 and bits >> 52 & 0x7FF == 0x7FF:
        return struct.pack("<I", bits >> 63 << 31 | 0xFF << 23 | bits >> 29 & 0x7FFFFF)
    return double if type.width == 64 else struct.pack("<f", *struct.unpack("<d", double))


def _from_bytes(type: Type, data: bytes) -> Value:
    if type.members:
        members = [
            _from_bytes(type.member(n), data[at : at + type.member(n).size])
            for n, at in enumerate(type.offsets)
        ]
        opening = {"vector": "<", "array": "[", "struct": "{"}[type.kind]
        return Value(type, f"{opening}{', '.join(map(str, members))}{CLOSING[opening]}")
    bits = types.constant(types.integer(type.width), int.from_bytes(data, "little"))
    return bits if type.kind == "int" else Value(type, f"bitcast ({bits} to {type})")
