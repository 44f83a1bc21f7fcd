"""Reads the signature of a built-in function from its mangled name, and writes OpenCL C that has it."""

import re
from typing import NamedTuple

SCALARS = {"c": "char", "h": "uchar", "s": "short", "t": "ushort", "i": "int", "j": "uint", "l": "long"}
SCALARS |= {"m": "ulong", "Dh": "half", "f": "float", "d": "double", "9ocl_event": "event_t"}
SPACES = {None: "private", "1": "global", "2": "constant", "3": "local"}
SPACES["4"] = "__attribute__((address_space(4)))"  # generic, even where the language has no such word
PARAMETER = re.compile(rf"(P(?:U3AS([1-4]))?V?K?)?(?:(?:Dv(\d+)_)?({'|'.join(SCALARS)})|S_)")


class Parameter(NamedTuple):
    scalar: str
    width: int
    space: str | None  # of a pointer

    @property
    def size(self) -> str:
        """The number at the end of its type's name, if any."""
        return str(self.width) if self.width > 1 else ""

    @property
    def value(self) -> str:
        """Its type, or the type that it points to."""
        return self.scalar + self.size


class Call(NamedTuple):
    name: str
    parameters: list[Parameter]


def demangle(symbol: str) -> Call | None:
    """None unless all of its parameters are numbers, vectors, events or pointers to those."""
    if not (start := re.match(r"_Z(\d+)", symbol)):
        return None
    position = start.end() + int(start[1])
    call = Call(symbol[start.end() : position], [])
    while symbol[position:] not in ("", "v"):
        if not (found := PARAMETER.match(symbol, position)):
            return None
        pointer, space, width, scalar = found.groups()
        vectors = [(p.scalar, p.width) for p in call.parameters if p.width > 1]  # S_ repeats the first
        if not scalar and not vectors:
            return None
        value = (SCALARS[scalar], int(width or 1)) if scalar else vectors[0]
        call.parameters.append(Parameter(*value, SPACES[space] if pointer else None))
        position = found.end()
    return call


def lanes(variable: str, width: int) -> list[str]:
    return [f"{variable}.s{k:x}" for k in range(width)] if width > 1 else [variable]


def wrapper(name: str, call: Call, result: str, body: str) -> str:
    """A function with the call's parameters, as a0, a1 and so on."""
    types = [f"{p.space} {p.value} *" if p.space else f"{p.value} " for p in call.parameters]
    return f"{result} {name}({', '.join(f'{t}a{i}' for i, t in enumerate(types))}) {{ {body} }}"
