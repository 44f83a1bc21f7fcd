"""Random expressions with exactly one right value.

Signed arithmetic is done only on operands too small to overflow, and divisors are never 0 or -1. Every
product of reals is exact, so that fusing it with a sum changes nothing.
"""

from tests.differential.sample import INTEGERS, bits, signed, unsigned

COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


class Expressions:
    """`readers` and `real_readers` hold functions that each spell a value which is in scope."""

    def __init__(self, rng, integers, real):
        self.rng, self.pick = rng, rng.choice
        self.integers, self.real_type = integers, real
        self.readers = [lambda: "id", lambda: "n", lambda: f"a[id * 8 + {rng.randrange(8)}]"]
        self.real_readers = [lambda: f"f[id * 8 + {rng.randrange(8)}]"]

    def one_of(self, *makers):
        return self.pick(makers)()

    def index(self, size):
        """A number below `size`."""
        return self.one_of(
            lambda: str(self.rng.randrange(size)),
            lambda: f"(uint){self.pick(self.plain_readers)()} % {size}",
            lambda: f"(uint){self.pick(self.plain_readers)()} % {size}",
        )

    @property
    def plain_readers(self):
        """Those that need no index of their own, so that indices do not nest for ever."""
        return [reader for reader in self.readers if not getattr(reader, "is_indexed", False)]

    def integer(self, name=None, depth=2):
        """A value of the integer type `name`."""
        name = name or self.pick(self.integers)
        if depth == 0:
            if self.rng.random() < 0.2:
                return f"({name}){self.pick([0, 1, 2, 3, 7, 8, 31, 100, 255, -1, -5, 65535, 0x7FFFFFFF])}"
            return f"({name}){self.pick(self.readers)()}"

        def x(of=name):
            return self.integer(of, self.rng.randrange(depth))

        wide = "ulong" if bits(name) == 64 else "uint"
        operator, shift = self.pick("+-*"), self.rng.randrange(1, bits(name))
        makers = [
            lambda: f"({x(wide)} {operator} {x(wide)})",
            lambda: f"({x(wide)} {operator} {x(wide)})",
            lambda: f"({x('int')} % 1000 {operator} ({x('int')} & 1023))",
            lambda: f"({x()} {self.pick('&|^')} {x()})",
            lambda: f"({x()} {self.pick('/%')} (({x()} & 63) + 1))",
            lambda: f"({x()} {self.pick('/%')} {self.pick([2, 3, 4, 7, 10, -3, -8])})",
            lambda: f"({x(wide)} << {self.one_of(x, lambda: shift)})",
            lambda: f"({x()} >> {self.one_of(x, lambda: shift)})",
            lambda: f"({self.pick('~!')}{x()})",
            lambda: f"({self.condition(depth - 1)} ? {x()} : {x()})",
            lambda: f"({self.condition(depth - 1)} {self.pick('+-&|^*')} {self.condition(depth - 1)})",
            lambda: f"(({(p := x())} > {(q := x())}) - ({p} < {q}))",
            lambda: f"({(p := x())} > {(q := x())} ? ({wide}){p} - ({wide}){q} : 0)",
            lambda: f"({(p := x(wide))} << {shift} | {p} >> {bits(wide) - shift})",
            lambda: f"{self.pick(['min', 'max', 'add_sat', 'hadd', 'mul_hi', 'rotate'])}({x()}, {x()})",
            lambda: f"{self.pick(['popcount', 'clz'])}({x()})",
            lambda: x(self.pick(self.integers)),
        ]
        if self.real_type:
            makers += [
                lambda: f"(int)(fabs((float){(r := self.real(depth - 1))}) < 1e4f ? {r} : 3)",
                lambda: f"convert_int_sat((float){self.real(depth - 1)})",
            ]
        return f"({name}){self.one_of(*makers)}"

    def real(self, depth=2):
        name = self.real_type
        if depth == 0:
            if self.rng.random() < 0.3:
                return f"({name}){self.pick(['0.0f', '1.0f', '-1.0f', '2.5f', 'INFINITY', '-INFINITY'])}"
            return self.pick(self.real_readers)()

        def x():
            return self.real(self.rng.randrange(depth))

        wide = "float" if name == "half" else name  # PoCL has no built-ins on half
        return f"({name})" + self.one_of(
            lambda: f"({x()} {self.pick('+-')} {x()})",
            lambda: f"({x()} * ({name}){self.pick([0, 1, 2, -1, -2])})",
            lambda: f"(-{x()})",
            lambda: f"({self.integer('int', depth - 1)} % 100)",
            lambda: f"({self.condition(depth - 1)} ? {x()} : {x()})",
            lambda: f"({(p := x())} {self.pick(COMPARISONS)} {(q := x())} ? {p} : {q})",
            lambda: f"{self.pick(['fmin', 'fmax'])}(({wide}){x()}, ({wide}){x()})",
            lambda: f"{self.pick(['fabs', 'floor', 'ceil', 'trunc', 'rint'])}(({wide}){x()})",
        )

    def condition(self, depth=1):
        """A value that is 0 or 1."""
        name, either = self.pick(self.integers), self.pick(["&&", "||"])

        def compared(left, right):
            return f"{left} {self.pick(COMPARISONS)} {right}"

        def x(of=name):
            return self.integer(of, depth)

        makers = [
            lambda: compared(x(), x()),
            lambda: compared(x(signed(name)), self.rng.randrange(-2, 9)),
            lambda: f"({x()} & {1 << self.rng.randrange(7)}) == 0",
            lambda: f"{compared((p := x()), 2)} {either} {compared(p, 50)}",
            lambda: f"({unsigned(name)})({(p := x(unsigned(name)))} + {x(unsigned(name))}) < {p}",
        ]
        if "long" in self.integers:
            makers += [lambda: f"(ulong){x('uint')} * {x('uint')} > 0xffffffff"]
        if depth:
            makers += [
                lambda: f"{self.condition(depth - 1)} {either} {self.pick(['', '!'])}{self.condition(0)}"
            ]
        if self.real_type:
            r, test = self.real(depth), self.pick(["isnan", "isinf", "isfinite", "isnormal"])
            limit = self.pick(["INFINITY", "-INFINITY", "4.0f", "0.0f", "NAN"])
            makers += [
                lambda: compared(r, self.real(0)),
                lambda: f"!({compared(r, self.real(0))})",
                lambda: f"{compared(r, '0.0f')} {either} {compared(r, limit)}",
                lambda: f"{test}((float){r}) {either} {compared(r, 0)}",
                lambda: f"{r} != {r}",
            ]
        return f"({self.one_of(*makers)})"

    def value(self, name, depth=2):
        return self.integer(name, depth) if name in INTEGERS else self.real(depth)
