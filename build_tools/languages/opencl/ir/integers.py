"""Computes integers of odd widths, and arithmetic on booleans, in 32 or 64 bits.

An integer of an odd width keeps its name. It is held zero-extended, so the bits above its width are clear.
"""

import re

from vkiln.build_tools.languages.opencl.ir.builder import Builder
from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import BINARY, Instruction, UnsupportedError
from vkiln.build_tools.languages.opencl.ir.types import BOOL, I32, I64, VOID, Type, Value, constant

NEEDS_WIDTH = re.compile(r"\b(?:load|store|alloca|getelementptr|call|atomicrmw|cmpxchg|extractvalue) ")
KEEPS_WIDTH = re.compile(rf"{NEEDS_WIDTH.pattern}|\bbitcast |<\d")
BOOLEAN_ARITHMETIC = re.compile(
    r"(?:= (?:icmp|add|sub|mul|shl|[la]shr|[su]div|[su]rem|[su]itofp)|^switch| to)"
    r"(?: [a-z]+)* (?:<\d x )?i1\b"
)
SIGNED = {"sdiv", "srem", "ashr", "sext", "sitofp", "slt", "sle", "sgt", "sge"}


def needless_widths(function: Function, needs: re.Pattern[str] = NEEDS_WIDTH) -> list[int]:
    """The optimiser narrows some arithmetic to 8 or 16 bits. That alone should not need a device feature."""
    kept = "\n".join([function.header, *filter(needs.search, function.lines())])
    return [width for width in (8, 16) if not re.search(rf"[ (]i{width}\b", kept)]


def widen(function: Function) -> None:
    needless = needless_widths(function, KEEPS_WIDTH)
    widths = [width for width in (8, 16, 32, 64) if width not in needless]
    odd_width = re.compile(rf" i(?!(?:1|{'|'.join(map(str, widths))})\b)\d+\b")
    widener = _Widener(function, widths)
    widener.rewrite(lambda line: odd_width.search(line) or BOOLEAN_ARITHMETIC.search(line), widener.replace)


class _Widener(Builder):
    def __init__(self, function: Function, widths: list[int]) -> None:
        super().__init__(function)
        self._widths = widths

    def _holder(self, type: Type) -> Type:
        width = type.scalar.width
        if type.scalar.kind != "int" or width in self._widths:
            return type
        if width > 64:
            raise UnsupportedError(f"this needs an integer of {width} bits, and Vulkan's end at 64")
        return type.with_scalar(I32 if width < 32 else I64)

    def replace(self, it: Instruction) -> None:
        holder = self._holder(it.type)
        if it.op == "phi":
            self.phi(holder, [self._held(each) for each in it.operands], it.labels, it.name)
        elif it.op == "switch":
            value, *cases = map(self._held, it.operands)
            arms = " ".join(f"{case}, label {to}" for case, to in zip(cases, it.labels[1:], strict=True))
            self.effect(VOID, f"switch {value}, label {it.labels[0]} [ {arms} ]")
        elif it.op == "select":
            self.define(it.name, self.select(it.operands[0], *map(self._held, it.operands[1:])))
        elif it.op == "icmp":
            operands = [self._held(each, it.words[-1] in SIGNED) for each in it.operands]
            self.define(it.name, self.compare(it.words[-1], *operands))
        elif it.op in ("extractelement", "insertelement"):  # only the index is odd
            operands = [*it.operands[:-1], self._held(it.operands[-1])]
            self.effect(it.type, f"{it.op} {', '.join(map(str, operands))}", it.name)
        else:
            self.define(it.name, self._narrowed(self._compute(it, holder), it.type))

    def _compute(self, it: Instruction, holder: Type) -> Value:
        first = self._held(it.operands[0], it.op in SIGNED)
        if it.op in BINARY:
            return self.op(it.op, first, self._held(it.operands[1], it.op in ("sdiv", "srem")))
        if it.op in ("trunc", "zext", "sext", "freeze"):
            return self.resize(first, holder, it.op == "sext")
        if it.op in ("sitofp", "uitofp", "fptosi", "fptoui"):
            return self.cast(it.op, first, holder)
        raise UnsupportedError(
            f"`{it.callee or it.op}` on {it.operands[0].type} cannot be compiled for Vulkan"
        )

    def _held(self, value: Value, signed: bool = False) -> Value:
        holder = self._holder(value.type)
        if holder is value.type or value.number is not None or value.type.scalar is BOOL:
            return self.resize(value, holder, signed)
        held = constant(holder, 0) if value.is_constant else Value(holder, value.text)
        spare = holder.width - value.type.width if signed else 0
        return self.op("ashr", self.op("shl", held, spare), spare)

    def _narrowed(self, value: Value, type: Type) -> Value:
        if value.type is type:
            return value
        value = self.op("and", value, (1 << type.scalar.width) - 1)
        return self.compare("ne", value, 0) if type.scalar is BOOL else value
