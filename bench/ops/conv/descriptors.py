"""Convolution problems in benchdnn's notation, such as mb32ic64ih56oc64kh5ph2. See docs/descriptors.md."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

import vkiln
from vkiln.kernels.conv.reference import conv2d
from vkiln.runtime.errors import Error

if TYPE_CHECKING:
    from vkiln.kernels.conv.base import BaseConvolution

LARGEST_NUMBER = 2**63 - 1
LONGEST_DESCRIPTOR = 4000

_PAIR = re.compile(r"([a-z]+)([+-]?[0-9]+)_?", re.IGNORECASE)
_KEYS = ("g", "mb", "ic", "oc", *(key + axis for key in "iokspd" for axis in "dhw"))
_LEAST = {key: {"p": -LARGEST_NUMBER, "d": 0, "m": 0}.get(key[0], 1) for key in _KEYS}


class DescriptorError(Error):
    """A descriptor, an option or a batch file cannot be used."""


class SpatialAxis(NamedTuple):
    """Depth, height or width. `gaps` is benchdnn's dilation: 0 is dense."""

    input: int = 1
    output: int = 1
    kernel: int = 1
    stride: int = 1
    leading: int = 0
    gaps: int = 0

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * (self.gaps + 1) + 1

    @property
    def trailing(self) -> int:
        return (self.output - 1) * self.stride - self.input + self.extent - self.leading

    @property
    def padding(self) -> tuple[int, int]:
        """As PyTorch would have it: the same on both sides if that gives the same output."""
        usual = (side for side in (self.leading, 0) if 0 <= side - self.trailing < self.stride)
        return self.leading, next(usual, self.trailing)

    def text(self, axis: str) -> str:
        deduced = self.output == _divided(self.input - self.extent + 2 * self.leading, self.stride) + 1
        shown = {"i": True, "o": not deduced, "k": True, "s": self.stride != 1}
        shown |= {"p": self.leading != 0 or not deduced, "d": self.gaps != 0}
        return "".join(f"{key}{axis}{value}" for key, value in zip(shown, self, strict=True) if shown[key])


FLAT = SpatialAxis()


@dataclass(frozen=True, slots=True)
class ConvDescriptor:
    """`axes` and `grouped` tell how it was written, which decides what the bits of a mask stand for."""

    mb: int
    ic: int
    oc: int
    h: SpatialAxis
    w: SpatialAxis
    g: int = 1
    name: str = field(default="", compare=False)
    d: SpatialAxis = FLAT
    axes: str = field(default="nchw", compare=False)
    grouped: bool = field(default=False, compare=False)

    @property
    def lacking(self) -> str:
        """What vkiln would need to run it, if anything. A depth of 1 does not make it 3-D."""
        if (self.d.input, self.d.output, self.d.kernel, self.d.leading) != (1, 1, 1, 0):
            return "3-D convolution"
        if max(self.mb, self.ic, self.oc, *self.h, *self.w, -self.h.leading, -self.w.leading) >= 2**31:
            return "a size of 2^31 or more"
        return "" if self.mb else "an empty batch"

    @property
    def count(self) -> int:
        """How often the layer occurs: 4 for the name "res2*4", and 5 for "a*4&b", which merges two layers."""
        counts = (re.search(r"\*([0-9]{1,9})$", part) for part in self.name.split("&"))
        return sum(int(count[1]) if count else 1 for count in counts)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.mb, self.ic, self.h.input, self.w.input

    @property
    def weights_shape(self) -> tuple[int, ...]:
        return self.oc, self.ic // self.g, self.h.kernel, self.w.kernel

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.mb, self.oc, self.h.output, self.w.output

    @property
    def geometry(self) -> dict[str, Any]:
        """Keyword arguments for Conv2d and for its reference."""
        return {
            "stride": (self.h.stride, self.w.stride),
            "padding": (*self.h.padding, *self.w.padding),
            "dilation": (self.h.gaps + 1, self.w.gaps + 1),
            "groups": self.g,
        }

    @property
    def terms(self) -> int:
        """How many products go into one output."""
        return self.ic // self.g * self.h.kernel * self.w.kernel

    @property
    def flops(self) -> int:
        """Counting every tap, those on padding too."""
        return 2 * self.terms * self.mb * self.oc * self.h.output * self.w.output

    def operator(self, dev: "vkiln.Device", layout: str, **options: Any) -> "BaseConvolution":
        return vkiln.Conv2d(dev, layout=layout, **self.geometry, **options)

    def reference(
        self, x: NDArray[Any], weights: NDArray[Any], bias: NDArray[Any] | None, dtype: DTypeLike = "f8"
    ) -> NDArray[Any]:
        return conv2d(x, weights, bias, **self.geometry, dtype=dtype)

    def __str__(self) -> str:
        axes = self.h.text("h") + (self.w.text("w") if self.w != self.h else "")
        before, after = re.split("(?<=[0-9])(?=[ok]h)", axes, maxsplit=1)
        return f"{f'g{self.g}' if self.g != 1 else ''}mb{self.mb}ic{self.ic}{before}oc{self.oc}{after}"

    def as_benchdnn_prints(self) -> str:
        """The text that --match searches. It leaves out the sizes that repeat those of the first axis."""
        axes = {name: getattr(self, name) for name in self.axes[2:]}
        if len(set(axes.values())) == 1:
            axes = {self.axes[2]: self.w}

        def sizes(key: str, attribute: str, usual: int | None = None) -> str:
            values = {name: getattr(axis, attribute) for name, axis in axes.items()}
            return "".join(f"{key}{n}{v}" for n, v in values.items()) * (set(values.values()) != {usual})

        return (
            f"{f'g{self.g}' * self.grouped}{f'mb{self.mb}' * (self.mb != 2)}"
            f"ic{self.ic}{sizes('i', 'input')}oc{self.oc}{sizes('o', 'output')}{sizes('k', 'kernel')}"
            f"{sizes('s', 'stride', 1)}{sizes('p', 'leading')}{sizes('d', 'gaps', 0)}"
        ) + f'n"{self.name}"' * bool(self.name)


def parse(text: str) -> ConvDescriptor:
    """A problem that vkiln can run."""
    problem = read(text)
    if problem.lacking:
        raise DescriptorError(f"Descriptor {text!r} asks for {problem.lacking}, which vkiln lacks.")
    return problem


def read(text: str) -> ConvDescriptor:
    """Any problem that benchdnn takes."""
    if len(text) > LONGEST_DESCRIPTOR:
        raise DescriptorError(f"Descriptor {text[:40]!r}… is longer than {LONGEST_DESCRIPTOR} characters.")
    try:
        return _problem(*_fields(text))
    except ValueError as error:
        raise DescriptorError(f"Descriptor {text!r}: {error}.") from None


def _fields(text: str) -> tuple[dict[str, int], str]:
    values: dict[str, int] = {}
    at = 0
    while at < len(text) and text[at] not in "nN":
        if not (pair := _PAIR.match(text, at)):
            raise ValueError(f"expected a key and a number at {text[at:]!r}, as in ic3ih224oc64kh7sh2ph3")
        key, value, at = pair[1].lower(), int(pair[2]), pair.end()
        if (least := _LEAST.get(key)) is None:
            raise ValueError(f"{key!r} is not one of the keys {', '.join(_KEYS)}")
        if values.setdefault(key, value) != value:
            raise ValueError(f"{key} is given twice")
        if not least <= value <= LARGEST_NUMBER:
            raise ValueError(f"{key} must be from {least} to {LARGEST_NUMBER}")
    return values, _name(text[at + 1 :])


def _name(text: str) -> str:
    """A name runs to the end of the word, so it could swallow a key or another problem."""
    if quoted := re.match(r'"([^"]*)"(\*[0-9]+)?', text):
        name, rest = quoted[1] + (quoted[2] or ""), text[quoted.end() :]
    else:  # a shell has removed the quotes
        another = re.search(
            r"(?i)[,;].*[io]c[0-9].*|(?=.*oc[0-9])(?=.*k[dhw][0-9])ic[0-9]+_?[io][cdhw].*", text
        )
        name, rest = text.replace('"', ""), another[0] if another else ""
    if rest:
        raise ValueError(f"{rest!r} follows the name, which must come last. Put a space between problems")
    return name


def _problem(values: dict[str, int], name: str) -> ConvDescriptor:
    _require(values, "ic", "oc")
    groups = values.get("g", 1)
    for key in ("ic", "oc"):
        if values[key] % groups:
            raise ValueError(f"{key}{values[key]} does not divide into {groups} groups")
    # A stride, padding or dilation at its default does not bring an axis into being.
    neutral = {"s": 1, "p": 0, "d": 0}
    given = {key[-1] for key, value in values.items() if value != neutral.get(key[0])} & set("dhw") or {"h"}
    if "d" in given and len(given) == 2:
        raise ValueError("with a depth, it needs both a height and a width, or neither")
    found = {axis: _axis(values, axis) for axis in "dhw" if axis in given}
    first = next(iter(found))
    axes = "dhw"["dhw".index(first) :]
    d, h, w = (found.get(axis, found[first]) if axis in axes else FLAT for axis in "dhw")
    mb, ic, oc = values.get("mb", 2), values["ic"], values["oc"]
    return ConvDescriptor(mb, ic, oc, h, w, groups, name, d, "nc" + axes, "g" in values)


def _axis(values: dict[str, int], axis: str) -> SpatialAxis:
    _require(values, "i" + axis, "k" + axis)
    size, kernel = values["i" + axis], values["k" + axis]
    stride, gaps = values.get("s" + axis, 1), values.get("d" + axis, 0)
    output, leading = values.get("o" + axis), values.get("p" + axis)
    extent = SpatialAxis(kernel=kernel, gaps=gaps).extent
    if output is None:
        leading = leading or 0
        output = _divided(size - extent + 2 * leading, stride) + 1
        if output < 1:
            raise ValueError(f"the filter spans {extent}, more than i{axis}{size} with its padding")
    elif leading is None:
        leading = _divided((output - 1) * stride - size + extent, 2)
    return SpatialAxis(size, output, kernel, stride, leading, gaps)


def _require(values: dict[str, int], *keys: str) -> None:
    if missing := [key for key in keys if key not in values]:
        raise ValueError(f"it lacks {' and '.join(missing)}")


def _divided(dividend: int, divisor: int) -> int:
    """Truncated toward zero, as in C."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)
