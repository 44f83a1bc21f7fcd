"""Reads oneDNN's notation for post-ops, such as `mul:f32:per_oc+sum:0.5+relu`."""

import math
import re
from dataclasses import dataclass

from vkiln.kernels.postops.tags import MAX_AXES, parse_tag
from vkiln.kernels.tensors import ELEMENT_TYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError, suggest
from vkiln.runtime.parsing import one_of

MAX_STAGES = 32
_LARGEST_F32 = 3.4028235e38

_BINARY = ("add", "sub", "mul", "div", "min", "max", "ge", "gt", "le", "lt", "eq", "ne")
_PLAIN = (
    *("relu", "gelu_erf", "gelu_tanh", "mish", "abs", "exp", "log"),
    *("sqrt", "square", "tanh", "logistic", "round"),
)
# These stages are refused without parameters, where oneDNN would silently take 0. The error suggests the
# values given here. With the prefix `eltwise_` they do take 0, as oneDNN's logs leave out zeros.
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
# PyTorch's names: the stage, its fixed parameters, and the defaults of those that the text may give.
_PYTORCH: dict[str, tuple[str, tuple[float, ...], dict[str, float]]] = {
    "gelu": ("gelu_erf", (), {}),
    "sigmoid": ("logistic", (), {}),
    "silu": ("swish", (1,), {}),
    "relu6": ("clip", (0, 6), {}),
    "leaky_relu": ("leaky_relu", (), {"negative_slope": 0.01}),
    "softplus": ("soft_relu", (), {"beta": 1}),
    "hardtanh": ("clip", (), {"min_val": -1, "max_val": 1}),
    "logsigmoid": ("soft_relu", (-1,), {}),
    "selu": ("elu", (1.6732632423543772, 0, 1.0507009873554805), {}),
    "identity": ("linear", (1, -0.0), {}),
}
_NAMES = ("sum", "prelu", "select", *_BINARY, *_PLAIN, *_NEED_PARAMETERS, *_PYTORCH)
# Functions that are spelt much like a stage, which must not be suggested in their place.
_OTHER_FUNCTIONS = re.compile(
    r"(c|rr|cr)elu|(re|ge|swi)?glu|(quick|fast)_?gelu|(log_?)?soft(max|min|sign)|(hard|soft|tanh)shrink"
    r"|a?(sin|cos|tan)|a?(sin|cos)h|atanh|exp(2|m1|it)|log(2|10|1p|it)|rsqrt|sign|neg|erfc?|mod|and|mean"
)

_POLICIES = ("common", "per_oc", "per_ocic", "per_tensor", "per_dim_01", *map("per_dim_{}".format, range(6)))
_UNSUPPORTED_TYPES = ("f64", "s64", "f8_e5m2", "f8_e4m3", "f4_e2m1", "f4_e3m0", "e8m0", "s4", "u4")


@dataclass(frozen=True)
class Operand:
    """What the text says about an array that a stage reads. What it does not say is None."""

    dtype: str | None = None
    policy: int | str | None = None  # a mask, or a name whose mask depends on the output
    tag: str | None = None


@dataclass(frozen=True)
class Stage:
    """One post-op. `sum` keeps its scale in `a` and its zero point in `b`."""

    text: str
    operation: str
    a: float = 0.0
    b: float = 0.0
    scale: float = 1.0
    operands: tuple[Operand, ...] = ()
    sum_dtype: str | None = None  # the type as which `sum` reads the output's bits

    @property
    def length(self) -> int:
        """How many of a kernel's STAGES it takes. Each of those reads at most one array."""
        return max(1, len(self.operands))


def parse_chain(text: str) -> tuple[Stage, ...]:
    """Split a chain into stages.

    A mistake raises ArgumentError. A chain that only oneDNN runs raises UnsupportedError.
    """
    if not isinstance(text, str):
        raise ArgumentError(f"Post-ops are text such as 'mul+relu', not {type(text).__name__}.")
    if not text.strip():
        return ()
    # Split at each +, except the sign of a number or of its exponent.
    parts = re.split(r"(?<!:)(?<![\d.][eE])\+", text, maxsplit=MAX_STAGES)
    if len(parts) > MAX_STAGES:
        raise ArgumentError(f"A chain has at most {MAX_STAGES} stages, and this one has more.")
    stages, unsupported = [], []
    for number, part in enumerate(map(str.strip, parts), 1):
        try:
            stages.append(_stage(part))
        except ArgumentError as error:
            raise ArgumentError(f"Post-op {number}, {part[:80]!r}: {error}") from None
        except UnsupportedError as error:  # a mistake in a later stage comes first
            unsupported.append(f"Post-op {number}, {part[:80]!r}: {error}")
    if sum(stage.length for stage in stages) > MAX_STAGES:
        unsupported.append(f"A chain has at most {MAX_STAGES} stages, and each select counts as two.")
    if unsupported:
        raise UnsupportedError(unsupported[0])
    return tuple(stages)


def _stage(text: str) -> Stage:
    spelt, *fields = (field.strip() for field in text.lower().split(":"))
    name = re.sub(r"^(eltwise|binary)_|_(dst|use_dst_for_bwd)$", "", spelt)
    name = "soft_relu" if name == "srelu" else name
    if name == "sum":
        dtype = _fields(fields, "scale", "zero_point", "dtype")[2]
        scale, zero_point = _numbers(fields[:2], scale=1, zero_point=0)
        return Stage(text, name, scale, zero_point, sum_dtype=_dtype(dtype))
    if name == "prelu":
        return Stage(text, name, operands=(_operand(None, *_fields(fields, "policy")),))
    if name == "select":
        other, condition = (
            [] if field is None else field.split(".")
            for field in _fields(fields, "dtype.policy.tag", "policy.tag")
        )
        first = _operand(*_fields(other, "dtype", "policy", "tag"))
        return Stage(text, name, operands=(first, _operand(None, *_fields(condition, "policy", "tag"))))
    if name in _BINARY:
        if len(fields) == 4 and re.fullmatch(r"\d+(x\d+)*", fields[3]):
            raise UnsupportedError("An operand with strides is not supported.")
        return Stage(text, name, operands=(_operand(*_fields(fields, "dtype", "policy", "tag")),))
    if name in _PYTORCH:
        operation, fixed, defaults = _PYTORCH[name]
        numbers = [*fixed, *_numbers(fields, infinite=operation == "clip", **defaults)]
        a, b, scale = numbers + [0.0, 0.0, 1.0][len(numbers) :]
        return Stage(text, operation, a, b, scale)
    if name in _NEED_PARAMETERS and not fields and not spelt.startswith("eltwise_"):
        raise ArgumentError(f"{name} needs parameters. The usual ones are {name}:{_NEED_PARAMETERS[name]}.")
    if name in _PLAIN or name in _NEED_PARAMETERS:
        a, b, scale = _numbers(fields, a=0, b=0, scale=1, infinite=name.startswith("clip"))
        return Stage(text, "leaky_relu" if name == "relu" and a else name.removesuffix("_v2"), a, b, scale)
    if re.match(r"dw(_|$)", name):
        if not re.fullmatch(r"dw[_:]k\d+s\d+p\d+(:\w+)?", text.lower()):
            raise ArgumentError("A dw stage is written as dw:k3s1p1 or dw:k3s1p1:u8.")
        raise UnsupportedError("oneDNN's dw stage is not supported.")
    if not name:
        raise ArgumentError("The stage has no name. Is there a + too many?")
    if _OTHER_FUNCTIONS.fullmatch(name):
        raise ArgumentError(f"No stage computes {name}. Choose from: {', '.join(_NAMES)}.")
    raise ArgumentError(f"Unknown stage.{suggest(name, _NAMES)}")


def _fields(given: list[str], *names: str) -> list[str | None]:
    if len(given) > len(names):
        raise ArgumentError(f"Too many parameters. It takes: {', '.join(names) or 'none'}.")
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


def _operand(dtype: str | None, policy: str | None, tag: str | None = None) -> Operand:
    checked_policy = _policy(policy)
    checked_tag = None if tag in (None, "any") else parse_tag(tag, "tag")
    return Operand(_dtype(dtype), checked_policy, checked_tag)


def _dtype(name: str | None) -> str | None:
    if name in _UNSUPPORTED_TYPES:
        raise UnsupportedError(f"The operand type {name} is not supported.")
    return None if name is None else one_of(name, ELEMENT_TYPES, "operand type")


def _policy(text: str | None) -> int | str | None:
    if text is None:
        return None
    if re.fullmatch(r"[0-9]{1,9}", text):
        if int(text) >> MAX_AXES:
            raise ArgumentError(
                f"A mask has a bit for each axis, so is at most {2**MAX_AXES - 1}, not {text}."
            )
        return int(text)
    if re.fullmatch(r"per_dim_(?=.)0?1?2?3?4?5?", text):
        return sum(1 << int(axis) for axis in text.removeprefix("per_dim_"))
    return 0 if text == "common" else one_of(text, _POLICIES, "policy")
