"""Expands into plain arithmetic the LLVM intrinsics that clspv lacks, or lowers wrongly."""

import re
from functools import reduce
from itertools import filterfalse

from vkiln.build_tools.languages.opencl.ir.builder import Builder
from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import Instruction
from vkiln.build_tools.languages.opencl.ir.types import BOOL, I32, Value, constant

HINT = re.compile(r"call void @llvm\.(?:assume|lifetime|experimental\.noalias|donothing|sideeffect|prefetch)")
EXTREMES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}
MANTISSA_BITS = {16: 10, 32: 23, 64: 52}


def expand(function: Function) -> None:
    for lines in function.blocks.values():
        lines[:] = filterfalse(HINT.search, lines)
    expander = _Expander(function)
    expander.rewrite(re.compile(r"@llvm\.(?!fmuladd|fma\.|fabs)").search, expander.replace)


class _Expander(Builder):
    def replace(self, it: Instruction) -> None:
        if result := self._expand(it.callee.split(".")[1:], it):
            self.define(it.name, result)
        else:
            self.keep(it.line)

    def _expand(self, words: list[str], it: Instruction) -> Value | None:
        width = it.type.scalar.width
        is_usual = it.type.scalar.is_native and width > 1
        match words, it.operands:
            case ["expect", *_], [x, *_]:
                return x
            case ["scmp" | "ucmp" as name, *_], [a, b]:
                above = self.resize(self.compare(f"{name[0]}gt", a, b), it.type)
                return self.select(self.compare(f"{name[0]}lt", a, b), constant(it.type, -1), above)
            case ["is", "fpclass", *_], [x, classes]:
                return self._is_in_classes(x, classes.number or 0)
            case ["copysign", *_], [x, y]:
                sign = 1 << width - 1
                parts = self.op("and", self.as_integer(x), sign - 1), self.op("and", self.as_integer(y), sign)
                return self.cast("bitcast", self.op("or", *parts), it.type)
            case [name, "with", "overflow", *_], [a, b]:
                return self.gather(it.type, self._with_overflow(name, a, b))
            case ["uadd" | "usub" | "sadd" | "ssub" as name, "sat", *_], [a, b]:
                wrapped, overflows = self._with_overflow(name, a, b)
                limit = constant(it.type, -1 if name == "uadd" else 0)
                if name[0] == "s":
                    limit = self.op("xor", self.op("ashr", a, width - 1), (1 << width - 1) - 1)
                return self.select(overflows, limit, wrapped)
            case ["fshl" | "fshr" as name, *_], [high, low, amount]:
                return self._funnel_shift(name == "fshl", high, low, amount)
            case ["bswap", *_], [x]:
                return self._reverse(x, 8)
            case ["bitreverse", *_], [x] if width != 32:
                return self._reverse(x, 1)
            case ["ctpop" | "ctlz" | "cttz" as name, *_], [x, *_] if width != 32 and width <= 64:
                return self.resize(self._count(name, x), it.type)
            case ["abs", *_], [x, _] if not is_usual:
                return self.select(self.compare("slt", x, 0), self.op("sub", constant(x.type, 0), x), x)
            case [name, *_], [a, b] if name in EXTREMES and not is_usual:
                return self._combine(name, a, b)
            case [name, _], [_, _] if name.endswith("num") and it.type.count:  # clspv crashes on vectors
                callee = f"@llvm.{name}.f{width}"
                rows = [[self.lane(each, index) for each in it.operands] for index in range(it.type.count)]
                return self.gather(it.type, [self.call(it.type.scalar, callee, row) for row in rows])
            case ["vector", "reduce", name, *_], [*start, x]:
                lanes = [*start, *(self.lane(x, index) for index in range(x.type.count))]
                return reduce(lambda a, b: self._combine(name, a, b), lanes)
        return None

    def _combine(self, name: str, a: Value, b: Value) -> Value:
        return (
            self.select(self.compare(EXTREMES[name], a, b), a, b) if name in EXTREMES else self.op(name, a, b)
        )

    def _is_in_classes(self, x: Value, classes: int) -> Value:
        """Each class of floats is a range of bit patterns. `classes` has a bit for each, in LLVM's order."""
        width, bits = x.type.scalar.width, self.as_integer(x)
        sign, normal = 1 << width - 1, 1 << MANTISSA_BITS[width]
        infinity, magnitude = sign - normal, self.op("and", bits, sign - 1)
        quiet = infinity + normal // 2
        positive = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
        ranges = [
            (magnitude, infinity + 1, quiet),
            (magnitude, quiet, sign),
            *((bits, sign + low, sign + high) for low, high in reversed(positive)),
            *((bits, low, high) for low, high in positive),
        ]
        tests = [
            self.compare("ult", self.op("sub", value, low), high - low)
            for index, (value, low, high) in enumerate(ranges)
            if classes >> index & 1
        ]
        return reduce(lambda a, b: self.op("or", a, b), tests or [constant(x.type.with_scalar(BOOL), 0)])

    def _with_overflow(self, name: str, a: Value, b: Value) -> tuple[Value, Value]:
        result = self.op(name[1:], a, b)
        if name == "uadd":
            return result, self.compare("ult", result, a)
        if name == "usub":
            return result, self.compare("ult", a, b)
        if name in ("sadd", "ssub"):
            moved = self.compare("slt" if name == "sadd" else "sgt", result, a)
            return result, self.op("xor", moved, self.compare("slt", b, 0))
        # A product overflowed if dividing does not undo it. Dividing by 0 or -1 is avoided.
        trivial = self.compare("eq", a, 0)
        overflows = constant(trivial.type, 0)
        if name == "smul":
            negates = self.compare("eq", a, -1)
            overflows = self.op("and", negates, self.compare("eq", b, 1 << a.type.scalar.width - 1))
            trivial = self.op("or", trivial, negates)
        quotient = self.op(f"{name[0]}div", result, self.select(trivial, constant(a.type, 1), a))
        return result, self.select(trivial, overflows, self.compare("ne", quotient, b))

    def _funnel_shift(self, left: bool, high: Value, low: Value, amount: Value) -> Value:
        width = high.type.scalar.width
        if amount.number is not None and (known := (amount.number if left else -amount.number) % width):
            return self.op("or", self.op("shl", high, known), self.op("lshr", low, width - known))
        amount = self.op("urem", amount, width)
        rest = self.op("sub", constant(high.type, width - 1), amount)  # and 1 more: no shift is by the width
        if left:
            return self.op("or", self.op("shl", high, amount), self.op("lshr", self.op("lshr", low, 1), rest))
        return self.op("or", self.op("shl", self.op("shl", high, 1), rest), self.op("lshr", low, amount))

    def _reverse(self, x: Value, unit: int) -> Value:
        width = x.type.scalar.width
        units = [
            self.op("shl", self.op("and", self.op("lshr", x, at), (1 << unit) - 1), width - unit - at)
            for at in range(0, width, unit)
        ]
        return reduce(lambda a, b: self.op("or", a, b), units)

    def _count(self, name: str, x: Value) -> Value:
        """Vulkan counts bits only in 32-bit words."""
        width, word = x.type.scalar.width, x.type.with_scalar(I32)
        low = self.resize(x, word)
        if width > 32:
            high = self.resize(self.op("lshr", x, 32), word)
            first, second = (high, low) if name == "ctlz" else (low, high)
            count = self._count(name, first)
            both = self.op("add", count, self._count(name, second))
            count = both if name == "ctpop" else self.select(self.compare("eq", first, 0), both, count)
        else:
            suffix = f"v{word.count}i32" if word.count else "i32"
            arguments = [low] if name == "ctpop" else [low, constant(BOOL, 0)]
            count = self.call(word, f"@llvm.{name}.{suffix}", arguments)
        if name == "cttz" and width % 32:
            return self._combine("umin", count, constant(word, width))
        return self.op("sub", count, -width % 32) if name == "ctlz" else count
