"""Works out which variable each pointer points into, and where, so that pointers can become integers.

SPIR-V has no pointer arithmetic. A pointer is therefore kept as a sum of scaled indices, and one that is
chosen at run time becomes two integers: a tag that names the variable, and an offset.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from math import gcd
from typing import NamedTuple

from vkiln.build_tools.languages.opencl.ir.builder import Builder
from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import NAME, Instruction, UnsupportedError
from vkiln.build_tools.languages.opencl.ir.types import BOOL, I32, Value, constant
from vkiln.build_tools.languages.opencl.ir.variables import Variable

USES_POINTER = re.compile(r"[ (]ptr\b|= alloca ").search
SCALED = re.compile(rf"= (shl|mul)(?: n[su]w)+ i32 (%{NAME}), ([1-9]\d*)")
ALIASES = ("freeze", "bitcast", "addrspacecast")
ADDRESS_SPACING = 1 << 24  # between the addresses that variables appear to have, when cast to integers
NULL_TAG = 0


class Pointer(NamedTuple):
    """The offset in bytes is `start` plus each index times its stride."""

    variables: tuple[Variable, ...] = ()
    tag: Value = constant(I32, NULL_TAG)
    start: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    @property
    def step(self) -> int:
        """The offset differs from `start` by a multiple of this."""
        return gcd(*(stride for _, stride in self.terms))


class Pointers(Builder):
    """Follows the pointers of one function. Its `replace` rewrites all that does not touch memory."""

    def __init__(self, function: Function, variables: Mapping[str, Variable]) -> None:
        super().__init__(function)
        self.instructions = function.find(USES_POINTER)
        self._variables = variables
        self._tags = {variable: tag for tag, variable in enumerate(variables.values(), 1)}
        self._makers = {it.name: it for it in self.instructions if it.type.kind == "pointer"}
        self._lines = {line.partition(" = ")[0]: line for line in function.lines()}
        self._stored = [it.operands[0] for it in self.instructions if it.op == "store"]
        self._chosen = {name: Pointer() for name, it in self._makers.items() if self._is_chosen(it)}
        self._names = {name: (self.module.new_name(), self.module.new_name()) for name in self._chosen}
        self._known: dict[str, Pointer] = {}
        while self._update_chosen():
            pass
        self._check_stored_pointers()

    def pointer(self, value: Value) -> Pointer:
        if variable := self._variables.get(value.text):
            return Pointer((variable,), self.tag(variable))
        if value.is_constant:
            return Pointer()
        if value.text in self._chosen:
            return self._chosen[value.text]
        if value.text not in self._known:
            if (it := self._makers.get(value.text)) is None or it.op not in ("getelementptr", *ALIASES):
                raise UnsupportedError(
                    "Vulkan cannot follow this pointer to a variable", it.line if it else ""
                )
            self._known[value.text] = self._indexed(self.pointer(it.operands[0]), it)
        return self._known[value.text]

    def tag(self, variable: Variable) -> Value:
        return constant(I32, self._tags[variable])

    def offset(self, pointer: Pointer, unit: int = 1, origin: int = 0) -> Value:
        """Emit (offset - origin) / unit, which must be whole."""
        start = pointer.start - origin
        whole = [(index, stride // unit) for index, stride in pointer.terms if stride % unit == 0]
        if not (rest := [term for term in pointer.terms if term[1] % unit]):
            return self._sum(whole, start // unit)
        if unit & unit - 1:
            return self.op("udiv", self._sum(pointer.terms, start), unit)
        shift = unit.bit_length() - 1
        total = self._sum([*whole, (self.op("ashr", self._sum(rest, start), shift), 1)], 0)
        # In a buffer, a count of bytes that looks negative may be one of over 2 GiB.
        is_large = any(variable.is_buffer for variable in pointer.variables)
        return self.op("and", total, (1 << 32 - shift) - 1) if is_large else total

    def _sum(self, terms: Iterable[tuple[Value, int]], start: int) -> Value:
        products = [self.op("mul", self.resize(index, I32, signed=True), factor) for index, factor in terms]
        if not products:
            return constant(I32, start)
        return self.op("add", reduce(lambda a, b: self.op("add", a, b), products), start)

    def replace(self, it: Instruction) -> None:
        if it.op == "icmp":
            self.define(it.name, self._compare(it.words[-1], *map(self.pointer, it.operands)))
        elif it.op == "ptrtoint":
            pointer = self.pointer(it.operands[0])
            address = self.op("add", self.op("mul", pointer.tag, ADDRESS_SPACING), self.offset(pointer))
            self.define(it.name, self.resize(address, it.type))
        elif it.op == "inttoptr":
            pointer, address = self.pointer(it.result), self.resize(it.operands[0], I32)
            offset = self.op("sub", address, self._tags[pointer.variables[0]] * ADDRESS_SPACING)
            self._define_chosen(it.name, self.tag(pointer.variables[0]), offset)
        elif it.op in ("phi", "select"):
            self._choose_pointer(it)
        elif it.op not in ("getelementptr", *ALIASES):
            raise UnsupportedError(f"`{it.op}` of a pointer cannot be compiled for Vulkan")

    def encode(self, value: Value) -> Value:
        """A pointer in memory is one word: its offset, scaled to leave the low bits free for its variable."""
        variables, unit, slots = self._encoding(value)
        pointer, slot = self.pointer(value), constant(I32, 0)
        for number, variable in enumerate(variables, 1):
            if variable in pointer.variables:
                slot = self.select(
                    self.compare("eq", pointer.tag, self.tag(variable)), constant(I32, number), slot
                )
        return self.op("or", self.op("mul", self.offset(pointer, unit), slots), slot)

    def decode(self, loaded: Value, word: Value) -> None:
        variables, _, slots = self._encoding(loaded)
        slot, tag = self.op("and", word, slots - 1), constant(I32, NULL_TAG)
        for number, variable in enumerate(variables, 1):
            tag = self.select(self.compare("eq", slot, number), self.tag(variable), tag)
        shift = "lshr" if any(each.is_buffer for each in variables) else "ashr"  # a buffer may pass 2 GiB
        self._define_chosen(loaded.text, tag, self.op(shift, word, slots.bit_length() - 1))

    def _is_chosen(self, it: Instruction) -> bool:
        return it.op in ("phi", "select", "load", "inttoptr")

    def _indexed(self, base: Pointer, it: Instruction) -> Pointer:
        start, terms, type = base.start, list(base.terms), it.pointee
        for level, index in enumerate(it.operands[1:]):
            if level and type.kind == "struct":
                start += type.offsets[index.number or 0]
                type = type.member(index.number or 0)
                continue
            type = type.member(0) if level else type
            if index.is_constant:
                start += (index.number or 0) * type.size
            elif type.size:
                terms.append(self._term(index, type.size))
        return base._replace(start=start, terms=tuple(terms))

    def _term(self, index: Value, stride: int) -> tuple[Value, int]:
        """The optimiser counts some offsets in bytes. Move such a factor back into the stride."""
        if stride == 1 and (match := SCALED.search(self._lines.get(index.text, ""))):
            return Value(I32, match[2]), 1 << int(match[3]) if match[1] == "shl" else int(match[3])
        return index, stride

    def _update_chosen(self) -> bool:
        """One round of finding what the pointers chosen at run time may be. Return whether any grew."""
        before = dict(self._chosen)
        self._known.clear()
        for name, it in self._makers.items():
            if (old := before.get(name)) is None:
                self.pointer(it.result)  # in order, so that a long chain does not recurse
                continue
            if it.op == "load":
                variables, step, _ = self._encoding(it.result)
                sources = [Pointer(variables, terms=((it.result, step),))]
            elif it.op == "inttoptr":
                casts = self._casts_behind(it.operands[0])
                sources = [Pointer(self._targets(casts), terms=((it.result, 1),))]
            else:
                sources = [self.pointer(operand) for operand in it.operands[it.op == "select" :]]
            if sources := [each for each in (old, *sources) if each.variables]:
                start = sources[0].start
                step = gcd(*(n for each in sources for n in (each.step, each.start - start)))
                tag, index = (Value(I32, text) for text in self._names[name])
                terms = ((index, step),) if step else ()
                self._chosen[name] = Pointer(
                    self._union(sources), tag, start % step if step else start, terms
                )
        return before != self._chosen

    def _union(self, pointers: Iterable[Pointer]) -> tuple[Variable, ...]:
        return tuple(
            sorted({each for pointer in pointers for each in pointer.variables}, key=self._tags.__getitem__)
        )

    def _targets(self, values: Iterable[Value]) -> tuple[Variable, ...]:
        return self._union(map(self.pointer, values))

    def _encoding(self, value: Value) -> tuple[tuple[Variable, ...], int, int]:
        """What a pointer in memory may point into, the unit of its offset, and the room for its tag."""
        pointers = [self.pointer(each) for each in self._stored if each.type is value.type]
        variables = self._union(pointers)
        unit = gcd(16, *(number for each in pointers for number in (each.start, each.step)))
        return variables, unit, 1 << len(variables).bit_length()

    def _casts_behind(self, value: Value) -> list[Value]:
        """The pointers that an integer was computed from."""
        found, seen, pending = [], set(), [value]
        while pending:
            if (name := pending.pop().text) in seen or name not in self._lines:
                continue
            seen.add(name)
            if (it := self.module.parse(self._lines[name])).op == "ptrtoint":
                found.append(it.operands[0])
            elif it.op not in ("load", "call", "icmp", "atomicrmw", "cmpxchg"):
                pending += it.operands
        return found

    def _check_stored_pointers(self) -> None:
        loads = [it for it in self._makers.values() if it.op == "load"]
        for it in self._makers.values():
            if it.op == "inttoptr" and len(self.pointer(it.result).variables) != 1:
                reason = (
                    "this integer is cast to a pointer, and Vulkan cannot tell which array it points into"
                )
                raise UnsupportedError(reason, it.line)
        for it in loads:
            variables, unit, slots = self._encoding(it.result)
            disguised = any(
                len(self._casts_behind(each)) == 1 for each in self._stored if each.type.kind == "int"
            )
            if disguised or not variables or any(each.is_buffer for each in self._targets(it.operands)):
                raise UnsupportedError(
                    "Vulkan cannot tell which array this stored pointer points into", it.line
                )
            if slots > unit and any(each.is_buffer for each in variables):
                reason = f"this array of pointers leads into {len(variables)} buffers, which is too many"
                raise UnsupportedError(f"{reason} to tell apart. Choose between them with `?:`", it.line)

    def _define_chosen(self, name: str, tag: Value, index: Value) -> None:
        for text, value in zip(self._names[name], (tag, index), strict=True):
            self.define(text, value)

    def _choose_pointer(self, it: Instruction) -> None:
        chosen = self.pointer(it.result)

        def index(operand: Value) -> Value:
            pointer = self.pointer(operand)
            is_used = pointer.variables and chosen.step
            return self.offset(pointer, chosen.step, chosen.start) if is_used else constant(I32, 0)

        parts: tuple[Callable[[Value], Value], ...] = (lambda operand: self.pointer(operand).tag, index)
        for name, part in zip(self._names[it.name], parts, strict=True):
            if it.op == "phi":
                self.phi(I32, self.incoming(it, part), it.labels, name)
            else:
                self.define(name, self.select(it.operands[0], *map(part, it.operands[1:])))

    def _compare(self, predicate: str, left: Pointer, right: Pointer) -> Value:
        # Counting elements, with a sign, is right just before an array and in large buffers.
        unit = gcd(left.step, right.step, left.start - right.start) or 1
        offsets = [self.offset(each, unit, left.start % unit) for each in (left, right)]
        if predicate not in ("eq", "ne"):
            return self.compare(f"s{predicate[1:]}", *offsets)
        is_null = self.compare("eq", left.tag, NULL_TAG)
        same_place = self.op("or", is_null, self.compare("eq", *offsets))
        equal = self.op("and", self.compare("eq", left.tag, right.tag), same_place)
        return equal if predicate == "eq" else self.op("xor", equal, constant(BOOL, 1))
