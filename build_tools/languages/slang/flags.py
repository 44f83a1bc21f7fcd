"""The flags of slangc that a manifest may give. Each is one word, with its values after an equals sign."""

import re

from vkiln.runtime.errors import ArgumentError, suggest

BUFFER_LAYOUTS = [f"-fvk-use-{rules}-layout" for rules in ("gl", "dx", "scalar", "c")]
MATRIX_LAYOUTS = {f"-matrix-layout-{order}-major": order for order in ("row", "column")}
SWITCHES = [
    *BUFFER_LAYOUTS,
    *("-g", "-g0", "-g1", "-g2", "-g3"),
    *("-zero-initialize", "-unscoped-enum", "-disable-short-circuit", "-msvc-style-bitfield-packing"),
]
WITH_A_VALUE = [
    *("-capability", "-fp-mode", "-specialize", "-warnings-as-errors", "-warnings-disable"),
    *(f"-denorm-mode-fp{bits}" for bits in (16, 32, 64)),
]
SHIFTS = {"-fvk-b-shift": 0, "-fvk-t-shift": 100, "-fvk-u-shift": 300, "-fvk-s-shift": 400}
DEFAULT_SHIFTS = [word for name, shift in SHIFTS.items() for word in (name, str(shift), "all")]
ALLOW_OVERLAP = "-Wno-39001"
USE_A_KEY = {"-O": "optimize", "-entry": "entry", "-profile": "target", "-target": "target"}


def words(flag: str) -> list[str]:
    """A flag as slangc takes it."""
    name, _, value = flag.partition("=")
    if flag in MATRIX_LAYOUTS:
        return []  # `matrix_layout` passes only the last
    if flag in SWITCHES or re.fullmatch(r"-D\w+(=.*)?|-W[\w-]+", flag):
        return [flag]
    if name in WITH_A_VALUE and value:
        return [name, value]
    if name in SHIFTS and (match := re.fullmatch(r"(\d{1,6})(?:,(\d{1,6}|all))?", value)):
        return [name, match[1], match[2] or "all"]
    if name in [*WITH_A_VALUE, *SHIFTS]:
        raise ArgumentError(f"Write {name}={'SHIFT or SHIFT,SPACE' if name in SHIFTS else 'VALUE'}.")
    key = USE_A_KEY.get(name.rstrip("0123"))
    hint = (
        f" Use the key `{key}`."
        if key
        else suggest(name, [*SWITCHES, *MATRIX_LAYOUTS, *WITH_A_VALUE, *SHIFTS])
    )
    raise ArgumentError(f"{flag} is not a Slang flag that vkiln knows.{hint}")


def matrix_layout(flags: tuple[str, ...]) -> str:
    """Column-major is the default of dxc and of slangc, though not of Slang's library."""
    return next((MATRIX_LAYOUTS[flag] for flag in reversed(flags) if flag in MATRIX_LAYOUTS), "column")


def sets_buffer_layout(flags: tuple[str, ...]) -> bool:
    return any(flag in BUFFER_LAYOUTS for flag in flags)


def shifts_registers(flags: tuple[str, ...]) -> bool:
    return any(flag.partition("=")[0] in SHIFTS for flag in flags)
