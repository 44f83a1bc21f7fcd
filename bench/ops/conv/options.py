"""benchdnn's options: which are in force, and the variants of a problem that their lists multiply out to."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

from vkiln.bench.ops.conv import values
from vkiln.bench.ops.conv.descriptors import DescriptorError
from vkiln.bench.ops.conv.spec import Scales, ZeroPoints
from vkiln.bench.ops.conv.values import choice
from vkiln.runtime.errors import UnsupportedError, closest

IMPLS = ("opencl", "glsl", "matrix")
MAX_VARIANTS = 100_000
_RANGES = {"s8": range(-128, 128), "u8": range(256)}

Fields = dict[str, Any]


class Form(NamedTuple):
    """All that the meaning of an option takes from the problem."""

    ndim: int | None = None  # of a convolution's tensors; None for a chain alone
    grouped: bool = False


class Variants(NamedTuple):
    """The fields of a Spec for each combination that vkiln has, and how many others lack what."""

    fields: list[Fields]
    skipped: Counter[str]


Reader = Callable[[str, Form], Fields]


def _types(value: str, form: Form) -> Fields:
    if value.count(":") > 2:
        raise DescriptorError("Expected IN, IN:OUT or IN:WEIGHTS:OUT.")
    source, *others = names = values.types(*value.split(":"))
    if form.ndim and source == "s32":
        raise UnsupportedError("a convolution of s32")
    if others[:-1] not in ([], ["s8" if source == "u8" else source]):
        raise UnsupportedError(f"{source} input with {others[0]} weights")
    return {"dtype": source, "out_dtype": names[-1]}


def _configuration(value: str, form: Form) -> Fields:
    """The older way to give the types, as in u8s8f32."""
    if value.lower().endswith("_wino"):
        raise UnsupportedError("Winograd's algorithm")
    return _types(re.sub(f"({values.ANY_TYPE})(?=.)", r"\1:", value.lower()), form)


def _direction(value: str, _: Form) -> Fields:
    direction = choice(value, ("fwd_b", "fwd_d", "fwd_i", "bwd_d", "bwd_w", "bwd_wb", "bwd_dw"))
    if direction.startswith("bwd"):
        raise UnsupportedError("the backward pass")
    return {"direction": direction}


def _bias(value: str, _: Form) -> Fields:
    return {"bias": None if value.lower() == "undef" else values.types(value)[0]}


def _weights_tag(value: str, _: Form) -> Fields:
    values.check_weights_tag(value)
    return {}


def _impl(value: str, _: Form) -> Fields:
    if not closest(value, IMPLS):
        raise UnsupportedError(f"oneDNN's implementation {value[:80]}")
    return {"impl": choice(value, IMPLS)}


def _no_effect(pattern: str, lacking: str = "(?!)", what: str = "") -> Reader:
    """The values in `pattern` cannot change the result. Those in `lacking` ask for `what`."""

    def read(value: str, _: Form) -> Fields:
        if re.fullmatch(pattern, value, re.IGNORECASE):
            return {}
        if re.fullmatch(lacking, value, re.IGNORECASE):
            raise UnsupportedError(what)
        names = [name for name in f"{pattern}|{lacking}".split("|") if re.fullmatch(r"\w+", name)]
        choice(value, names)
        return {}

    return read


_BOOLEAN, _COUNT = _no_effect("true|false|0|1"), _no_effect("[0-9]+")
_ROUNDED = r"(\+?(src|wei|dst|diff_src|diff_wei|diff_weights|diff_dst):({}))+"

# Each reads one value of a comma list. A problem is skipped for the first thing in this order that it lacks.
_OF_THE_PROBLEM: dict[str, Reader] = {
    "--dir": _direction,
    "--alg": _no_effect(
        "direct|auto|convolution_direct|convolution_auto", "wino|convolution_wino", "Winograd's algorithm"
    ),
    "--dt": _types,
    "--cfg": _configuration,
    "--bia-dt": _bias,
    "--stag": lambda value, _: {"layout": values.layout(value)},
    "--dtag": lambda value, _: {"out_layout": values.layout(value)},
    "--wtag": _weights_tag,
    "--strides": _no_effect("::", "[0-9x]*:[0-9x]*:[0-9x]*", "tensors with strides of their own"),
    "--attr-scales": lambda value, form: {"scales": values.scales(value, form.grouped)},
    "--attr-zero-points": lambda value, _: {"zero_points": values.zero_points(value)},
    "--attr-post-ops": lambda value, form: {"post_ops": values.chain(value, form.ndim)},
    "--attr-fpmath": _no_effect("|strict|tf32|bf16|f16|any|(strict|tf32|bf16|f16|any):(true|false|0|1)"),
    "--attr-acc-mode": _no_effect("|strict|relaxed|any", "f32|f16|s32", "a chosen type for the sums"),
    "--attr-rounding-mode": _no_effect(
        "|" + _ROUNDED.format("environment"),
        _ROUNDED.format("environment|stochastic(:[0-9]+)?"),
        "stochastic rounding",
    ),
    "--attr-dropout": _no_effect("", "[0-9.].*", "dropout"),
    "--attr-scratchpad": _no_effect("|library|user"),
    "--attr-deterministic": _BOOLEAN,
    "--ctx-init": _no_effect(".*"),
    "--ctx-exe": _no_effect(".*"),
    "--impl": _impl,
    "--tile": lambda value, _: {"tile": value},
}
# --reset leaves these alone.
_OF_THE_RUN: dict[str, Reader] = {
    "--global-impl": _impl,
    "--mode": _no_effect("c|p|f|cp|pc|s|b|r|i", "l", "--mode=L; use --list"),
    "--mode-modifier": _no_effect("[pm]*"),
    "--engine": _no_effect("cpu|gpu|(cpu|gpu):[0-9]+"),
    "--cold-cache": _no_effect("none", "(wei|all|custom).*", "--cold-cache; use --cold"),
    "--start": _no_effect("0", "[0-9]+", "--start; use --match"),
    "--cpu-isa-hints": _no_effect("none|no_hints|prefer_ymm"),
    "--memory-kind": _no_effect("usm|buffer|usm_device|usm_shared"),
    "--stream-kind": _no_effect("def|in_order|out_of_order"),
    "--execution-mode": _no_effect("direct|graph"),
    "--max-ms-per-prb": _no_effect("[0-9.e]+"),
    **dict.fromkeys(["--perf-template", "--summary"], _no_effect(".*")),
    **dict.fromkeys(["--fix-times-per-prb", "--repeats-per-prb", "--verbose"], _COUNT),
    **dict.fromkeys(["--allow-enum-tags-only", "--attr-same-pd-check", "--canonical"], _BOOLEAN),
    **dict.fromkeys(["--check-ref-impl", "--fast-ref", "--fast-ref-gpu", "--mem-check"], _BOOLEAN),
}
_READERS = _OF_THE_PROBLEM | _OF_THE_RUN
NAMES = [*_READERS, "--skip-impl", "--global-skip-impl", "--mb", "--match"]


class Options:
    """The options in force."""

    def __init__(self) -> None:
        self._lists: dict[str, list[str]] = {}
        self.reset()

    def reset(self) -> None:
        self._lists = {name: listed for name, listed in self._lists.items() if name in _OF_THE_RUN}
        self._variants: dict[Form, Variants] = {}
        self.batch_sizes = [0]
        self.pattern = re.compile("")

    def set(self, name: str, text: str) -> None:
        """An empty `text` restores the default."""
        listed = [text] if name == "--tile" else [value.strip("'\"") for value in text.split(",")]
        try:
            if name == "--match":
                self.pattern = re.compile(text)
            elif name == "--mb":
                self.batch_sizes = list(map(_batch_size, listed)) if text else [0]
            elif name.endswith("skip-impl"):
                self._store(name.replace("skip-", ""), _other_impls(listed))
            else:
                self._store(name, listed if text else [])
        except (DescriptorError, re.error) as error:
            raise DescriptorError(f"{name}: {error}") from None

    def _store(self, name: str, listed: list[str]) -> None:
        for value in listed:
            _read(name, value, Form())  # a mistake is reported where it stands
        self._lists.pop({"--dt": "--cfg", "--cfg": "--dt"}.get(name, name), None)
        self._lists[name] = listed
        self._variants = {}

    @property
    def combinations(self) -> int:
        return prod(len(listed) or 1 for listed in self._lists.values())

    def variants(self, form: Form) -> Variants:
        """Worked out once for all the problems that follow the same options."""
        if form not in self._variants:
            if self.combinations * len(self.batch_sizes) > MAX_VARIANTS:
                raise DescriptorError(f"The lists multiply out to more than {MAX_VARIANTS:,} variants.")
            found = self._variants[form] = Variants([], Counter())
            for outcome in self._outcomes(form):
                if isinstance(outcome, str):
                    found.skipped[outcome] += 1
                else:
                    found.fields.append(outcome)
        return self._variants[form]

    def _outcomes(self, form: Form) -> Iterator[Fields | str]:
        names = [name for name in _READERS if self._lists.get(name)]
        if "--global-impl" in names and "--impl" in names:
            names.remove("--impl")
        for parts in product(*([_read(name, value, form) for value in self._lists[name]] for name in names)):
            fields: Fields = {}
            for part in parts:
                if isinstance(part, str):
                    yield part
                    break
                fields |= part
            else:
                yield _combined(fields, form)


@lru_cache(maxsize=4096)
def _read(name: str, value: str, form: Form) -> Fields | str:
    """The fields that a value sets, or else what vkiln lacks for it."""
    try:
        return _READERS[name](value, form)
    except UnsupportedError as error:
        return str(error)


def _combined(fields: Fields, form: Form) -> Fields | str:
    """Settle what several options decide together."""
    if direction := fields.pop("direction", None):
        fields["bias"] = "f32" if direction == "fwd_b" else fields.get("bias")
    layouts = {fields.pop("layout", None), fields.pop("out_layout", None)} - {None}
    if len(layouts) > 1:
        return "different layouts for input and output"
    scales, zero_points = fields.get("scales", Scales()), fields.get("zero_points", ZeroPoints())
    if not form.ndim and (scales != Scales() or any(zero_points)):
        return "scales or zero points on a chain alone"
    if any(zero_points) and fields.get("dtype") not in ("s8", "u8"):
        return "zero points with floating-point input"
    for zero_point, name in zip(zero_points, ("dtype", "out_dtype"), strict=True):
        if zero_point and fields[name] in _RANGES and zero_point not in _RANGES[fields[name]]:
            return "a zero point outside its tensor's type"
    return fields | {"layout": layouts.pop() if layouts else "nchw"}


def _batch_size(value: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", value):
        raise DescriptorError(f"{value[:80]!r} is not a batch size.")
    return int(value)


def _other_impls(skipped: list[str]) -> list[str]:
    """The implementations that are left. If all are, the list is empty, and the host still chooses."""
    ours = [choice(name, IMPLS) for name in skipped if closest(name, IMPLS)]
    if set(ours) == set(IMPLS):
        raise DescriptorError("It leaves no implementation.")
    return [name for name in IMPLS if ours and name not in ours]
