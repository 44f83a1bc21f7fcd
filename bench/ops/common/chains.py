"""Generates post-op chains for the built-in cases. They vary, but never hide an error in their input."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from random import Random
from typing import Any

Variant = Mapping[str, Any]

# Stages that flatten or discard part of their input. A chain has at most two.
LOSSY_STAGES = [
    *(
        "relu",
        "ge",
        "elu:0.75",
        "min",
        "clip:-2:3.5",
        "gelu_erf",
        "gt",
        "pow:0.5:2",
        "swish:1.25",
        "le",
        "abs",
    ),
    *("soft_relu:1", "max", "mish", "round", "hardsigmoid:0.2:0.5", "lt", "exp", "hardswish:0.25:0.5", "log"),
    *("gelu_tanh", "eq", "sqrt", "square", "tanh:0:0:8", "ne", "logistic", "pow:2:1.5", "clip_v2:-1:4"),
    *("pow:1:-3", "soft_relu:-2"),
]
# Stages that keep different inputs apart, so that an error in the input reaches the output.
INVERTIBLE_STAGES = [
    "add",
    "sum",
    "mul",
    "linear:0.5:1",
    "sub",
    "prelu",
    "relu:0.75",
    "div",
    "sum:0.5:3",
    "add",
    "linear:-2",
]

_WITH_OPERAND = ("add", "sub", "mul", "div", "min", "max", "ge", "gt", "le", "lt", "eq", "ne")


class Chains:
    """Successive chains take the stages, the operand types and the 16 broadcast masks in turn."""

    def __init__(self, without: Sequence[str] = ()) -> None:
        self._lossy, self._invertible = (
            cycle(stage for stage in LOSSY_STAGES if stage not in without),
            cycle(INVERTIBLE_STAGES),
        )
        self._types = cycle(["f32", "f16", "s8", "bf16", "u8", "f32", "s32"])
        self._masks = cycle([2, 15, 0, 8, 3, 5, 12, 1, 10, 4, 7, 14, 9, 6, 13, 11, 15])

    def for_variant(self, variant: Variant, built: Sequence[Variant], out_dtype: str, rng: Random) -> str:
        """A chain for which the host picks `variant`: the longest such chain, or sometimes the shortest."""
        longest = int(variant["STAGES"])
        lengths = [int(other["STAGES"]) for other in built if {**other, "STAGES": longest} == variant]
        shortest = max((length + 1 for length in lengths if length < longest), default=longest)
        length = rng.choice([longest, longest, shortest])
        lossy = {0: (), 1: (0,), 2: (0,), 3: (1,)}.get(length, (0, length // 2))
        stages = [
            self.with_operand(next(self._lossy if at in lossy else self._invertible)) for at in range(length)
        ]
        if out_dtype in ("s8", "u8", "s32") and length > 1:
            stages[-1] = "linear:8:20"  # Spread out values in [0, 1], which rounding would flatten.
        return "+".join(stages)

    def with_operand(self, stage: str) -> str:
        """Add the next operand type and broadcast mask to `stage`, if it takes an operand."""
        if stage in _WITH_OPERAND:
            return f"{stage}:{next(self._types)}:{next(self._masks)}"
        return f"prelu:{next(self._masks)}" if stage == "prelu" else stage
