"""One problem with the options that apply to it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from vkiln.bench.ops.conv.descriptors import ConvDescriptor

Shape = tuple[int, ...]


class Scales(NamedTuple):
    """Of the input, the weights and the output. With "per_oc", the case makes up one for each filter."""

    src: float = 1.0
    wei: float | Literal["per_oc"] = 1.0
    dst: float = 1.0

    def __str__(self) -> str:
        return _attribute(self._asdict(), 1)


class ZeroPoints(NamedTuple):
    src: int = 0
    dst: int = 0

    def __str__(self) -> str:
        return _attribute(self._asdict(), 0)


def _attribute(values: dict[str, object], neutral: int) -> str:
    return "+".join(
        f"{tensor}:{value}" if value == "per_oc" else f"{tensor}:common:{value}"
        for tensor, value in values.items()
        if value != neutral
    )


UNSCALED, CENTRED = Scales(), ZeroPoints()


@dataclass(frozen=True, slots=True)
class Spec:
    """A problem and the options in force. If the problem is a shape, only the post-op chain runs."""

    problem: ConvDescriptor | Shape
    dtype: str = "f32"
    out_dtype: str = "f32"
    layout: str = "nchw"
    post_ops: str = ""
    bias: str | None = "f32"
    impl: str | None = None
    tile: str | None = None
    scales: Scales = UNSCALED
    zero_points: ZeroPoints = CENTRED

    @property
    def is_quantised(self) -> bool:
        return self.scales != UNSCALED or self.zero_points != CENTRED

    @property
    def name(self) -> str:
        """The layer's name, with its count."""
        return self.problem.name if isinstance(self.problem, ConvDescriptor) else ""

    @property
    def sizes(self) -> str:
        """The problem as text, without its name."""
        problem = self.problem
        return str(problem) if isinstance(problem, ConvDescriptor) else "x".join(map(str, problem))

    def arguments(self) -> list[str]:
        """The words that `expand` reads as this spec."""
        types = self.dtype if self.dtype == self.out_dtype else f"{self.dtype}:{self.out_dtype}"
        options = {"impl": self.impl, "tile": self.tile, "dt": types, "stag": self.layout}
        options["bia-dt"] = None if self.bias == "f32" else self.bias or "undef"
        if self.is_quantised:
            options |= {"attr-scales": str(self.scales), "attr-zero-points": str(self.zero_points)}
        options["attr-post-ops"] = self.post_ops
        problem = f'{self.sizes}n"{self.name}"' if self.name else self.sizes
        return [*(f"--{name}={value}" for name, value in options.items() if value), problem]
