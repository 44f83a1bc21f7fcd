"""All that a host must know of a variant to create its pipeline and dispatch it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from vkiln.build_tools.export.bindings import Binding, bindings_of
from vkiln.runtime.constant_values import pack_constants, with_shared_defaults
from vkiln.runtime.driver.requirements import COOPERATIVE_MATRIX, needs
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Shader
from vkiln.runtime.reflection import EntryPoint, Field, Module, reflect
from vkiln.runtime.scalars import pack_scalar

_NON_SEMANTIC = "SPV_KHR_non_semantic_info"


@dataclass(frozen=True)
class ConstantValue:
    name: str
    id: int
    type: str
    size: int
    bits: int


@dataclass(frozen=True)
class Pipeline:
    entry: str
    bindings: tuple[Binding, ...]
    push_constant_size: int
    push_constants: tuple[Field, ...]
    workgroup_size: tuple[int, int, int]
    workgroup_size_ids: tuple[int | None, ...]
    shared_memory_size: int
    constants: tuple[ConstantValue, ...]
    features: tuple[str, ...]
    subgroup_size: int | None
    full_subgroups: bool


def describe(shader: Shader, exported: bytes, tuned: Iterable[tuple[int, int]] = ()) -> Pipeline:
    """`exported` is the module as the host gets it, which may be stripped.

    `tuned` gives the id and bits of constants that replace the manifest's.
    """
    module = reflect(shader.spirv, check_code=True)
    entry = module.entry(shader.entry)
    chosen = _chosen_constants(shader, module, entry)
    bits = {constant_id: int.from_bytes(data, "little") for constant_id, data in chosen.items()}
    bits.update(tuned)
    constants: dict[int, ConstantValue] = {}
    # Of the constants that share an id, one that the source names comes first.
    for each in sorted(entry.constants, key=lambda each: (each.id, each.name.startswith("local_size_"))):
        data = chosen.get(each.id) or pack_scalar(each.type, each.default, each.name)
        value = bits.get(each.id, int.from_bytes(data, "little"))
        constants.setdefault(each.id, ConstantValue(each.name, each.id, each.type, len(data), value))
    if bits:
        entry = reflect(shader.spirv, bits).entry(entry.name)
    fields = entry.launch_fields + entry.push_constants
    push_end = max([entry.push_bytes, *(field.offset + field.size for field in fields)])
    subgroup_size = shader.subgroup_size or entry.subgroup_size
    return Pipeline(
        entry=entry.name,
        bindings=bindings_of(shader.spirv, entry, bits),
        push_constant_size=push_end + -push_end % 4,
        push_constants=fields,
        workgroup_size=entry.local_size,
        workgroup_size_ids=entry.local_size_ids,
        shared_memory_size=entry.shared_bytes,
        constants=tuple(constants.values()),
        features=_features(module, exported, subgroup_size, shader.full_subgroups),
        subgroup_size=subgroup_size,
        full_subgroups=shader.full_subgroups or COOPERATIVE_MATRIX in module.capabilities,
    )


def _chosen_constants(shader: Shader, module: Module, entry: EntryPoint) -> dict[int, bytes]:
    """The values that the runtime would pass, in place of the module's defaults."""
    chosen = pack_constants(shader.label, entry, shader.constants)
    with suppress(ArgumentError):  # where the defaults of one id contradict each other, the first is listed
        chosen = with_shared_defaults(shader.label, entry, chosen)
    if module.language == "opencl":
        # clspv may read the workgroup size from constants even if the source has reqd_work_group_size.
        sizes = zip(entry.local_size_ids, entry.local_size, strict=True)
        chosen = {i: size.to_bytes(4, "little") for i, size in sizes if i is not None} | chosen
        if size := shader.subgroup_size or entry.subgroup_size:
            chosen |= {
                c.id: size.to_bytes(4, "little") for c in entry.constants if c.name == "max_sub_group_size"
            }
    return chosen


def _features(
    module: Module, exported: bytes, subgroup_size: int | None, full_subgroups: bool
) -> tuple[str, ...]:
    """Where any of several features allows a capability, name the one that the code was seen to use."""
    features = {choices[0] for choices in needs(module) if set(choices).isdisjoint(module.features)}
    features |= set(module.features)
    features |= {"subgroupSizeControl"} if subgroup_size else set()
    features |= {"computeFullSubgroups"} if full_subgroups else set()
    if _NON_SEMANTIC in module.extensions and _NON_SEMANTIC.encode() in exported:
        features.add("VK_KHR_shader_non_semantic_info")
    return tuple(sorted(features))
