"""Reads oneDNN's notation for post-ops, such as `mul:f32:per_oc+sum:0.5+relu`."""

import math
import re
from dataclasses import dataclass

from vkiln.kernels.tensors import ELEMENT_TYPES
from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.parsing import one_of

MAX_STAGES = 32
_LARGEST_F32 = 3.4028235e38

_BINARY = ("add", "sub", "mul", "div", "min", "max", "ge", "gt", "le", "lt", "eq", "ne")
_PLAIN = (
    *("relu", "gelu_erf", "gelu_tanh", "mish", "abs", "exp", "log"),
    *("sqrt", "square", "tanh", "logistic", "round"),
)
# These stages are refused without parameters, where oneDNN would silently take 0. The error suggests the
# values given here.
_NEED_PARAMETERS = {
    "elu": "1",
    "linear": "1:0",
    "clip": "0:6",
    "clip_v2": "0:6",
    "pow": "1:2",
    "swish": "1",
    "soft_relu": "1",
    "hardsigmoid": "0.16666667:0.5",
    "hardswish": "0.16666667:0.5",
}
_POLICIES = {
    "common": "",
    "per_dim_0": "n",
    "per_oc": "c",
    "per_dim_1": "c",
    "per_dim_01": "nc",
    "per_dim_2": "h",
    "per_dim_3": "w",
    "per_tensor": "nchw",
}
_TAGS = {
    "abx": "nchw",
    "abcd": "nchw",
    "nchw": "nchw",
    "axb": "nhwc",
    "acdb": "nhwc",
    "nhwc": "nhwc",
    "any": None,
}


@dataclass(frozen=True)
class Stage:
    """One post-op. The operand's `dtype`, `axes` and `layout` are None where the text does not give them."""

    text: str
    operation: str
    a: float = 0.0
    b: float = 0.0
    scale: float = 1.0
    dtype: str | None = None
    axes: str | None = None  # those of "nchw" along which the operand varies
    layout: str | None = None

    @property
    def takes_operand(self) -> bool:
        return self.operation in (*_BINARY, "prelu")


def parse_chain(text: str) -> tuple[Stage, ...]:
    """Split a chain into stages, or raise an ArgumentError that names the bad one."""
    if not isinstance(text, str):
        raise ArgumentError(f"Post-ops are text such as 'mul+relu', not {type(text).__name__}.")
    if not text.strip():
        return ()
    # Split at each +, except the sign of a number or of its exponent.
    parts = re.split(r"(?<!:)(?<![\d.][eE])\+", text, maxsplit=MAX_STAGES)
    if len(parts) > MAX_STAGES:
        raise ArgumentError(f"A chain has at most {MAX_STAGES} stages, and this one has more.")
    return tuple(_parse_stage(part.strip(), number) for number, part in enumerate(parts, 1))


def _parse_stage(text: str, number: int) -> Stage:
    name, *fields = (field.strip() for field in text.lower().split(":"))
    name = name.removeprefix("eltwise_").removeprefix("binary_").removesuffix("_dst")
    try:
        return _stage(text, name, fields)
    except ArgumentError as error:
        raise ArgumentError(f"Post-op {number}, {text[:80]!r}: {error}") from None


def _stage(text: str, name: str, fields: list[str]) -> Stage:
    if name == "sum":
        scale, zero_point = _numbers(fields, scale=1, zero_point=0)
        return Stage(text, name, scale, zero_point)
    if name == "prelu":
        (policy,) = _fields(fields, "policy")
        return Stage(text, name, axes=_axes(policy))
    if name in _BINARY:
        dtype, policy, tag = _fields(fields, "dtype", "policy", "tag")
        return Stage(
            text,
            name,
            dtype=None if dtype is None else one_of(dtype, ELEMENT_TYPES, "operand type"),
            axes=_axes(policy),
            layout=None if tag is None else _TAGS[one_of(tag, tuple(_TAGS), "tag")],
        )
    if name in _NEED_PARAMETERS and not fields:
        raise ArgumentError(f"{name} needs parameters. The usual ones are {name}:{_NEED_PARAMETERS[name]}.")
    if name in _PLAIN or name in _NEED_PARAMETERS:
        a, b, scale = _numbers(fields, a=0, b=0, scale=1, infinite=name.startswith("clip"))
        return Stage(text, "leaky_relu" if name == "relu" and a else name.removesuffix("_v2"), a, b, scale)
    if name == "select" or re.match(r"dw(_|$)", name):
        raise ArgumentError(f"oneDNN's {name} stage is not supported.")
    if not name:
        raise ArgumentError("The stage has no name. Is there a + too many?")
    raise ArgumentError(
        f"Unknown stage.{suggest(name, ('sum', 'prelu', *_BINARY, *_PLAIN, *_NEED_PARAMETERS))}"
    )


def _fields(given: list[str], *names: str) -> list[str | None]:
    if len(given) > len(names):
        raise ArgumentError(f"Too many parameters. It takes only: {', '.join(names)}.")
    return [*given, *[None] * (len(names) - len(given))]


def _numbers(given: list[str], *, infinite: bool = False, **defaults: float) -> list[float]:
    numbers = []
    for (name, default), field in zip(defaults.items(), _fields(given, *defaults), strict=True):
        try:
            number = float(default if field is None else field)
        except ValueError:
            raise ArgumentError(f"{name} must be a number, not {field!r}.") from None
        if not (abs(number) <= _LARGEST_F32 or (infinite and math.isinf(number))):
            raise ArgumentError(f"{name} must be a finite f32 number, not {field!r}.")
        numbers.append(number)
    return numbers


def _axes(policy: str | None) -> str | None:
    if policy is None:
        return None
    if not re.fullmatch(r"[0-9]{1,9}", policy):
        return _POLICIES[one_of(policy, tuple(_POLICIES), "policy")]
    if int(policy) > 15:
        raise ArgumentError(f"A mask has a bit for each of N, C, H and W, so is at most 15, not {policy}.")
    return "".join(axis for bit, axis in enumerate("nchw") if int(policy) >> bit & 1)
