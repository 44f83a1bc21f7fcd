"""Checks a module's bindings, and adds what Slang knows of its parameters but leaves out of the SPIR-V."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vkiln.build_tools.languages.slang.flags import ALLOW_OVERLAP
from vkiln.runtime.spirv import slang
from vkiln.runtime.spirv.binary import Binary, Decoration, Op

FILES = [Path(slang.__file__)]
DESCRIPTORS = ("descriptorTableSlot", "constantBuffer", "shaderResource", "unorderedAccess", "samplerState")
EXPLICIT = re.compile(rb"\b(?:vk|gl)(?:\s*::\s*|_)binding\s*\(|\blayout\s*\([^()]{0,200}\bbinding\b")
Json = dict[str, Any]


def overlap(spirv: bytes) -> str | None:
    """Describe two resources on one binding, if there are any. One resource may have several views."""
    binary = Binary(spirv)
    names: dict[tuple[int, int], str] = {}
    for _, variable, *_ in binary.declarations(Op.VARIABLE):
        if (binding := binary.decorations.get((variable, Decoration.BINDING))) is not None:
            space, name = (
                binary.decorations.get((variable, Decoration.DESCRIPTOR_SET), 0),
                binary.name(variable),
            )
            if (first := names.setdefault((space, binding), name)) != name:
                return (
                    f"{first} and {name} are both on binding {binding} of set {space}. Give each its own "
                    f'[[vk::binding]], or if they are views of one buffer, set flags = ["{ALLOW_OVERLAP}"].'
                )
    return None


def share_a_slot(reflection: Json) -> bool:
    """Unlike `overlap`, this counts unused resources, so that all variants get the same bindings."""
    places = [place for parameter in reflection.get("parameters", []) for place in _places(parameter)]
    slots = [(place.get("space", 0), place["index"]) for place in places if place["kind"] in DESCRIPTORS]
    return len(set(slots)) < len(slots)


def with_parameters(spirv: bytes, reflection: Json) -> bytes:
    declared = list(_arguments(reflection.get("parameters", []), pushed=False))
    for entry in reflection.get("entryPoints", []):
        declared += _arguments(entry.get("parameters", []), pushed=True)
    untyped = [name for name, kind in declared if kind.get("baseShape") == "byteAddressBuffer"]
    return slang.with_parameters(spirv, slang.Parameters([name for name, _ in declared], untyped))


def _places(parameter: Json) -> list[Json]:
    return [parameter["binding"]] if "binding" in parameter else list(parameter.get("bindings", []))


def _arguments(parameters: list[Json], pushed: bool, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Yield the name and type of each argument of `bind`. Plain values count only if they are `pushed`."""
    for parameter in parameters:
        name, kind = prefix + parameter.get("name", ""), parameter["type"]
        places = {place["kind"] for place in _places(parameter)}
        while kind["kind"] == "array":
            kind = kind["elementType"]
        fields = kind.get("elementType", kind).get("fields", [])
        if "pushConstantBuffer" in places:
            yield from _arguments(fields, pushed=True)
            continue
        if kind["kind"] in ("resource", "constantBuffer", "parameterBlock") or (
            pushed and "uniform" in places
        ):
            yield name, kind
        elif "uniform" in places and not prefix:
            yield "globalParams", kind  # the constant buffer in which Slang gathers loose uniforms
        yield from _arguments(fields, pushed=False, prefix=f"{name}.")
