"""LLVM's types, laid out as in OpenCL C, and values of them."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

Kind = Literal["int", "float", "pointer", "vector", "array", "struct", "opaque"]


@dataclass(frozen=True, eq=False)
class Type:
    """Each type is made once, by the functions below, so types are compared by identity."""

    kind: Kind
    text: str
    width: int = 0  # of a scalar, in bits
    members: tuple["Type", ...] = ()  # a vector or array has one
    count: int = 0
    packed: bool = False

    def __str__(self) -> str:
        return self.text

    @property
    def scalar(self) -> "Type":
        return self.members[0] if self.kind == "vector" else self

    @property
    def is_aggregate(self) -> bool:
        return self.kind in ("array", "struct")

    @property
    def bits(self) -> int:
        """The width of a scalar or vector."""
        return self.scalar.width * (self.count or 1)

    @cached_property
    def alignment(self) -> int:
        if self.is_aggregate:
            return 1 if self.packed else max((member.alignment for member in self.members), default=1)
        return min(1 << (self.stored - 1).bit_length(), 8 if self.kind == "int" else 1024)

    @cached_property
    def stored(self) -> int:
        """The bytes that a store writes. A 3-vector leaves its padding alone."""
        if self.kind == "struct":
            return self.offsets[-1] + self.members[-1].size if self.members else 0
        return self.count * self.members[0].size if self.kind == "array" else (self.bits + 7) // 8

    @cached_property
    def size(self) -> int:
        """The distance between neighbours in an array."""
        return self.stored + -self.stored % self.alignment

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        if self.kind != "struct":
            return tuple(index * self.members[0].size for index in range(self.count))
        offsets, end = [], 0
        for member in self.members:
            offsets.append(end if self.packed else end + -end % member.alignment)
            end = offsets[-1] + member.size
        return tuple(offsets)

    @cached_property
    def is_native(self) -> bool:
        """Whether SPIR-V for Vulkan has this type."""
        if self.kind == "vector" and not 2 <= self.count <= 4:
            return False
        if self.kind == "int":
            return self.width in (1, 8, 16, 32, 64)
        return self.kind != "pointer" and not self.packed and all(each.is_native for each in self.members)

    def member(self, index: int) -> "Type":
        return self.members[index if self.kind == "struct" else 0]

    def with_scalar(self, scalar: "Type") -> "Type":
        return vector(scalar, self.count) if self.kind == "vector" else scalar


@cache
def integer(width: int) -> Type:
    return Type("int", f"i{width}", width)


@cache
def pointer(space: int, width: int) -> Type:
    return Type("pointer", f"ptr addrspace({space})" if space else "ptr", width)


@cache
def vector(lane: Type, count: int) -> Type:
    return Type("vector", f"<{count} x {lane}>", members=(lane,), count=count)


@cache
def array(element: Type, count: int) -> Type:
    return Type("array", f"[{count} x {element}]", members=(element,), count=count)


@cache
def struct(members: tuple[Type, ...], packed: bool = False, name: str = "") -> Type:
    text = f"{{ {', '.join(map(str, members))} }}"
    return Type("struct", name or (f"<{text}>" if packed else text), 0, members, len(members), packed)


@cache
def opaque(text: str) -> Type:
    return Type("opaque", text)


BOOL, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
FLOATS = {name: Type("float", name, width) for name, width in (("half", 16), ("float", 32), ("double", 64))}
VOID = opaque("void")


class Value(NamedTuple):
    type: Type
    text: str  # a name or a constant

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def is_constant(self) -> bool:
        return self.text[0] not in "%@"

    @property
    def number(self) -> int | None:
        """The value of an integer constant, as signed."""
        return int(self.text) if re.fullmatch(r"-?\d+", self.text) else None


def constant(type: Type, number: int) -> Value:
    """An integer, or a vector with it in every lane."""
    half = 1 << type.scalar.width - 1
    text = str((number + half) % (2 * half) - half)
    return Value(type, f"splat ({type.scalar} {text})" if type.kind == "vector" else text)
