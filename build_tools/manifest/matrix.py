"""The part of a manifest that spans a matrix: axes and exclusions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from vkiln.build_tools.manifest.fields import Field
from vkiln.build_tools.manifest.settings import IDENTIFIER, SETTING_KEYS, SUBGROUP_KEYS, check_table, scalar
from vkiln.runtime.errors import suggest
from vkiln.runtime.library_format import AxisValue, find_value, spell

MAX_VARIANTS = 100_000
SHAPES = {"source": r"\.[A-Za-z]", "target": "(?i)vulkan", "flags": r"^\[|^-[A-Za-z-]"}  # of settings' values

Exclusion = dict[int, set[int]]  # for some of the axes, the positions that match


@dataclass(frozen=True)
class Axis:
    name: str
    values: list[AxisValue]
    defines: list[Field]  # for each value, the table of what it defines


def parse_axes(kernel: Field, fields: dict[str, Field]) -> list[Axis]:
    fields = {name: _with_names_as_tables(field) for name, field in fields.items()}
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
        for macro in sorted({macro for defines in axis.defines for macro in defines.value}):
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
    position = find_value(axis.values, scalar(wanted))
    if position is None:
        text = spell(wanted.value)
        raise wanted.error(f"the axis has no value {text}.{suggest(text, map(spell, axis.values[:100]))}")
    return position


def is_shorthand(axis: Field) -> bool:
    """Whether a table is a range or a list of names."""
    return isinstance(axis.value, dict) and any(
        isinstance(axis.value.get(k), list) for k in ("range", "names")
    )


def is_range(axis: Field) -> bool:
    # A named value is always a table, so one may be called "range".
    return isinstance(axis.value, dict) and not isinstance(axis.value.get("range", {}), dict)


def _range(axis: Field) -> range | None:
    if not is_range(axis):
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
                hint = suggest(key, ["range", "names"]) if isinstance(field.value, list) else ""
                raise field.error(f'a named value is a table of defines, such as {{ T = "float" }}.{hint}')
            _refuse_settings(name, key, field)
            check_table(field, "defines")
        return Axis(name, list(axis.value), [field for _, field in axis.items()])
    values: list[AxisValue] = list(span) if span else [scalar(field) for field in axis.elements()]
    _refuse_repeats(axis, values)
    return Axis(name, values, [Field(axis.file, axis.key, {name: value}) for value in values])


def _with_names_as_tables(axis: Field) -> Field:
    """`{ names = ["a", "b"] }` is short for `{ a = {}, b = {} }`."""
    if not is_shorthand(axis) or is_range(axis):
        return axis
    axis.allow_only(["names"])
    names = [field.of(str) for field in axis.get("names").elements()]
    _refuse_repeats(axis, names)
    return Field(axis.file, axis.key, {name: {} for name in names})


def _refuse_repeats(axis: Field, values: Sequence[AxisValue]) -> None:
    for counts in Counter(values), Counter(map(spell, values)):
        if repeated := [value for value, count in counts.items() if count > 1]:
            raise axis.error(f"the value {spell(repeated[0])} is listed twice. Remove one.")


def _refuse_settings(axis: str, value: str, defines: Field) -> None:
    """Refuse what looks like a setting, as it would silently be a macro. `target = 3` stays a macro."""
    for key, field in defines.items():
        is_number = type(field.value) in (int, float)
        # Released manifests may define macros with the names of the subgroup keys.
        is_setting = key in SETTING_KEYS and key not in SUBGROUP_KEYS
        if is_setting and not is_number and re.search(SHAPES.get(key, ""), str(field.value)):
            raise field.error(
                f"a named value holds only defines, so this would define a macro called {key}. To set "
                f'`{key}` for some variants, write when = [{{ if = "{axis} == {value!r}", {key} = … }}].'
            )
