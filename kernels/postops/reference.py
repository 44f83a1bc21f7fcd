"""Post-op chains in NumPy, as a check on the kernels. It shares no code with them, not even the parser."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.special import erfc, expit

Reals = NDArray[np.float64]

ELTWISE: dict[str, Callable[[Reals, float, float], Any]] = {
    "relu": lambda x, a, b: np.where(x > 0, x, a * x) if a else np.maximum(x, 0),
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)),
    "linear": lambda x, a, b: a * x + b,
    "clip": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "pow": lambda x, a, b: a * np.float_power(x, b),
    "gelu_erf": lambda x, a, b: x * erfc(-x / np.sqrt(2)) / 2,
    "gelu_tanh": lambda x, a, b: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x * x * x))) / 2,
    "swish": lambda x, a, b: x * expit(a * x),
    "soft_relu": lambda x, a, b: np.logaddexp(0, a * x) / a,
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "hardsigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "hardswish": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "abs": lambda x, a, b: np.abs(x),
    "exp": lambda x, a, b: np.exp(x),
    "log": lambda x, a, b: np.log(x),
    "sqrt": lambda x, a, b: np.sqrt(x),
    "square": lambda x, a, b: x * x,
    "tanh": lambda x, a, b: np.tanh(x),
    "logistic": lambda x, a, b: expit(x),
    "round": lambda x, a, b: np.rint(x),
}
BINARY: dict[str, Callable[[Reals, Reals], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
    "prelu": lambda x, slope: np.where(x > 0, x, x * slope),
}
# PyTorch's names in oneDNN's notation. Parameters that the text gives replace the first of these.
PYTORCH = {
    "gelu": "gelu_erf",
    "sigmoid": "logistic",
    "silu": "swish:1",
    "relu6": "clip:0:6",
    "leaky_relu": "relu:0.01",
    "softplus": "soft_relu:1",
    "hardtanh": "clip:-1:1",
    "logsigmoid": "soft_relu:-1",
    "selu": "elu:1.67326324:0:1.05070099",
    "identity": "linear:1",
}
POLICIES = {"common": 0, "per_oc": 2, "per_ocic": 3, "per_tensor": 63}
_TYPES = {"f32": "f4", "f16": "f2", "bf16": ml_dtypes.bfloat16, "s8": "i1", "u8": "u1", "s32": "i4"}


@dataclass(frozen=True)
class Stage:
    """One post-op. `sum` keeps its zero point in `b`. What the text does not say about an operand is None."""

    name: str
    a: float = 0.0
    b: float = 0.0
    scale: float = 1.0
    dtype: str | None = None
    mask: int | None = None
    layout: str | None = None
    condition: "Stage | None" = None  # describes the second operand of `select`


def parse(chain: str) -> list[Stage]:
    """Read a chain. A bad one raises a plain ValueError; notation.py is the parser that explains mistakes."""
    texts = re.split(r"(?<!:)(?<![\d.]e)\+", chain.lower()) if chain.strip() else []
    return [_stage(*(field.strip() for field in text.split(":"))) for text in texts]


def operands_of(stages: Sequence[Stage]) -> list[Stage]:
    """A description of each array that the stages take, in order."""
    takers = [stage for stage in stages if stage.name in (*BINARY, "select")]
    return [each for stage in takers for each in (stage, stage.condition) if each]


def _stage(name: str, *fields: str) -> Stage:
    name = re.sub(r"^(eltwise|binary)_|(_v2)?(_dst|_use_dst_for_bwd)?$", "", name).replace(
        "srelu", "soft_relu"
    )
    if name in PYTORCH:
        name, *defaults = PYTORCH[name].split(":")
        fields = (*fields, *defaults[len(fields) :])
    if name == "select":
        other, condition, *_ = *fields, "", ""
        second = _with_operand("condition", "s8", *(condition or "per_tensor").split("."))
        return replace(_with_operand(name, *other.split(".")), condition=second)
    if name in BINARY:
        return _with_operand(name, *[""] * (name == "prelu"), *fields)
    if name != "sum" and name not in ELTWISE:
        raise ValueError(f"unknown stage {name!r}")
    names = ("scale", "b") if name == "sum" else ("a", "b", "scale")
    numbers: dict[str, Any] = {key: float(np.float32(text)) for key, text in zip(names, fields, strict=False)}
    return Stage(name, **numbers, dtype=fields[2] if name == "sum" and fields[2:] else None)


def _with_operand(name: str, dtype: str = "", policy: str = "", tag: str = "any") -> Stage:
    if policy.startswith("per_dim_"):
        mask: int | None = sum(2 ** int(axis) for axis in policy.removeprefix("per_dim_"))
    else:
        mask = POLICIES[policy] if policy in POLICIES else int(policy) if policy else None
    return Stage(name, dtype=dtype or None, mask=mask, layout=None if tag == "any" else tag)


def summand(stage: Stage, old: NDArray[Any] | None) -> NDArray[Any]:
    """The old output as a `sum` stage reads it: the same bits, in the stage's type if it names one."""
    assert old is not None
    return old.view(_TYPES[stage.dtype]) if stage.dtype else old


def post_ops(
    chain: str, values: NDArray[Any], operands: Sequence[NDArray[Any]] = (), old: NDArray[Any] | None = None
) -> Reals:
    """Apply `chain` in f64. `operands` broadcast against `values`; `old` is what `sum` reads."""
    v = values.astype(np.float64)
    remaining = iter(operands)
    with np.errstate(all="ignore"):
        for stage in parse(chain):
            if stage.name == "sum":
                v = v + stage.scale * (summand(stage, old).astype(np.float64) - stage.b)
            elif stage.name == "select":
                other, condition = next(remaining), next(remaining)
                v = np.where(condition != 0, v, other.astype(np.float64))
            elif stage.name in BINARY:
                v = BINARY[stage.name](v, next(remaining).astype(np.float64)).astype(np.float64)
            else:
                v = stage.scale * ELTWISE[stage.name](v, stage.a, stage.b)
    return v


def store(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Round to nearest even. An integer type saturates, and takes NaN as 0."""
    with np.errstate(all="ignore"):
        if np.dtype(dtype).kind in "iu":
            info = np.iinfo(np.dtype(dtype).name)
            values = np.clip(np.rint(np.nan_to_num(values.astype(np.float64))), info.min, info.max)
        return values.astype(dtype)
