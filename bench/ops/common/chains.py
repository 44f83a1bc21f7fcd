"""Chains for the built-in cases: varied, yet such that an error in the input still shows in the output."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from random import Random
from typing import Any

Variant = Mapping[str, Any]

# Stages that flatten or discard part of their input. A chain has at most two.
BLUNT = [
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
GENTLE = [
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
        self._blunt, self._gentle = cycle(stage for stage in BLUNT if stage not in without), cycle(GENTLE)
        self._types = cycle(["f32", "f16", "s8", "bf16", "u8", "f32", "s32"])
        self._masks = cycle([2, 15, 0, 8, 3, 5, 12, 1, 10, 4, 7, 14, 9, 6, 13, 11, 15])

    def reaching(self, variant: Variant, built: Sequence[Variant], out_dtype: str, rng: Random) -> str:
        """A chain that runs on this variant: as long as it allows, or sometimes as short."""
        longest = int(variant["STAGES"])
        lengths = [int(other["STAGES"]) for other in built if {**other, "STAGES": longest} == variant]
        shortest = max((length + 1 for length in lengths if length < longest), default=0)
        length = rng.choice([longest, longest, shortest])
        blunt = {0: (), 1: (0,), 2: (0,), 3: (1,)}.get(length, (0, length // 2))
        stages = [self.spelled(next(self._blunt if at in blunt else self._gentle)) for at in range(length)]
        if out_dtype in ("s8", "u8", "s32") and length > 1:
            stages[-1] = "linear:8:20"  # Or rounding might leave nothing of results between 0 and 1.
        return "+".join(stages)

    def spelled(self, stage: str) -> str:
        if stage in _WITH_OPERAND:
            return f"{stage}:{next(self._types)}:{next(self._masks)}"
        return f"prelu:{next(self._masks)}" if stage == "prelu" else stage
