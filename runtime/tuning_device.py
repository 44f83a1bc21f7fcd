"""The part of tuning files that needs a device: describing a winner, and asking whether one can run."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from vkiln.runtime.device import Device
from vkiln.runtime.driver.commands import Dispatch, flatten
from vkiln.runtime.driver.requirements import needs
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.launch import check_groups
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.specialisation import module_of, pipeline_source, specialise
from vkiln.runtime.subgroups import check_size
from vkiln.runtime.tuning_format import DATE, TunedDevice, TunedDispatch, Winner, plain_config
from vkiln.runtime.work import WorkLike, as_work, commands_for


def identity(dev: Device) -> TunedDevice:
    return TunedDevice(**{name: getattr(dev.info, name) for name in TunedDevice.__annotations__})


def winner_of(dev: Device, problem: str, config: Mapping[str, Any], work: WorkLike, seconds: float) -> Winner:
    """Describe the work that `config` was bound to, for `Tuning.record`."""
    shaders = {shader.label: shader for shader in as_work(work).shaders}
    commands = [each for each in flatten(commands_for(dev, work)) if isinstance(each, Dispatch)]
    dispatches = tuple(_describe(dev, each, shaders[each.pipeline.source.label]) for each in commands)
    folder = next((str(shader.library) for shader in shaders.values() if shader.library), "")
    date = f"{datetime.now(UTC):{DATE}}"
    return Winner(problem, identity(dev), plain_config(config), float(seconds), date, folder, dispatches)


def _describe(dev: Device, command: Dispatch, shader: Shader) -> TunedDispatch:
    source = command.pipeline.source
    required = source.subgroup_size or shader.subgroup_size or 0
    has_subgroups = any("subgroup" in choices[0].lower() for choices in needs(module_of(shader)))
    numbers: dict[str, Any] = {
        "constants": tuple(
            sorted((i, int.from_bytes(data, "little")) for i, data in source.constants.items())
        ),
        "subgroup_size": required,
        "assumed_subgroup_size": dev.info.subgroup_size if has_subgroups and not required else 0,
        "workgroup_size": tuple(specialise(shader, source.entry, source.constants).local_size),
        "groups": tuple(command.groups) or (0, 0, 0),
    }
    return TunedDispatch(
        kernel=shader.name,
        variant=dict(shader.variant),
        sha256=shader.sha256,
        entry=source.entry,
        manifest_constants={str(key): value for key, value in shader.constants.items()},
        full_subgroups=source.full_subgroups,
        **numbers,
    )


def obstacle(dev: Device, winner: Winner, library: Library) -> str | None:
    """Say which feature or limit keeps this device from running a winner, if any. It compiles nothing."""
    try:
        for each in winner.dispatches:
            if each.assumed_subgroup_size not in (0, dev.info.subgroup_size):
                return f"{each.label} was checked only with subgroups of {each.assumed_subgroup_size}."
            shader = each.applied_to(library.get(each.kernel, **each.variant))
            if lacking := dev.missing(shader):
                return f"{each.label} needs {', '.join(lacking)}, which {dev.info.name} lacks."
            if each.subgroup_size:
                check_size(each.label, each.subgroup_size, dev.info)
            constants: dict[int, bytes] = {i: bits.to_bytes(8, "little") for i, bits in each.constants}
            entry = specialise(shader, each.entry, constants)
            lengths = {bound.names[0]: 1 for bound in entry.bindings if bound.count == 0}
            pipeline_source(dev.info, shader, entry, constants, lengths)
            check_groups(each.label, each.groups, each.workgroup_size, dev.info.limits)
    except (UnsupportedError, ArgumentError) as error:
        return str(error)
    return None
