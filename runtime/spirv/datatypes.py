"""Types as they lie in memory, whether they come from SPIR-V, from OpenCL C or from NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple


class Member(NamedTuple):
    name: str
    offset: int
    type: "DataType"


@dataclass(frozen=True)
class DataType:
    """A scalar, by its short name, or a "struct", "union", "array", "vector" or "matrix".

    The last three are sequences. They have one member, their first item, which repeats `length` times,
    `stride` bytes apart. An unsized array has the length 0.
    """

    kind: str
    size: int  # the bytes that it spans, leaving out an unsized array
    members: tuple[Member, ...] = ()
    length: int | None = None
    stride: int = 0
    points_to: str = ""  # as in Field

    @property
    def item(self) -> "DataType":
        return self.members[0].type

    @property
    def data_size(self) -> int:
        """Its bytes without any padding."""
        if self.length is not None:
            return self.length * self.item.data_size
        return sum(member.type.data_size for member in self.members) if self.kind == "struct" else self.size

    def walk(self) -> Iterator["DataType"]:
        """Yield this type and the types inside it."""
        seen, pending = {id(self)}, [self]
        while pending:
            yield (current := pending.pop())
            fresh = {
                id(member.type): member.type for member in current.members if id(member.type) not in seen
            }
            seen.update(fresh)
            pending += fresh.values()

    def scalars(self) -> set[str]:
        """Return the names of the scalar types that it is made of."""
        return {part.kind for part in self.walk() if not part.members}

    def parts(self) -> Iterator[Member]:
        """Yield a struct's members, or every item of a sequence."""
        if self.length is None:
            return iter(self.members)
        return (Member("", index * self.stride, self.item) for index in range(self.length))

    def unwrapped(self) -> "DataType":
        """Look inside a struct that only holds an array or a struct, as many blocks do."""
        is_wrapper = self.kind == "struct" and len(self.members) == 1 and self.members[0].offset == 0
        return self.item.unwrapped() if is_wrapper and self.item.members else self

    def levels(self) -> Iterator["DataType"]:
        """Yield the nested arrays and matrices that make up the whole of it, outermost first."""
        if (level := self.unwrapped()).kind in ("array", "matrix"):
            yield level
            yield from level.item.levels()

    def without_signs(self) -> "DataType":
        """Turn "u32" into "i32", an integer of unknown sign, throughout."""
        members = tuple(member._replace(type=member.type.without_signs()) for member in self.members)
        is_integer = self.kind[0] in "su" and self.kind[1:].isdigit()
        return replace(self, kind=f"i{self.kind[1:]}" if is_integer else self.kind, members=members)

    def to_lists(self) -> list[Any]:
        members = [[name, offset, member.to_lists()] for name, offset, member in self.members]
        return [self.kind, self.size, members, self.length, self.stride]

    @classmethod
    def from_lists(cls, lists: list[Any]) -> "DataType":
        kind, size, members, length, stride = lists
        parts = tuple(Member(str(name), int(offset), cls.from_lists(part)) for name, offset, part in members)
        return cls(str(kind), int(size), parts, length and int(length), int(stride))


def sequence(kind: str, item: DataType, length: int, stride: int) -> DataType:
    size = stride * (length - 1) + item.size if length else 0
    return DataType(kind, size, (Member("", 0, item),), length, stride)
