"""Which version of the format a manifest is written in."""

import re
from collections.abc import Iterator

from vkiln.build_tools.manifest.fields import Field

VERSION = 2
NEW_KEYS = {"abstract", "extends", "where", "when", "constants", "language"}  # version 1 refused these
NEW_KEYS |= {"subgroup_size", "full_subgroups"}
C_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def split_version(root: Field) -> Field:
    """Return the manifest without its `version` line, and knowing its version."""
    tables = dict(root.value)
    if isinstance(tables.get("version", {}), dict):  # a kernel may be called "version"
        return Field(root.file, "", tables, version=VERSION if any(map(_is_new, tables.values())) else 1)
    version = root.get("version")
    if not 1 <= version.of(int) <= VERSION:
        raise version.error(
            f"this vkiln reads manifests up to version {VERSION}, not {version.value}. Upgrade vkiln."
        )
    del tables["version"]
    return Field(root.file, "", tables, version=version.value)


def _is_new(table: object) -> bool:
    """Version 1 took `${` for text, and it is valid code only inside a C string."""
    if not isinstance(table, dict):
        return False
    full = table.get("full")
    if NEW_KEYS & {*table, *(full if isinstance(full, dict) else [])}:
        return True
    return any("${" in text and "${" in C_STRING.sub("", text) for text in _strings(table))


def _strings(table: dict[str, object]) -> Iterator[str]:
    pending: list[object] = [table]
    for value in pending:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += [*value, *value.values()] if isinstance(value, dict) else value
