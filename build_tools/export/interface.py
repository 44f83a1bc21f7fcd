"""A built variant's interface, for programs and for people."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict

from vkiln.build_tools.export.pipeline import describe
from vkiln.runtime.library import Shader
from vkiln.runtime.reflection import EntryPoint, reflect

VERSION = 1


def as_json(shader: Shader, exported: bytes | None = None) -> dict[str, object]:
    """`exported` is the module as it is handed over, which may be stripped. docs/export.md has the schema."""
    module, exported = reflect(shader.spirv), exported or shader.spirv
    has_one_entry = shader.entry or len(module.entry_points) == 1
    return {
        "version": VERSION,
        "kernel": shader.name,
        "variant": shader.variant,
        "entry": shader.entry,
        "sha256": hashlib.sha256(exported).hexdigest(),
        "pipeline": asdict(describe(shader, exported)) if has_one_entry else None,
        "reflection": module.to_json(),
    }


def as_text(shader: Shader) -> str:
    module = reflect(shader.spirv)
    major, minor = module.version
    lines = [
        shader.label,
        f"{module.language}, SPIR-V {major}.{minor}, {len(shader.spirv):,} bytes, sha256 {shader.sha256}",
    ]
    if shader.subgroup_size or shader.full_subgroups:
        size = f" of {shader.subgroup_size}" if shader.subgroup_size else ""
        lines.append(f"requires {'full ' * shader.full_subgroups}subgroups{size}")
    for entry in module.entry_points:
        if shader.entry in (None, entry.name):
            lines += ["", f"entry point {entry.name}", *(f"  {line}" for line in _entry_lines(entry))]
    return "\n".join(lines)


def _entry_lines(entry: EntryPoint) -> Iterator[str]:
    size = "chosen at launch" if entry.free_local_size else " × ".join(map(str, entry.local_size))
    yield f"workgroup size {size}, {entry.shared_bytes:,} bytes of shared memory"
    for buffer in entry.buffers:
        types = f" of {' or '.join(buffer.types)}" if buffer.types else ""
        yield (
            f"{buffer.kind} buffer {' or '.join(buffer.names) or '(filled by the runtime)'}{types}: "
            f"set {buffer.set}, binding {buffer.binding}, {'written' if buffer.written else 'read only'}"
        )
    for image in entry.images:
        details = [image.dimension, "layered" * image.arrayed, image.format, image.type]
        access = "written" if image.written else "read only"
        yield (
            f"{image.kind.replace('_', ' ')} {' or '.join(image.names) or '(made by the runtime)'}: "
            f"set {image.set}, binding {image.binding}, {', '.join(filter(None, [*details, access]))}"
        )
    for field in entry.push_constants:
        yield f"push constant {field.name}: {field.type}, {field.size} bytes at offset {field.offset}"
    for constant in entry.constants:
        yield f"constant {constant.name}: {constant.type}, id {constant.id}, default {constant.default}"
    yield from (f"unused argument {name}" for name in entry.unused)
    yield from (f"not supported by vkiln's runtime: {resource}" for resource in entry.unsupported)
