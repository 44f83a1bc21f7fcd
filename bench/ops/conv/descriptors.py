"""Convolution problems in benchdnn's notation, such as mb32ic64ih56oc64kh5ph2. See docs/descriptors.md."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vkiln.runtime.errors import Error

LARGEST_NUMBER = 2**31 - 1
LONGEST_DESCRIPTOR = 1000

_PAIR = re.compile(r"([a-z]+)([+-]?[0-9]+)_?", re.IGNORECASE)
_KEYS = ("g", "mb", "ic", "oc", *(key + axis for key in "iokspd" for axis in "hw"))


class DescriptorError(Error):
    """A descriptor, an option or a batch file cannot be used."""


class SpatialAxis(NamedTuple):
    """Height or width. `gaps` is benchdnn's dilation: 0 is dense."""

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


@dataclass(frozen=True)
class ConvDescriptor:
    mb: int
    ic: int
    oc: int
    h: SpatialAxis
    w: SpatialAxis
    g: int = 1
    name: str = field(default="", compare=False)

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        return self.mb, self.ic, self.h.input, self.w.input

    @property
    def weights_shape(self) -> tuple[int, int, int, int]:
        return self.oc, self.ic // self.g, self.h.kernel, self.w.kernel

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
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

    def __str__(self) -> str:
        axes = self.h.text("h") + (self.w.text("w") if self.w != self.h else "")
        before, after = re.split("(?<=[0-9])(?=[ok]h)", axes, maxsplit=1)
        return f"{f'g{self.g}' if self.g != 1 else ''}mb{self.mb}ic{self.ic}{before}oc{self.oc}{after}"


def parse(text: str) -> ConvDescriptor:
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
        if key in ("id", "od", "kd", "sd", "pd", "dd"):
            raise ValueError(f"{key} makes it a 3-D problem, and vkiln has only 1-D and 2-D convolutions")
        if key not in _KEYS:
            raise ValueError(f"{key!r} is not one of the keys {', '.join(_KEYS)}")
        if values.setdefault(key, value) != value:
            raise ValueError(f"{key} is given twice")
        least = {"p": -LARGEST_NUMBER, "d": 0}.get(key[0], 1)
        if not least <= value <= LARGEST_NUMBER:
            raise ValueError(f"{key} must be from {least} to {LARGEST_NUMBER}")
    return values, text[at + 1 :].replace('"', "")


def _problem(values: dict[str, int], name: str) -> ConvDescriptor:
    _require(values, "ic", "oc")
    groups = values.get("g", 1)
    for key in ("ic", "oc"):
        if values[key] % groups:
            raise ValueError(f"{key}{values[key]} does not divide into {groups} groups")
    has_h, has_w = (any(key.endswith(axis) for key in values) for axis in "hw")
    h = _axis(values, "h") if has_h or not has_w else SpatialAxis()
    w = _axis(values, "w") if has_w else h
    return ConvDescriptor(values.get("mb", 2), values["ic"], values["oc"], h, w, groups, name)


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
