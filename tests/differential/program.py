"""Random programs: declarations, then statements under random control flow, then a dump of every variable.

Each line is safe alone, and so is each block. The reducer relies on that.
"""

from contextlib import contextmanager

import numpy as np

from tests.differential import inputs
from tests.differential.expressions import Expressions
from tests.differential.features import FEATURES
from tests.differential.sample import INTEGERS, ITEMS, REALS, Kernel, Sample, write_kernel

SLOTS = 128  # outputs of each type for each invocation


class Program(Expressions):
    """Features add to `statements`, and to `uniform_statements` those that all invocations must reach."""

    def __init__(self, rng, features):
        others = rng.sample(list(INTEGERS), rng.choice([0, 0, 1, 3]))
        super().__init__(rng, ["int", "uint", *others], rng.choice([None, None, "float", "float", *REALS]))
        self.head, self.lines, self.dumps = [], [], []
        self.statements, self.uniform_statements = [], []
        self._names = self._slots = 0
        for _ in range(rng.randint(2, 3)):
            self._scalar(self.any_type())
        for feature in features:
            feature(self)

    def any_type(self):
        return self.pick([*self.integers, *[self.real_type] * bool(self.real_type)])

    def name(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def variable(self, name, spell, indexed=False):
        """Let expressions read, and statements assign to, what `spell()` gives."""
        self.readable(name, spell, indexed)
        self.statements.append(lambda: self.assignment(name, spell()))

    def readable(self, name, spell, indexed=False):
        spell.is_indexed = indexed
        (self.readers if name in INTEGERS else self.real_readers).append(spell)

    def assignment(self, name, target):
        operators = ["=", "=", "^="] if name in INTEGERS else ["=", "="]
        operators += ["+=", "-="] * (name in ("uint", "ulong", "uchar", "float", "double"))
        return f"{target} {self.pick(operators)} {self.value(name)};"

    def dump(self, name, text, count=1):
        """Write a value out at the end. With a count, `text` is indexed by `j`."""
        place = f"{'out' if name in INTEGERS else 'outf'}[id * {SLOTS} + {self._slots}{' + j' * (count > 1)}]"
        value = f"{text} ^ {text} >> 32" if name.endswith("long") else text
        self.dumps.append(f"for (int j = 0; j < {count}; j++) " * (count > 1) + f"{place} = {value};")
        self._slots += count
        assert self._slots <= SLOTS

    def scratch(self, count):
        """A pointer to `count` ints of the output that are this invocation's own, aligned for an int4."""
        start = self._slots + -self._slots % 4
        self._slots = start + count
        return f"(out + id * {SLOTS} + {start})"

    def block(self, count, depth=2, in_loop=False, uniform=True):
        lines = []
        for _ in range(count):
            roll = self.rng.random()
            if depth and roll < 0.35:
                lines += self.pick([self._if, self._loop, self._loop, self._switch])(
                    depth - 1, in_loop, uniform
                )
            elif in_loop and not uniform and roll < 0.5:
                lines.append(f"if {self.condition()} {self.pick(['break', 'continue'])};")
            elif uniform and self.uniform_statements and roll > 0.6:
                lines.append(self.pick(self.uniform_statements)())
            elif not uniform and not self.uniform_statements and roll > 0.97:
                lines.append(f"if ({self.condition(0)} && id % 4 == 1) {self.pick(['return', 'goto done'])};")
            else:
                lines.append(self.pick(self.statements)())
        return lines

    def sample(self, kind, body, head=""):
        real = self.real_type or "float"
        arrays = {
            "a": inputs.integers(self.rng, "int", ITEMS * 8 + 64),
            "b": inputs.integers(self.rng, "int", ITEMS * 8 + 64),
            "f": inputs.quarters(self.rng, real, ITEMS * 8 + 64),
            "out": np.zeros(ITEMS * SLOTS, np.int32),
            "outf": np.zeros(ITEMS * SLOTS, REALS[real]),
        }
        label = ["done:;"] * any("goto done" in line for line in body)
        kernel = write_kernel(
            [*self.lines, *body, *label, *self.dumps], arrays, "\n".join([*self.head, head])
        )
        return Sample(kind, kernel, without_half(kernel))

    def _scalar(self, name):
        x = self.name("x")
        self.lines.append(f"{name} {x} = {self.value(name, 0)};")
        self.variable(name, lambda: x)
        self.dump(name, x)

    def _if(self, depth, in_loop, uniform):
        def branch():
            return self.block(self.rng.randint(1, 2), depth, in_loop and not uniform, uniform=False)

        return [f"if {self.condition()} {{", *branch(), *self.pick([[], ["} else {", *branch()]]), "}"]

    def _loop(self, depth, _, uniform):
        i, uniform = self.name("i"), uniform and self.rng.random() < 0.6
        bound = self.pick(["n", "n - 2", "2", "3", "4", *[f"(int)({self.index(6)})"] * (0 if uniform else 3)])
        opening, closing = self.pick(
            [
                (f"for (int {i} = 0; {i} < {bound}; {i}++) {{", "}"),
                (f"for (uint {i} = 0; {i} < {bound}; {i}++) {{", "}"),
                (f"for (int {i} = {bound}; {i} > 0; {i}--) {{", "}"),
                (f"for (int {i} = 1; {i} <= {bound}; {i} {self.pick(['+=', '*='])} 2) {{", "}"),
                (f"{{ int {i} = {bound}; while ({i}-- > 0) {{", "} }"),
                (f"{{ int {i} = 0; do {{", f"}} while (++{i} < {bound}); }}"),
            ]
        )
        with self._reading(i):
            return [opening, *self.block(self.rng.randint(1, 3), depth, True, uniform), closing]

    def _switch(self, depth, in_loop, uniform):
        lines = [f"switch ({self.integer('uint', 1)} % 6) {{"]
        for label in [*(f"case {n}" for n in self.rng.sample(range(6), self.rng.randint(1, 3))), "default"]:
            body = self.block(1, depth, in_loop and not uniform, uniform=False)
            lines += [f"{label}: {{", *body, self.pick(["} break;", "} break;", "}"])]
        return [*lines, "}"]

    @contextmanager
    def _reading(self, counter):
        self.readers += [lambda: counter] * 3
        yield
        del self.readers[-3:]


def without_half(kernel):
    """PoCL lacks cl_khr_fp16, but has the same type under clang's name."""
    if "cl_khr_fp16" not in kernel.source:
        return kernel
    return Kernel("#define half _Float16\n" + kernel.source.partition("\n")[2], kernel.arrays)


def program(rng, _):
    features = rng.sample(FEATURES, rng.choice([1, 1, 2, 2, 3]))
    made = Program(rng, features)
    kind = f"program: {', '.join(sorted(feature.__name__ for feature in features))}"
    return made.sample(kind, made.block(rng.randint(3, 6)))
