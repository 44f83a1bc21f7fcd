"""The values of benchdnn's options. A mistake is a DescriptorError; what vkiln lacks, an UnsupportedError."""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

import vkiln
from vkiln.bench.ops.conv.descriptors import DescriptorError
from vkiln.bench.ops.conv.spec import Scales, ZeroPoints
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError, suggest

TYPES = ("f32", "f16", "bf16", "s8", "u8", "s32")
_OTHER_TYPES = ("f64", "f8_e5m2", "f8_e4m3", "f4_e2m1", "f4_e3m0", "e8m0", "s4", "u4", "s64")
ANY_TYPE = "|".join(TYPES + _OTHER_TYPES)

_LAYOUTS = {
    **dict.fromkeys(["nchw", "ncw", "ncdhw", "abx", "abc", "abcd", "abcde"], "nchw"),
    **dict.fromkeys(["nhwc", "nwc", "ndhwc", "axb", "acb", "acdb", "acdeb"], "nhwc"),
    "any": None,
}
_ACTIVATION_AXES = ("ncw", "nchw", "ncdhw")
_WEIGHT_AXES = ("oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw")
_LETTERED_AXES = ("abx", "abcx", "abc", "abcd", "abcde", "abcdef")

_COMMON = ("common", "host_scalar", "0")
_POLICIES = (
    *_COMMON,
    *("per_oc", "per_ocic", "per_tensor", "mx", "dynamic_fp"),
    *("per_dim_0", "per_dim_1", "per_dim_01", "per_dim_2", "per_dim_3"),
)
_TENSORS = ("src", "src0", "src1", "wei", "dst", "attr_post_op_dw_wei", "attr_post_op_dw_dst")

_ZERO_BY_DEFAULT = re.compile("(elu|linear|clip|clip_v2|pow|swish|hardsigmoid|hardswish)(_dst)?")


def choice(value: str, names: Collection[str]) -> str:
    if value.lower() not in names:
        raise DescriptorError(f"{value[:80]!r} is not one of its values.{suggest(value[:80], names)}")
    return value.lower()


def types(*values: str) -> list[str]:
    names = [choice(value, TYPES + _OTHER_TYPES) for value in values]
    for name in names:
        if name not in TYPES:
            raise UnsupportedError(f"the type {name}")
    return names


def layout(tag: str) -> str | None:
    """The layout of an input or an output. None leaves it open."""
    if tag.lower() not in _LAYOUTS:
        named = _ACTIVATION_AXES if re.search("[0-9]", tag) or tag.lower() == "chwn" else ()
        if _orders(tag, (*named, *_LETTERED_AXES)):
            raise UnsupportedError(f"the layout {tag}")
    return _LAYOUTS[choice(tag, _LAYOUTS)]


def check_weights_tag(tag: str) -> None:
    if not _orders(tag, (*_WEIGHT_AXES, *_LETTERED_AXES)):
        choice(tag, ("any", "oihw", "hwio", "goihw", "abx", "xba"))


def _orders(tag: str, namings: Collection[str]) -> bool:
    """Whether `tag` is an order of the axes of one of `namings`, and then any blocks, as in aBx16b."""
    parts = re.fullmatch("([a-z]+)(?:[0-9]+[a-z])*", tag.lower())
    return parts is not None and sorted(parts[1]) in map(sorted, namings)


def scales(text: str, grouped: bool) -> Scales:
    per_filter = ("per_oc", "per_dim_01", "3") if grouped else ("per_oc", "per_dim_0", "1")
    found: dict[str, Any] = {}
    for tensor, policy, number, dtype in list(_entries(text)):
        types(dtype or "f32")
        if tensor in Scales._fields and number is not None:
            with np.errstate(over="ignore"):
                stored = float(np.array(number).astype(DTYPES[dtype or "f32"]))
            if not 0 < stored < math.inf:
                raise UnsupportedError("a scale that is not a positive number of its type")
            found[tensor] = number if dtype in ("", "f32") else stored
        elif tensor == "wei" and policy in per_filter and dtype in ("", "f32"):
            found[tensor] = "per_oc"
        else:
            raise UnsupportedError(f"the scales {tensor}:{policy}{f':{dtype}' * bool(dtype)}")
    return Scales(**found)


def zero_points(text: str) -> ZeroPoints:
    found = {}
    for tensor, policy, number, _ in list(_entries(text)):
        if number is not None and not (number.is_integer() and abs(number) < 2**31):
            raise DescriptorError(f"A zero point is a whole number of 32 bits, not {number:g}.")
        if tensor in ZeroPoints._fields and number is not None:
            found[tensor] = int(number)
        elif number != 0:
            raise UnsupportedError(f"the zero points {tensor}:{policy}")
    return ZeroPoints(**found)


def _entries(text: str) -> Iterator[tuple[str, str, float | None, str]]:
    """The parts of each TENSOR:POLICY[:VALUE][:TYPE[:GROUPS]]. Only a common policy has a value."""
    for entry in _split(text):
        tensor, policy, *rest = entry.split(":") if ":" in entry else (entry, "")
        tensor, number = choice(tensor, _TENSORS).removesuffix("0"), None
        policy = policy if policy.isdecimal() else choice(policy, _POLICIES)
        if policy in _COMMON:
            if not (rest and re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", rest[0])):
                raise DescriptorError(f"{entry[:80]!r} needs a number, as in {tensor}:{policy}:2.")
            number = float(rest.pop(0))
        dtype = choice(rest.pop(0), TYPES + _OTHER_TYPES) if rest else ""
        if rest and (number is not None or not re.fullmatch("[0-9]+(x[0-9]+)*", ":".join(rest))):
            raise DescriptorError(f"{entry[:80]!r} has too many parts.")
        yield tensor, ":".join([policy, *rest]), number, dtype


def chain(text: str, ndim: int | None) -> str:
    """benchdnn's post-ops after a convolution of `ndim` axes, restated for Conv2d. None is a chain alone."""
    from vkiln.bench.ops.common.four_axes import in_four_axes  # late import: it loads Vulkan

    text = "+".join(f"{stage}:0" if _ZERO_BY_DEFAULT.fullmatch(stage) else stage for stage in _split(text))
    try:
        vkiln.Chain(text)
        return text if ndim is None else in_four_axes(text, ndim)
    except ArgumentError as error:
        raise DescriptorError(str(error)) from None
    except UnsupportedError as error:  # without the stage's place and text, so that like ones add up
        raise UnsupportedError(f"a post-op: {str(error).rpartition(': ')[2]}") from None


def _split(text: str) -> list[str]:
    """At each +, except the sign of a number or of its exponent."""
    return re.split(r"(?<!:)(?<![0-9.]e)\+", text.lower()) if text else []
