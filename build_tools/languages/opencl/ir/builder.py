"""Replaces instructions with new ones."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import NAME, Instruction, UnsupportedError, zero
from vkiln.build_tools.languages.opencl.ir.types import BOOL, I32, VOID, Type, Value, constant, integer

PHI_LABEL = re.compile(rf", (%{NAME}) \]")


class Builder:
    def __init__(self, function: Function) -> None:
        self.function, self.module = function, function.module
        self._blocks: dict[str, list[str]] = {}
        self._label = self._location = ""
        self._computed: dict[str, Value] = {}  # in the current block
        self._at_end: dict[str, list[str]] = {}

    def rewrite(self, wanted: Callable[[str], object], replace: Callable[[Instruction], None]) -> None:
        """Call `replace` on each wanted line. What it emits takes the place of that line."""
        last_labels = {}
        self._blocks, self._at_end = {}, {}
        for label, lines in self.function.blocks.items():
            self._start(label)
            for line in lines:
                if not wanted(line):
                    self.keep(line)
                    continue
                self._location = "".join(re.findall(r", !dbg !\d+", line))
                try:
                    replace(self.module.parse(line))
                except UnsupportedError as error:
                    error.place = error.place or line
                    raise
            last_labels[label] = self._label
        for label, lines in self._at_end.items():
            self._blocks[last_labels[label]][-1:-1] = lines
        if len(self._blocks) > len(last_labels):  # a block that was split now ends under another label
            for lines in map(self._blocks.__getitem__, last_labels):
                lines[:] = [relabel(line, last_labels) for line in lines]
        self.function.blocks = self._blocks

    def keep(self, line: str) -> None:
        self._blocks[self._label].append(line)

    def effect(self, type: Type, text: str, name: str = "") -> Value:
        """Emit an instruction, even if the block already has the same one."""
        name = "" if type is VOID else name or self.module.new_name()
        self.keep(f"{name} = {text}{self._location}" if name else f"{text}{self._location}")
        return Value(type, name)

    def pure(self, type: Type, text: str) -> Value:
        if text not in self._computed:
            self._computed[text] = self.effect(type, text)
        return self._computed[text]

    def define(self, name: str, value: Value) -> None:
        """Give a value another name. clspv removes every `freeze`."""
        self.effect(value.type, f"freeze {value}", name)

    def op(self, op: str, left: Value, right: Value | int) -> Value:
        if isinstance(right, int):
            if right == {"mul": 1, "udiv": 1, "and": -1, "urem": None, "sdiv": 1}.get(op, 0):
                return left
            right = constant(left.type, right)
        return self.pure(left.type, f"{op} {left}, {right.text}")

    def compare(self, predicate: str, left: Value, right: Value | int) -> Value:
        right = constant(left.type, right) if isinstance(right, int) else right
        return self.pure(left.type.with_scalar(BOOL), f"icmp {predicate} {left}, {right.text}")

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.pure(yes.type, f"select {condition}, {yes}, {no}")

    def pick(self, choices: Sequence[Value], index: Value) -> Value:
        found, *others = choices
        for number, choice in enumerate(others, 1):
            found = self.select(self.compare("eq", index, number), choice, found)
        return found

    def cast(self, op: str, value: Value, type: Type) -> Value:
        if value.type is type:
            return value
        return zero(type) if value == zero(value.type) else self.pure(type, f"{op} {value} to {type}")

    def resize(self, value: Value, type: Type, signed: bool = False) -> Value:
        if value.number is not None:
            return constant(type, value.number if signed else value.number % (1 << value.type.width))
        grow = "sext" if signed else "zext"
        return self.cast(grow if type.scalar.width > value.type.scalar.width else "trunc", value, type)

    def as_integer(self, value: Value) -> Value:
        return self.cast("bitcast", value, value.type.with_scalar(integer(value.type.scalar.width)))

    def lane(self, vector: Value, index: int) -> Value:
        if vector.is_constant:
            return self.module.members(vector)[index]
        return self.pure(vector.type.scalar, f"extractelement {vector}, i32 {index}")

    def advance(self, pointer: Value, offset: Value) -> Value:
        return self.pure(pointer.type, f"getelementptr i8, {pointer}, {offset}")

    def gather(self, type: Type, members: Sequence[Value]) -> Value:
        """Make a vector, array or struct."""
        whole = Value(type, "poison")
        for index, member in enumerate(members):
            op, place = (
                ("insertvalue", index) if type.is_aggregate else ("insertelement", constant(I32, index))
            )
            whole = self.pure(type, f"{op} {whole}, {member}, {place}")
        return whole

    def call(self, type: Type, callee: str, arguments: Sequence[Value], like: str = "") -> Value:
        """Call a function, declaring it if need be with the attributes of the function `like`."""
        original = self.module.declarations.get(like, "")
        convention = "spir_func " if " spir_func " in original else ""
        parameters = ", ".join(argument.type.text for argument in arguments)
        attributes = "".join(re.findall(r" #\d+", original))
        declaration = f"declare {convention}{type} {callee}({parameters}){attributes}\n"
        self.module.declarations.setdefault(callee, declaration)
        return self.effect(type, f"call {convention}{type} {callee}({', '.join(map(str, arguments))})")

    def phi(self, type: Type, values: Sequence[Value], labels: Sequence[str], name: str = "") -> Value:
        pairs = ", ".join(f"[ {value.text}, {label} ]" for value, label in zip(values, labels, strict=True))
        return self.effect(type, f"phi {type} {pairs}", name)

    def incoming(self, phi: Instruction, compute: Callable[[Value], Value]) -> list[Value]:
        """Compute something of each of a phi's operands, at the end of the block that it comes from."""
        values: dict[str, Value] = {}
        saved = self._blocks, self._label, self._computed
        for operand, label in zip(phi.operands, phi.labels, strict=True):
            if label not in values:
                self._blocks = {label: self._at_end.setdefault(label, [])}
                self._label, self._computed = label, {}
                values[label] = compute(operand)
        self._blocks, self._label, self._computed = saved
        return [values[label] for label in phi.labels]

    def choose(self, condition: Value, *arms: Callable[[], Sequence[Value]]) -> list[Value]:
        """Emit an if and an else, and return the values of whichever ran."""
        yes, no, after = (self.module.new_name() for _ in range(3))
        self.effect(VOID, f"br {condition}, label {yes}, label {no}")
        results, ends = [], []
        for label, arm in zip((yes, no), arms, strict=True):
            self._start(label)
            results.append(arm())
            ends.append(self._label)
            self.effect(VOID, f"br label {after}")
        self._start(after)
        return [self.phi(pair[0].type, pair, ends) for pair in zip(*results, strict=True)]

    @contextmanager
    def loop(self, end: Value, step: int) -> Iterator[Value]:
        """Emit a loop from 0 to `end` around a body with no branches, and give its counter."""
        before, following = self._label, self.module.new_name()
        head, body, after = (self.module.new_name() for _ in range(3))
        self.effect(VOID, f"br label {head}")
        self._start(head)
        counter = self.phi(I32, [constant(I32, 0), Value(I32, following)], [before, body])
        self.effect(VOID, f"br {self.compare('ult', counter, end)}, label {body}, label {after}")
        self._start(body)
        yield counter
        self.effect(I32, f"add {counter}, {step}", following)
        self.effect(VOID, f"br label {head}")
        self._start(after)

    def regroup(self, parts: Sequence[tuple[int, Value]], type: Type, start: int = 0) -> Value:
        """Read a scalar or vector from bit `start` of other values, each given with the bit it starts at."""
        end = start + type.bits
        parts = [(at, part) for at, part in parts if at < end and start < at + part.type.bits]
        at, first = parts[0]
        if (at, first.type.bits) == (start, type.bits) and can_bitcast(first.type, type):
            return self.cast("bitcast", first, type)
        if type.kind == "vector":
            lanes = [self.regroup(parts, type.scalar, bit) for bit in range(start, end, type.scalar.width)]
            return self.gather(type, lanes)
        if any(part.type.kind == "vector" for _, part in parts):
            scalars = [
                (bit, self.lane(part, index) if part.type.kind == "vector" else part)
                for at, part in parts
                for index, bit in enumerate(range(at, at + part.type.bits, part.type.scalar.width))
                if bit < end and start < bit + part.type.scalar.width
            ]
            return self.regroup(scalars, type, start)
        whole = None
        for at, part in parts:
            low = self.resize(self.op("lshr", self.as_integer(part), max(start - at, 0)), integer(type.width))
            placed = self.op("shl", low, max(at - start, 0))
            whole = self.op("or", whole, placed) if whole else placed
        assert whole
        return self.cast("bitcast", whole, type)

    def _start(self, label: str) -> None:
        self._blocks[label], self._label, self._computed = [], label, {}


def aligned(pointer: Value, alignment: int) -> str:
    """A pointer as the argument of a call."""
    return f"{pointer.type} align {alignment} {pointer.text}"


def can_bitcast(source: Type, target: Type) -> bool:
    return source is target or all(each.is_native and each.scalar is not BOOL for each in (source, target))


def relabel(line: str, labels: dict[str, str]) -> str:
    """If the line is a phi, change the blocks that its operands come from."""
    if " = phi " not in line:
        return line
    return PHI_LABEL.sub(lambda match: f", {labels.get(match[1], match[1])} ]", line)
