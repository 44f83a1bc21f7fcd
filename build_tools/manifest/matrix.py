"""The part of a manifest that spans a matrix: defines, axes and exclusions."""

import re
from collections import Counter
from math import isfinite, prod

from vkiln.build_tools.manifest.fields import Field
from vkiln.build_tools.manifest.kernel import Axis, Exclusion
from vkiln.build_tools.recipe import Defines
from vkiln.runtime.errors import suggest
from vkiln.runtime.library_format import AxisValue, find_value, spell

MAX_VARIANTS = 100_000
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
MACRO = re.compile(rf"{IDENTIFIER.pattern}(\([\w, ]*\))?", re.ASCII)


def parse_defines(table: Field) -> Defines:
    for name, field in table.items():
        if not MACRO.fullmatch(name):
            raise field.error("not a macro name. Use letters, digits and underscores.")
    return {name: _macro_text(_scalar(field)) for name, field in table.items()}


def parse_axes(kernel: Field, fields: dict[str, Field]) -> list[Axis]:
    sizes = {name: _size(field) for name, field in fields.items()}
    if (count := prod(sizes.values())) > MAX_VARIANTS:
        shape = " × ".join(f"{size:,} {name}" for name, size in sizes.items())
        raise kernel.get("axes").error(
            f"{shape} make {count:,} variants, and the limit is {MAX_VARIANTS:,}. "
            "Turn an axis into a specialisation constant or an argument."
        )
    axes = [_axis(name, field) for name, field in fields.items()]
    owners: dict[str, str] = {}
    for axis in axes:
        for macro in sorted({macro for defines in axis.defines for macro in defines}):
            if owners.setdefault(macro, axis.name) != axis.name:
                raise fields[axis.name].error(
                    f"defines {macro}, as the axis {owners[macro]} does. Rename one."
                )
    return axes


def parse_exclusion(rule: Field, axes: list[Axis]) -> Exclusion:
    names = [axis.name for axis in axes]
    if not rule.of(dict):
        raise rule.error(f"names no axis, so it would exclude every variant.{suggest('', names)}")
    exclusion = {}
    for name, field in rule.items():
        if name not in names:
            raise field.error(f"there is no such axis.{suggest(name, names)}")
        if field.value == []:
            raise field.error("names no value. List at least one, or remove the exclusion.")
        wanted = field.elements() if isinstance(field.value, list) else [field]
        position = names.index(name)
        exclusion[position] = {_position(axes[position], value) for value in wanted}
    return exclusion


def _position(axis: Axis, wanted: Field) -> int:
    position = find_value(axis.values, _scalar(wanted))
    if position is None:
        text = spell(wanted.value)
        raise wanted.error(f"the axis has no value {text}.{suggest(text, map(spell, axis.values[:100]))}")
    return position


def _range(axis: Field) -> range | None:
    # A named value is always a table, so one may be called "range".
    if not isinstance(axis.value, dict) or isinstance(axis.value.get("range", {}), dict):
        return None
    axis.allow_only(["range", "step"])
    ends = [end.of(int) for end in axis.get("range").elements()]
    if len(ends) != 2:
        raise axis.get("range").error("expected [first, last], such as [0, 32].")
    if (step := axis.get("step", 1)).of(int) < 1:
        raise step.error("must be at least 1.")
    if ends[0] > ends[1]:
        raise axis.error(f"the axis is empty, as {ends[0]} is above {ends[1]}. Did you mean {ends[::-1]}?")
    return range(ends[0], ends[1] + 1, step.value)


def _size(axis: Field) -> int:
    if (values := _range(axis)) is not None:
        return (values[-1] - values[0]) // values.step + 1  # len() overflows
    if not isinstance(axis.value, list | dict):
        raise axis.error(f"expected a list, a range or named values. Did you mean [{axis.value!r}]?")
    if not axis.value:
        raise axis.error("the axis is empty. Give it at least one value, or remove it.")
    return len(axis.value)


def _axis(name: str, axis: Field) -> Axis:
    if not IDENTIFIER.fullmatch(name):
        raise axis.error("not an axis name. Use letters, digits and underscores.")
    span = _range(axis)
    if span is None and isinstance(axis.value, dict):
        for key, field in axis.items():
            if not isinstance(field.value, dict):
                hint = suggest(key, ["range"]) if isinstance(field.value, list) else ""
                raise field.error(f'a named value is a table of defines, such as {{ T = "float" }}.{hint}')
        return Axis(name, list(axis.value), [parse_defines(field) for _, field in axis.items()])
    values: list[AxisValue] = list(span) if span else [_scalar(field) for field in axis.elements()]
    for counts in Counter(values), Counter(map(spell, values)):
        if repeated := [value for value, count in counts.items() if count > 1]:
            raise axis.error(f"the value {spell(repeated[0])} is listed twice. Remove one.")
    return Axis(name, values, [{name: _macro_text(value)} for value in values])


def _scalar(field: Field) -> AxisValue:
    value = field.value
    if not isinstance(value, AxisValue) or (isinstance(value, float) and not isfinite(value)):
        raise field.error("expected a string, a finite number, true or false.")
    if isinstance(value, str) and re.search(r"[\n\r\0]|\\\Z", value):
        raise field.error("a define must fit on one line, and cannot end in a backslash.")
    return value


def _macro_text(value: AxisValue) -> str:
    """true and false become 1 and 0, which both `#if` and C understand."""
    return str(int(value) if isinstance(value, bool) else value)
