"""Kernels: one entry point of a module, compiled for one device."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vkiln.runtime import opencl_images, subgroups
from vkiln.runtime.arguments import Signature, indirect_groups, regions_of
from vkiln.runtime.array import Array
from vkiln.runtime.call import Call
from vkiln.runtime.constant_values import ConstantValues, pack_constants, with_shared_defaults
from vkiln.runtime.debug import with_log
from vkiln.runtime.driver.pipeline import Pipeline
from vkiln.runtime.driver.requirements import ADDRESSES
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.image_bindings import bind_images
from vkiln.runtime.launch import Extent, as_extent, check_groups, check_local_size, dividing_local_size
from vkiln.runtime.library import Shader
from vkiln.runtime.scalars import PACKERS
from vkiln.runtime.specialisation import (
    has_matrices,
    module_of,
    pipeline_source,
    specialise,
)
from vkiln.runtime.spirv.printf import LOG_NAME

if TYPE_CHECKING:
    from vkiln.runtime.device import Device


class Kernel:
    """One entry point of a shader, compiled for one device. `Device.kernel` makes one.

    `shader` is what it was made from, `label` names it in messages, and `local_size` is its workgroup size.
    `robust` says whether its accesses to buffers are bounds-checked. `subgroup_size` is the size that was
    asked for, or else the device's default.

    Most kernels are compiled at once. But OpenCL C may leave the workgroup size and the size of `local`
    arguments to the launch, and Vulkan needs both in order to compile. Such a kernel, or one with an unsized
    descriptor array, is compiled by the first `bind` with each set of sizes.
    """

    def __init__(
        self, device: "Device", shader: Shader, constants: ConstantValues, entry: str | None, robust: bool
    ) -> None:
        self.device, self.shader, self.label = device, shader, shader.label
        features = device.info.features
        self.robust = "robustBufferAccess" in features and (robust or "pipelineRobustness" not in features)
        shader, self.log = with_log(device, shader)
        self._instrumented = shader
        declared = module_of(shader).entry(entry)
        if declared.unsupported:
            raise UnsupportedError(f"{self.label} uses {declared.unsupported[0]}, which vkiln cannot bind.")
        if lacking := device.missing(shader):
            raise UnsupportedError(
                f"{self.label} needs {', '.join(lacking)}, which {device.info.name} lacks."
            )
        given_constants = pack_constants(self.label, declared, shader.constants)
        given_constants |= pack_constants(self.label, declared, constants)
        self._constants = with_shared_defaults(self.label, declared, given_constants)
        self.entry = specialise(shader, declared.name, self._constants)
        self.local_size = self.entry.local_size
        unset = {constant.name for constant in self.entry.constants if constant.id not in self._constants}
        self._local_arguments = [name for name in self.entry.local_arguments if name in unset]
        self._size_is_free = self.entry.free_local_size and self._constants.keys().isdisjoint(
            self.entry.local_size_ids
        )
        self._needs_work_dim = module_of(shader).language == "opencl" and "work_dim" in unset
        wanted = subgroups.wanted_size(shader, self.entry)
        if wanted:
            subgroups.check_size(self.label, wanted, device.info)
        self.subgroup_size = wanted or device.info.subgroup_size
        # Such a kernel compiles, so that a library can be warmed with its default constants, but cannot run.
        self._splits_a_subgroup = has_matrices(module_of(shader)) and self.local_size[0] % self.subgroup_size
        self._asks_about_images = module_of(shader).language == "opencl" and any(
            "." in constant.name for constant in self.entry.constants
        )
        self.uses_addresses = ADDRESSES in module_of(shader).capabilities
        self.packers = {  # for the numbers in push constants, except those that may be addresses
            field.name: (field.offset, field.offset + field.size, PACKERS[field.type])
            for field in self.entry.push_constants
            if field.type in PACKERS and not (self.uses_addresses and field.size == 8)
        }
        self._unsized = [bound.names[0] for bound in self.entry.bindings if bound.count == 0]
        self.signature = Signature(shader, self.entry, self._local_arguments)
        self._pipelines: dict[object, Pipeline] = {}
        if not (self._size_is_free or self._local_arguments or self._needs_work_dim or self._unsized):
            self._pipeline({}, {})

    def __repr__(self) -> str:
        return f"<Kernel {self.label}({', '.join(self.arguments)})>"

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names that `bind` takes."""
        return self.signature.names

    def bind(
        self,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        grid: Extent | None = None,
        groups: Extent | Array | None = None,
        local_size: Extent | None = None,
        **more: Any,
    ) -> Call:
        """Check the arguments and the launch size, and return a call to run.

        Args:
            arguments: Arguments in a dictionary, for names that cannot be keywords, such as "grid".
            grid: One to three numbers of invocations, which are rounded up to whole workgroups.
            groups: One to three numbers of workgroups, or an array of three u32 from which the device
                reads them when the call runs. Give either this or `grid`.
            local_size: The workgroup size, for an OpenCL C kernel whose source fixes none.
            **more: The arrays, images, samplers and scalars, by their names in the source.
        """
        if self._splits_a_subgroup:
            raise UnsupportedError(
                f"{self.label} has cooperative matrices, which need whole subgroups of "
                f"{self.subgroup_size} along x, but its workgroup size is {self.local_size}."
            )
        values = self.signature.match(self._merged(arguments, more))
        launch_constants: dict[int | str | None, Any] = {}
        if self._asks_about_images:
            values, facts = opencl_images.prepare(self.entry, values)
            launch_constants.update(facts.items())
        if self.log:
            values[LOG_NAME] = self.log.array(self.device)
        if (grid is None) == (groups is None):
            raise ArgumentError(f"{self.label}: give either grid= (invocations) or groups= (workgroups).")
        launch: Any = groups if grid is None else grid
        counts: tuple[int, ...] = ()
        if isinstance(groups, Array):
            indirect = indirect_groups(self.device, self.label, self.entry, groups)
            size = self._local_size_for(local_size, None)
        else:
            indirect, counts = None, as_extent(launch, "groups" if grid is None else "grid")
            size = self._local_size_for(local_size, None if grid is None else counts)
            if grid is not None:
                counts = tuple(-(-n // step) for n, step in zip(counts, size, strict=True))
            check_groups(self.label, counts, size, self.device.info.limits)
        signature = self.signature
        if signature.uniforms:
            signature = signature.filling(values, self.device.info.limits)
        regions = {
            buffer.names[0]: regions_of(self.device, self.label, buffer, values[buffer.names[0]])
            for buffer in signature.buffers
            if buffer.names
        }
        images = bind_images(self.device, self.label, self.entry.images, values) if self.entry.images else []
        launch_constants |= {name: self._length(name, values) for name in self._local_arguments}
        if size != self.local_size:
            launch_constants |= {
                i: n for i, n in zip(self.entry.local_size_ids, size, strict=True) if i is not None
            }
        if self._needs_work_dim:
            launch_constants["work_dim"] = np.size(launch) if counts else 3
        lengths = {name: len(regions.get(name) or values[name]) for name in self._unsized}
        pipeline = self._pipeline(launch_constants, lengths)
        scalars = {name: values[name] for name in signature.scalars}
        return Call(self, pipeline, signature, regions, images, scalars, counts, size, indirect)

    def statistics(self) -> dict[str, int | float]:
        """Return what the driver reports about the compiled code, such as registers. It may be empty."""
        if not self._pipelines:
            raise ArgumentError(f"{self.label} is compiled when it is first bound. Bind it first.")
        return self.device.engine.compiler.statistics([*self._pipelines.values()][-1].source)

    def _merged(self, arguments: Mapping[str, Any] | None, more: dict[str, Any]) -> Mapping[str, Any]:
        if arguments is None:
            return more
        if not isinstance(arguments, Mapping):
            raise ArgumentError(f"{self.label} takes its arguments by name: {', '.join(self.arguments)}.")
        if twice := more.keys() & arguments.keys():
            raise ArgumentError(f"{self.label}: {', '.join(sorted(twice))} is given twice.")
        return {**arguments, **more}

    def _length(self, name: str, values: Mapping[str, Any]) -> int:
        """Return the number of elements given for an OpenCL C `local` argument."""
        if not isinstance(values[name], int | np.integer) or values[name] < 1:
            raise ArgumentError(f"{self.label}: {name} is local memory. Give its number of elements.")
        return int(values[name])

    def _local_size_for(self, given: Extent | None, grid: tuple[int, ...] | None) -> tuple[int, ...]:
        """Return the workgroup size: the one given, the source's, or one that divides the grid."""
        entry, limits = self.entry, self.device.info.limits
        if given is not None:
            size = as_extent(given, "local_size", least=1)
            if size != self.local_size and not self._size_is_free:
                raise ArgumentError(f"{self.label} has the workgroup size {self.local_size}, not {size}.")
            check_local_size(self.label, size, limits)
            return size
        if not self._size_is_free:
            return self.local_size
        if entry.shared_bytes:
            raise ArgumentError(
                f"{self.label} uses local memory but fixes no workgroup size. Give local_size=."
            )
        return self.local_size if grid is None else dividing_local_size(grid, limits)

    def _pipeline(self, launch_constants: ConstantValues, lengths: Mapping[str, int]) -> Pipeline:
        """Return the pipeline for these constants and descriptor array lengths, compiling it once."""
        key = *launch_constants.items(), *lengths.values()
        if key not in self._pipelines:
            constants = self._constants | pack_constants(self.label, self.entry, launch_constants)
            entry = (
                specialise(self._instrumented, self.entry.name, constants) if launch_constants else self.entry
            )
            source = pipeline_source(self.device.info, self._instrumented, entry, constants, lengths)
            self._pipelines[key] = self.device.engine.compiler.compile(replace(source, robust=self.robust))
        return self._pipelines[key]
