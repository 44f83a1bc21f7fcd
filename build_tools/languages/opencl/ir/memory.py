"""Rewrites each access to memory as loads and stores of its variable's own element type.

Afterwards every pointer is one `getelementptr` on a variable, and is used at once. clspv never has to guess a
type, and never sees a pointer that is cast, compared or chosen at run time.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import gcd

from vkiln.build_tools.languages.opencl.ir import checks, variables
from vkiln.build_tools.languages.opencl.ir.builder import Builder, aligned
from vkiln.build_tools.languages.opencl.ir.module import Function, Module
from vkiln.build_tools.languages.opencl.ir.pointers import USES_POINTER, Pointer, Pointers
from vkiln.build_tools.languages.opencl.ir.syntax import Instruction, UnsupportedError, zero
from vkiln.build_tools.languages.opencl.ir.types import I8, I32, VOID, Type, Value, constant, integer
from vkiln.build_tools.languages.opencl.ir.variables import Access, Piece, Variable, is_covered, pieces

MAX_UNROLLED_COPY = 256  # bytes
WORKGROUP_SIZE = "@__spirv_WorkgroupSize"  # clspv can only load it whole
ATOMIC_CALL = re.compile(r"spirv\.op\.(?:22[7-9]|23\d|24[0-2])\.|atom")

Parts = list[tuple[int, Value]]  # values, each with the bit that it starts at


def retype(module: Module, constants_are_uniform: bool) -> None:
    shared = variables.of_module(module)
    rewriters = []
    for function in module.functions:
        _roll_large_copies(function)
        own = variables.of_function(function, constants_are_uniform)
        rewriters.append(_Memory(function, shared | own))
        for variable in own.values():
            variable.choose_element()
    for variable in shared.values():
        if variable.accesses:
            variable.choose_element()
            variables.redeclare(module, variable)
    for rewriter in rewriters:
        rewriter.rewrite(USES_POINTER, rewriter.replace)


def _roll_large_copies(function: Function) -> None:
    """Turn each large memcpy and memset into a loop of small ones."""
    builder = Builder(function)

    def replace(it: Instruction) -> None:
        size = it.operands[2]
        if size.number is not None and (size.number <= MAX_UNROLLED_COPY or "memmove" in it.callee):
            builder.keep(it.line)
            return
        if "memmove" in it.callee:
            raise UnsupportedError("a memmove needs a constant size in Vulkan")
        alignment = min(
            n for n, each in zip(it.alignments, it.operands, strict=True) if each.type.kind == "pointer"
        )
        step = gcd(16, size.number or 1, alignment)
        with builder.loop(builder.resize(size, I32), step) as counter:
            arguments = [
                aligned(builder.advance(each, counter), step) if each.type.kind == "pointer" else str(each)
                for each in it.operands[:2]
            ]
            builder.effect(VOID, f"call void {it.callee}({', '.join(arguments)}, i32 {step})")

    builder.rewrite(lambda line: "@llvm.mem" in line, replace)


def _in_memory(type: Type) -> Type:
    if type.kind == "pointer":
        return I32
    if type.kind == "vector" and type.scalar.width % 8:
        raise UnsupportedError(f"{type} cannot be kept in memory in Vulkan")
    return integer(8 * type.stored) if type.kind == "int" else type


class _Memory(Pointers):
    def __init__(self, function: Function, variables: Mapping[str, Variable]) -> None:
        super().__init__(function, variables)
        for it in self.instructions:
            for pointer, access in self._accesses(it):
                for variable in pointer.variables:
                    variable.accesses[access] += 1
            if it.op == "getelementptr" and it.pointee.kind == "struct" and it.operands[0].text in variables:
                variables[it.operands[0].text].structs.append(it.pointee)

    def _accesses(self, it: Instruction) -> Iterator[tuple[Pointer, Access]]:
        """What an instruction does to memory: first what it writes, then what it reads."""
        type: Type | None
        if it.callee.startswith("@llvm.mem"):
            type, size, is_atomic = None, it.operands[2].number or 0, False
        elif it.op in ("load", "store"):
            type = _in_memory(it.type if it.op == "load" else it.operands[0].type)
            size, is_atomic = type.stored, "atomic" in it.words
        elif it.op in ("atomicrmw", "cmpxchg") or ATOMIC_CALL.search(it.callee):
            type = it.operands[-1].type if it.type is VOID or it.op == "cmpxchg" else it.type
            size, is_atomic = type.stored, True
        else:
            return
        places = [index for index, each in enumerate(it.operands) if each.type.kind == "pointer"]
        for index in places[-1:] if it.op == "store" else places:
            pointer, alignment = self.pointer(it.operands[index]), size if is_atomic else it.alignments[index]
            start, step = pointer.start, pointer.step
            if step % alignment:  # the access promises more than the arithmetic shows
                start, step = 0, alignment
            writes = it.op != "load" and (index == 0 or type is not None)
            yield pointer, Access(start % step if step else start, step, size, type, writes, is_atomic)

    def replace(self, it: Instruction) -> None:
        match it.op, list(self._accesses(it)):
            case "alloca", _:
                (variable,) = self.pointer(it.result).variables
                self.effect(it.type, f"alloca {variable.type}", it.name)
            case _, [(pointer, access)] if access.is_atomic:
                for result in self._each(
                    pointer, lambda each: self._atomic(it, each, pointer, access), it.type
                ):
                    self.define(it.name, result)
            case "load", [(pointer, access)]:
                self._load(it.result, pointer, access)
            case "store", [(pointer, access)]:
                value = (
                    self.encode(it.operands[0]) if it.operands[0].type.kind == "pointer" else it.operands[0]
                )
                self._write(pointer, access, [(0, self.resize(value, _in_memory(value.type)))])
            case "call", [(pointer, access)]:  # memset
                self._write(pointer, access, [(8 * at, it.operands[1]) for at in range(access.size)])
            case "call", [(target, write), (source, read)]:
                self._each(source, lambda each: self._write(target, write, self._read(each, source, read)))
            case "call", _:
                raise checks.no_body(it.callee[1:], it.line)
            case _:
                super().replace(it)

    def _each(
        self, pointer: Pointer, act: Callable[[Variable], Sequence[Value]], type: Type = VOID
    ) -> Sequence[Value]:
        """Act on whichever variable the pointer points into. A null pointer reads zero and writes nothing."""
        if not pointer.variables:
            return [] if type is VOID else [zero(type)]
        first, *others = pointer.variables
        if not others:
            return act(first)
        rest = pointer._replace(variables=tuple(others))
        is_first = self.compare("eq", pointer.tag, self.tag(first))
        return self.choose(is_first, lambda: act(first), lambda: self._each(rest, act))

    def _load(self, result: Value, pointer: Pointer, access: Access) -> None:
        type = _in_memory(result.type)
        (value,) = self._each(
            pointer, lambda each: [self.regroup(self._read(each, pointer, access), type)], type
        )
        if result.type.kind == "pointer":
            self.decode(result, value)
        else:
            self.define(result.text, self.resize(value, result.type))

    def _read(self, variable: Variable, pointer: Pointer, access: Access) -> Parts:
        if access.step % variable.element.size:
            return self._read_within_element(variable, pointer, access)
        start = access.start % variable.element.size
        first = self.offset(pointer, variable.element.size, start)
        found = pieces(variable.element, start, access.size)
        parts = [(8 * (each.offset - start), self._load_piece(variable, first, each)) for each in found]
        if not is_covered(found, start, access.size, exactly=False):  # padding, in a variable of a fixed type
            held = {bit // 8 for at, part in parts for bit in range(at, at + part.type.bits, 8)}
            parts += [(8 * byte, zero(I8)) for byte in range(access.size) if byte not in held]
        return parts

    def _read_within_element(self, variable: Variable, pointer: Pointer, access: Access) -> Parts:
        """Where in an element the bytes lie is known only at run time. So read each place, and select."""
        size, unit = (
            variable.element.size,
            gcd(access.start, access.step, access.size, 4, variable.element.size),
        )
        parts = []
        for at in range(0, access.size, unit):
            offset = self.op("add", self.offset(pointer), at)
            place, value = self.op("urem", offset, size), zero(integer(8 * unit))
            index = self.op("udiv", offset, size)
            for start in range((access.start + at) % (step := gcd(access.step, size)), size, step):
                found = pieces(variable.element, start, unit)
                if held := [(8 * each.offset, self._load_piece(variable, index, each)) for each in found]:
                    there = self.regroup(held, value.type, 8 * start)
                    value = self.select(self.compare("eq", place, start), there, value)
            parts.append((8 * at, value))
        return parts

    def _load_piece(self, variable: Variable, first: Value, piece: Piece) -> Value:
        if variable.address.text == WORKGROUP_SIZE:
            whole = self.pure(variable.element, f"load {variable.element}, {variable.address}")
            return self.lane(whole, piece.path[1]) if piece.path[1:] else whole
        return self.effect(piece.type, f"load {piece.type}, {self._address(variable, first, piece)}")

    def _write(self, pointer: Pointer, access: Access, parts: Parts) -> Sequence[Value]:
        def write(variable: Variable) -> Sequence[Value]:
            start = access.start % variable.element.size
            found = pieces(variable.element, start, access.size)
            if access.step % variable.element.size or not is_covered(found, start, access.size, exactly=True):
                return self._write_bytes(variable, pointer, access, parts)
            first = self.offset(pointer, variable.element.size, start)
            is_zero = all(part == zero(part.type) for _, part in parts)
            for piece in found:
                value = (
                    zero(piece.type)
                    if is_zero
                    else self.regroup(parts, piece.type, 8 * (piece.offset - start))
                )
                self.effect(VOID, f"store {value}, {self._address(variable, first, piece)}")
            return []

        return self._each(pointer, write)

    def _write_bytes(
        self, variable: Variable, pointer: Pointer, access: Access, parts: Parts
    ) -> Sequence[Value]:
        """Change bytes of an array of words. Atomics leave the others to the work-items that own them."""
        for at in range(access.size):
            offset = self.op("add", self.offset(pointer), at)
            shift = self.op("shl", self.op("and", offset, 3), 3)
            word = self._address(variable, self.op("lshr", offset, 2), Piece((0,), 0, I32))
            byte = self.op("shl", self.resize(self.regroup(parts, I8, 8 * at), I32), shift)
            others = self.op("xor", self.op("shl", constant(I32, 0xFF), shift), -1)
            self.effect(I32, f"atomicrmw and {word}, {others} monotonic")
            self.effect(I32, f"atomicrmw or {word}, {byte} monotonic")
        return []

    def _atomic(
        self, it: Instruction, variable: Variable, pointer: Pointer, access: Access
    ) -> Sequence[Value]:
        start = access.start % variable.element.size
        piece, *_ = pieces(variable.element, start, access.size)
        if piece.type is not access.type:
            raise UnsupportedError(
                f"this atomic needs an array of {access.type}, but it is also used otherwise"
            )
        address = self._address(variable, self.offset(pointer, variable.element.size, start), piece)
        text = re.sub(r", !.*", "", it.line.removeprefix(f"{it.name} = "))
        text = re.sub(r"ptr addrspace\(\d+\)(?: \w+(?:\(\w+\))?)* [%@][^ ,)]+", str(address), text, count=1)
        result = self.effect(it.type, text)
        return [] if it.type is VOID else [result]

    def _address(self, variable: Variable, first: Value, piece: Piece) -> Value:
        number, *inner = piece.path
        index = (
            self.op("add", first, number) if first.number is None else constant(I32, first.number + number)
        )
        origin = constant(I32, 0)
        if variable.is_fixed:
            if index.number:
                raise UnsupportedError(f"this reads past the end of {variable.address.text[1:]}")
            if not inner:
                return variable.address
            outer = [origin]
        elif variable.address.text == variables.PRINTF_BUFFER:
            outer = [origin, origin, index]
        elif not variable.is_parameter:
            outer = [origin, index]
        elif variable.declared is None and variable.space == variables.LOCAL:
            raise UnsupportedError(
                f"{variable.address.text[1:]} is never used as its own type. Declare it as it is used"
            )
        elif variable.type is variable.element:
            outer = [index]
        else:
            outer = [self.op(op, index, variable.type.count) for op in ("udiv", "urem")]
        indices = ", ".join(map(str, [*outer, *(constant(I32, each) for each in inner)]))
        return self.pure(
            variable.address.type, f"getelementptr {variable.type}, {variable.address}, {indices}"
        )
