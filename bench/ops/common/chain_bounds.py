"""How far a post-op chain in f32 may stray from its reference. docs/verify.md gives the reasons."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.interval import LARGEST, SMALLEST, ULP, Interval, Reals
from vkiln.bench.verify.bounds import DIVISION
from vkiln.kernels.postops.reference import BINARY, ELTWISE, Stage, parse, summand

FUNCTION = 16 * ULP

# The size against which a function's error is measured, from its argument x, its value y and its parameters.
# A function that is not listed is one correctly rounded operation.
_SIZES: dict[str, Callable[[Reals, Reals, float, float], Any]] = {
    "exp": lambda x, y, a, b: abs(y) * (1 + abs(x)),
    "log": lambda x, y, a, b: 1 + abs(y),
    "sqrt": lambda x, y, a, b: abs(y),
    "pow": lambda x, y, a, b: abs(y) * (1 + abs(b) * (1 + abs(np.log(abs(x))))),
    "elu": lambda x, y, a, b: abs(a) * (x <= 0),
    "soft_relu": lambda x, y, a, b: abs(y) + 1 / abs(np.float64(a)),
    "hardswish": lambda x, y, a, b: abs(x) * (1 + abs(b)),
    **dict.fromkeys(["tanh", "logistic"], lambda x, y, a, b: 1),
    **dict.fromkeys(["gelu_erf", "gelu_tanh", "swish", "mish"], lambda x, y, a, b: abs(x)),
}

# The points other than 0 that split a function into monotonic pieces.
_TURNS: dict[str, Callable[[np.float64, float], list[Any]]] = {
    "gelu_erf": lambda a, b: [-0.7517915247],
    "gelu_tanh": lambda a, b: [-0.7524614221],
    "mish": lambda a, b: [-1.1924312145],
    "swish": lambda a, b: [-1.2784645428 / a] if a else [],
    "hardswish": lambda a, b: [-b / a, -b / (2 * a), (1 - b) / a] if a else [],
    "pow": lambda a, b: [-1, -1e-300, 1e-300],
}


def through_chain(
    chain: str, v: Interval, operands: Sequence[NDArray[Any]] = (), old: NDArray[Any] | None = None
) -> Interval:
    """All that `chain` may give in f32, for any input within `v`."""
    remaining = iter(operands)
    v = v.in_f32()
    for stage in parse(chain):
        if stage.name == "sum":
            held = Interval.around(summand(stage, old)).in_f32()
            term = _step(_step(held, np.subtract, stage.b), np.multiply, stage.scale)
            v = _binary("add", v, term)
        elif stage.name == "select":
            v = _select(v, Interval.around(next(remaining)).in_f32(), next(remaining) != 0)
        elif stage.name in BINARY:
            v = _binary(stage.name, v, Interval.around(next(remaining)).in_f32())
        else:
            v = _eltwise(stage, v)
            v = v if stage.scale == 1 else _step(v, np.multiply, stage.scale)
    return v


def _step(v: Interval, operation: Callable[[Reals, float], Any], number: float) -> Interval:
    return v.map(lambda x: operation(x, number), [0] if number == 0 else []).in_f32()


def _select(v: Interval, other: Interval, keep: NDArray[np.bool_]) -> Interval:
    return Interval(
        np.where(keep, v.low, other.low), np.where(keep, v.high, other.high), np.where(keep, v.nan, other.nan)
    )


def _binary(name: str, v: Interval, operand: Interval) -> Interval:
    def against(other: Reals) -> Interval:
        turns = [other] if name in ("eq", "ne") else [0]
        return v.map(lambda x: BINARY[name](x, other), turns)

    result = against(operand.low)
    if not np.array_equal(operand.low, operand.high, equal_nan=True):
        result |= against(operand.high)
    if operand.nan.any():
        result |= against(np.where(operand.nan, np.nan, operand.low))
    if name == "div":
        result = result.widened(DIVISION * np.fmin(np.fmax(abs(result.low), abs(result.high)), LARGEST))
        # Vulkan promises nothing for a divisor whose reciprocal is subnormal: devices give 0 for that.
        result |= against(np.where(abs(operand.low) > 1 / SMALLEST, operand.low * np.inf, operand.low))
    return result.in_f32()


def _eltwise(stage: Stage, v: Interval) -> Interval:
    name, a, b = stage.name, stage.a, stage.b
    if name in ("linear", "hardsigmoid"):
        v = _step(_step(v, np.multiply, a), np.add, b)
        return v if name == "linear" else v.map(lambda x: np.clip(x, 0, 1))
    if name == "pow":
        # Vulkan need not keep the sign of a zero, and pow(±0, -3) is ±∞. So allow both zeros.
        v = Interval(np.where(v.low == 0, -0.0, v.low), np.where(v.high == 0, 0.0, v.high), v.nan)
        return _step(_function(name, v, 1, b), np.multiply, a)
    return _function(name, v, a, b)


def _function(name: str, v: Interval, a: float, b: float) -> Interval:
    turns = [0, *(_TURNS[name](np.float64(a), b) if name in _TURNS else [])]
    if name not in _SIZES:
        return v.map(lambda x: ELTWISE[name](x, a, b), turns).in_f32()

    def off_by(error: float) -> Interval:
        def function(x: Reals) -> Any:
            y = ELTWISE[name](x, a, b)
            slack = error * _SIZES[name](x, y, a, b) + np.sign(error) * SMALLEST
            return y + np.nan_to_num(slack, posinf=0, neginf=0)

        return v.map(function, turns)

    return (off_by(-FUNCTION) | off_by(FUNCTION)).in_f32()
