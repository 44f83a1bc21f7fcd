"""A generated kernel, with its inputs and the rule that says whether its outputs are right."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

INTEGERS = {
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
}
REALS = {"half": np.float16, "float": np.float32, "double": np.float64}
TYPES = INTEGERS | REALS
GROUP, ITEMS = 16, 64  # invocations in a workgroup, and in the launch
N = 5  # the argument `n`: a number that the compiler cannot know


def bits(name):
    return 8 * np.dtype(TYPES[name]).itemsize


def signed(name):
    return {8: "char", 16: "short", 32: "int", 64: "long"}[bits(name)]


def unsigned(name):
    return f"u{signed(name)}"


def equal(name, got, right):
    """Any NaN is as good as another, and so is either zero."""
    return (got == right) | ((got != got) & (right != right))


@dataclass(frozen=True)
class Kernel:
    """A kernel called `k`. Its arguments are `int n` and the arrays, of which `out…` are the outputs."""

    source: str
    arrays: dict[str, np.ndarray]

    @property
    def outputs(self):
        return [name for name in self.arrays if name.startswith("out")]


@dataclass(frozen=True)
class Sample:
    """PoCL runs `reference`, which differs from `kernel` where it needs more precision or has no half."""

    kind: str
    kernel: Kernel
    reference: Kernel
    accepts: Callable = field(default=equal)  # (output's name, got, PoCL's) -> which elements are right

    def fault(self, got, right):
        """Describe the first wrong elements, if there are any."""
        for name in self.kernel.outputs:
            with np.errstate(all="ignore"):
                wrong = np.flatnonzero(~self.accepts(name, got[name], right[name]))
            if wrong.size:
                places = [self._describe(name, i, got[name][i], right[name][i]) for i in wrong[:3]]
                return f"{wrong.size} of {got[name].size} wrong: {'; '.join(places)}"
        return None

    def _describe(self, name, index, got, right):
        arrays = self.kernel.arrays
        inputs = [arrays[n] for n in arrays if n not in self.kernel.outputs]
        operands = ", ".join(str(array[index]) for array in inputs if array.size == arrays[name].size)
        return f"{name}[{index}] is {got!s}, not {right!s}" + f" (of {operands})" * bool(operands)


def write_kernel(body, arrays, head=""):
    """Wrap lines of code, in which `id` is the invocation, in a kernel."""
    names = {np.dtype(dtype): name for name, dtype in TYPES.items()}
    parameters = [
        f"global {'' if name.startswith('out') else 'const '}{names[array.dtype]} *{name}"
        for name, array in arrays.items()
    ]
    lines = [f"kernel void k({', '.join(parameters)}, int n) {{", "int id = get_global_id(0);", *body, "}"]
    source = _indented([*head.splitlines(), *"\n".join(lines).splitlines()])
    if "half" in source.replace("_half", "").replace("half_", ""):
        source = f"#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n{source}"
    return Kernel(source, arrays)


def _indented(lines):
    depth, text = 0, ""
    for line in filter(None, map(str.strip, lines)):
        text += f"{'    ' * (depth - line.startswith('}'))}{line}\n"
        depth += line.count("{") - line.count("}")
    return text
