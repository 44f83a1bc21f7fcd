"""The keys that say how a variant is compiled, which a kernel and its `when` rules can both set."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import isfinite
from pathlib import Path

from vkiln.build_tools.languages import language_of, languages
from vkiln.build_tools.manifest.fields import Field
from vkiln.build_tools.recipe import DEFAULT_TARGET, SPIRV_OF_TARGET, Recipe
from vkiln.runtime import paths
from vkiln.runtime.library_format import AxisValue, ConstantValue, as_subgroup_size

SHIPPED_PREFIX = "vkiln:"
PATH_KEYS = ["source", "include"]
RECIPE_KEYS = [*PATH_KEYS, "language", "entry", "target", "flags", "optimize", "preserve_nan"]
SUBGROUP_KEYS = ["subgroup_size", "full_subgroups"]
SETTING_KEYS = [*RECIPE_KEYS, *SUBGROUP_KEYS, "defines", "constants"]
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
MACRO = re.compile(rf"{IDENTIFIER.pattern}(\([\w, ]*\))?", re.ASCII)

Settings = Mapping[str, Field]  # by key


def parse_recipe(settings: Settings) -> Recipe:
    """`settings` has a source, and no expression left in it."""
    language = languages()[language_named(settings)]
    given = {key: field for key, field in settings.items() if key in RECIPE_KEYS}
    check(given, language.name)
    values = {key: field.value for key, field in given.items()}
    return replace(
        parse_paths(settings),
        language=language.name,
        entry=values.get("entry"),
        target=values.get("target", DEFAULT_TARGET),
        flags=tuple(values.get("flags", [])),
        optimize=values.get("optimize", False),
        preserve_nan=values.get("preserve_nan", language.preserves_nan),
    )


def parse_paths(settings: Settings) -> Recipe:
    """A recipe with only a source and its folders, which is enough to find its files."""
    include = settings["include"].elements() if "include" in settings else []
    return Recipe(_path(settings["source"]), "", tuple(map(_folder, include)))


def language_named(settings: Settings) -> str:
    if "language" in settings:
        return settings["language"].one_of(languages())
    return settings["source"].check(language_of, _path(settings["source"])).name


def check(settings: Settings, language: str | None) -> None:
    """Refuse what is wrong for every variant. An expression is checked once it has a value."""
    for key, field in settings.items():
        if key in ("optimize", "preserve_nan", "full_subgroups"):
            field.of(bool)
        elif key == "subgroup_size":
            if not field.computes(field.value):
                subgroup_size(field)
        elif key == "language":
            field.one_of(languages())
        elif key in ("defines", "constants"):
            check_table(field, key)
        else:
            for text in field.elements() if key in ("include", "flags") else [field]:
                if not text.computes(text.of(str)):
                    _check_text(key, text, language)


def check_table(table: Field, kind: str) -> None:
    """`kind` is "defines" or "constants"."""
    for name, field in table.items():
        if not field.computes(name):
            (macro_name if kind == "defines" else constant_name)(field, name)
        if kind == "defines" or field.computes(field.value):
            scalar(field)
        else:
            constant_value(field)


def macro_name(field: Field, name: str) -> str:
    if not MACRO.fullmatch(name):
        raise field.error(f"{name!r} is not a macro name. Use letters, digits and underscores.")
    return name


def macro_text(value: AxisValue) -> str:
    """true and false become 1 and 0, which both `#if` and C understand."""
    return str(int(value) if isinstance(value, bool) else value)


def constant_name(field: Field, name: str) -> str | int:
    if re.fullmatch(r"[0-9]{1,10}", name):
        return int(name)
    if not IDENTIFIER.fullmatch(name):
        raise field.error(f"{name!r} is not a specialisation constant's name or id.")
    return name


def constant_value(field: Field) -> ConstantValue:
    value = scalar(field)
    if not isinstance(value, str):
        return value
    if value in ("true", "false"):
        return value == "true"
    with suppress(ValueError):
        return int(value, 0)
    with suppress(ValueError):
        if isfinite(number := float(value)):
            return number
    raise field.error(f"expected a finite number, true or false, found {value!r}.")


def subgroup_size(field: Field) -> int | None:
    """0 leaves the size to the device, as does an expression that comes out empty."""
    value = int(field.value) if re.fullmatch(r"[0-9]{1,9}", str(field.value)) else field.value
    return None if str(value) in ("0", "") else field.check(as_subgroup_size, value)


def scalar(field: Field) -> AxisValue:
    value = field.value
    if not isinstance(value, AxisValue) or (isinstance(value, float) and not isfinite(value)):
        raise field.error("expected a string, a finite number, true or false.")
    if isinstance(value, str) and re.search(r"[\n\r\0]|\\\Z", value):
        raise field.error("a define must fit on one line, and cannot end in a backslash.")
    return value


def texts(field: Field) -> Iterable[str]:
    """The strings of a setting, with the names in it if it is a table."""
    value = field.value
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return [item for item in (items if isinstance(items, list) else [items]) if isinstance(item, str)]


def _check_text(key: str, field: Field, language: str | None) -> None:
    if key == "target":
        field.one_of(SPIRV_OF_TARGET)
    elif key == "flags":
        _check_flag(field, language)
    elif key in PATH_KEYS:
        (_path if key == "source" else _folder)(field)


def _path(field: Field) -> Path:
    text = field.of(str).replace("\\", "/")
    if not text or "\0" in text:
        raise field.error(f"{text!r} is not a path.")
    if text.startswith(SHIPPED_PREFIX):
        return paths.KERNEL_SOURCES / text.removeprefix(SHIPPED_PREFIX)
    return field.file.parent.absolute() / text


def _folder(field: Field) -> Path:
    if os.path.isfile(path := _path(field)):  # noqa: PTH113 - it never raises
        raise field.error(f"{path} is a file. List the folder that holds it.")
    return path


def _check_flag(field: Field, language: str | None) -> None:
    flag = field.of(str)
    if not flag.startswith("-") or "\0" in flag:
        raise field.error(f"{flag!r} is not a flag. Write each flag and its value as one word: -name=value.")
    if re.match(r"--?I", flag):
        raise field.error('list search folders as include = ["…"], so that the cache follows their headers.')
    if language:
        field.check(languages()[language].check_flag, flag)
