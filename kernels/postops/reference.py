"""Post-op chains in NumPy, as a check on the kernels. It shares no code with them, not even the parser."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
POLICIES = {
    "common": 0,
    "per_dim_0": 1,
    "per_oc": 2,
    "per_dim_1": 2,
    "per_dim_01": 3,
    "per_dim_2": 4,
    "per_dim_3": 8,
    "per_tensor": 15,
}
TAGS = dict.fromkeys(["abx", "abcd", "nchw"], "nchw") | dict.fromkeys(["axb", "acdb", "nhwc"], "nhwc")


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


def parse(chain: str) -> list[Stage]:
    """Read a chain. A bad one raises a plain ValueError; notation.py is the parser that explains mistakes."""
    texts = re.split(r"(?<!:)(?<![\d.]e)\+", chain.lower()) if chain.strip() else []
    return [_stage(*(field.strip() for field in text.split(":"))) for text in texts]


def _stage(name: str, *fields: str) -> Stage:
    name = re.sub(r"^(eltwise|binary)_|(_v2)?(_dst)?$", "", name)
    if name in BINARY:
        dtype, policy, tag, *_ = (*[""] * (name == "prelu"), *fields, "", "", "")
        mask = POLICIES[policy] if policy in POLICIES else int(policy) if policy else None
        return Stage(name, dtype=dtype or None, mask=mask, layout=TAGS.get(tag))
    if name != "sum" and name not in ELTWISE:
        raise ValueError(f"unknown stage {name!r}")
    names = ("scale", "b") if name == "sum" else ("a", "b", "scale")
    numbers: dict[str, Any] = {key: float(np.float32(text)) for key, text in zip(names, fields, strict=False)}
    return Stage(name, **numbers)


def post_ops(
    chain: str, values: NDArray[Any], operands: Sequence[NDArray[Any]] = (), old: NDArray[Any] | None = None
) -> Reals:
    """Apply `chain` in f64. `operands` broadcast against `values`; `old` is what `sum` reads."""
    v = values.astype(np.float64)
    remaining = iter(operands)
    with np.errstate(all="ignore"):
        for stage in parse(chain):
            if stage.name == "sum":
                v = v + stage.scale * (np.asarray(old, np.float64) - stage.b)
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
