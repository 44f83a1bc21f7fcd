"""Devices: where arrays live and work runs."""

import hashlib
import os
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import prod
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vkiln.runtime import paths, system, transfers
from vkiln.runtime.array import Array, Shape, as_shape
from vkiln.runtime.constant_values import ConstantValues
from vkiln.runtime.driver import requirements
from vkiln.runtime.driver.engine import Engine
from vkiln.runtime.driver.listing import describe_devices, list_devices
from vkiln.runtime.driver.timeline import deadline_after
from vkiln.runtime.dtypes import as_dtype, convert
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.graph import Graph
from vkiln.runtime.image import Image, new_image, upload_image
from vkiln.runtime.kernel import Kernel
from vkiln.runtime.library import Shader
from vkiln.runtime.library_format import as_subgroup_size
from vkiln.runtime.specialisation import module_of
from vkiln.runtime.stream import BATCH, DEPTH, Stream
from vkiln.runtime.work import Work, WorkLike, commands_for

__all__ = ["Device", "describe_devices", "list_devices"]

ShaderSource = Shader | bytes | str | os.PathLike[str]
_CACHED_KERNELS = 256


class Device:
    """An open Vulkan device. It makes arrays and kernels, and runs work in the order given.

    Use it in a `with` block, or call `close`. Any thread may use it. `info` describes it. A `timeout` is in
    seconds: when it runs out, WaitTimeoutError is raised and the work stays queued.

    Args:
        which: The device's index or part of its name, as `vkiln devices` lists them. The default is the
            environment variable VKILN_DEVICE, or else the best device: any GPU before a software one.
        validate: Turn on the Khronos validation layer. What it finds raises ValidationError.
        robust: Check every access to a buffer, so that a kernel cannot overwrite another array. Turn it off
            to match an application that runs without robust buffer access.
        pipeline_cache: The folder that keeps compiled pipelines between runs, True for the user's cache
            folder, or False for none.
    """

    def __init__(
        self,
        which: int | str | None = None,
        *,
        validate: bool = False,
        robust: bool = True,
        pipeline_cache: bool | str | os.PathLike[str] = True,
    ) -> None:
        folder = paths.user_cache() / "pipelines" if pipeline_cache is True else pipeline_cache
        self.engine = Engine(which, validate, robust, Path(folder).absolute() if folder else None)
        self.info = self.engine.context.info
        self._kernels: OrderedDict[object, Kernel] = OrderedDict()
        self._finalizer = weakref.finalize(self, self.engine.close)  # also runs when Python exits

    def __repr__(self) -> str:
        return f"<Device {self.info.index}: {self.info.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._close(wait_in_full=not isinstance(error, KeyboardInterrupt))

    def close(self) -> None:
        """Wait for queued work, then free everything. Closing twice is harmless."""
        self._close(wait_in_full=True)

    def _close(self, wait_in_full: bool) -> None:
        if self._finalizer.detach():
            self._kernels.clear()
            self.engine.close(wait_in_full)
            self.engine.context.check(0, "closing the device")

    def empty(self, shape: Shape, dtype: DTypeLike = np.float32, *, memory: str = "device") -> Array:
        """Make an array with undefined contents, in "device", "host" or "staging" memory."""
        shape, dtype = as_shape(shape), as_dtype(dtype)
        return Array(self, self.engine.allocate(prod(shape) * dtype.itemsize, memory), shape, dtype)

    def zeros(self, shape: Shape, dtype: DTypeLike = np.float32, *, memory: str = "device") -> Array:
        """Make an array of zeros, in "device", "host" or "staging" memory."""
        array = self.empty(shape, dtype, memory=memory)
        array.words().fill(0)
        return array

    def array(self, data: ArrayLike, dtype: DTypeLike | None = None, *, memory: str = "device") -> Array:
        """Copy anything that NumPy reads as an array to the device, converted to `dtype` if given."""
        data = convert(data, dtype)
        array = self.empty(data.shape, data.dtype, memory=memory)
        array.write(data)
        return array

    def image(
        self, data: ArrayLike, format: str | None = None, *, dims: int = 2, layered: bool = False
    ) -> Image:
        """Copy data of shape ([layers,] [depth,] [height,] width [, channels]) to a new image."""
        return upload_image(self, data, format, dims, layered)

    def empty_image(
        self, shape: Shape, format: str = "rgba32f", *, dims: int = 2, layered: bool = False
    ) -> Image:
        """Make an image of zeros, of shape ([layers,] [depth,] [height,] width [, channels])."""
        return new_image(self, shape, format, dims, layered)

    def bind_copy(self, source: Array | Image, target: Array | Image) -> Work:
        """Return work that copies `source` to `target`. They have one type and size, and may overlap."""
        return transfers.bind_copy(self, source, target)

    def bind_fill(self, array: Array | Image, value: ArrayLike) -> Work:
        """Return work that sets every item of `array` to `value`."""
        return transfers.bind_fill(self, array, value)

    def missing(self, shader: ShaderSource) -> list[str]:
        """Name the features that a module needs and this device lacks."""
        return requirements.missing(module_of(_as_shader(shader)), self.info)

    def kernel(
        self,
        shader: ShaderSource,
        constants: ConstantValues | None = None,
        entry: str | None = None,
        *,
        robust: bool = True,
        subgroup_size: int | None = None,
        full_subgroups: bool | None = None,
    ) -> Kernel:
        """Compile a shader for this device. Asking again returns the same kernel.

        Args:
            shader: A library's Shader, the path of a .spv file, or SPIR-V bytes.
            constants: Values for specialisation constants, by name or by id. They override the manifest's.
            entry: The entry point, if the module has several and its manifest names none.
            robust: False drops the bounds checks for this kernel alone, where the device can do that.
            subgroup_size: The size that its subgroups must have: one of `info.subgroup_sizes`.
            full_subgroups: Whether every subgroup must start with all its invocations. Both of these override
                the manifest.
        """
        shader, constants = _as_shader(shader), constants or {}
        if not isinstance(constants, Mapping):
            raise ArgumentError("constants must be a dictionary of values, by name or by id.")
        if subgroup_size is not None:
            shader = replace(shader, subgroup_size=as_subgroup_size(subgroup_size))
        if full_subgroups is not None:
            shader = replace(shader, full_subgroups=bool(full_subgroups))
        entry = shader.entry if entry is None else entry
        key = (
            shader.sha256,
            shader.label,
            shader.library,
            entry,
            robust,
            frozenset((k, repr(v)) for k, v in constants.items()),
            repr(shader.constants),
            shader.subgroup_size,
            shader.full_subgroups,
        )
        self.engine.context.lease()
        kernel = self._kernels.get(key) or Kernel(self, shader, constants, entry, robust)
        with self.engine.context.lock:
            kernel = self._kernels.setdefault(key, kernel)
            self._kernels.move_to_end(key)
            if len(self._kernels) > _CACHED_KERNELS:
                self._kernels.popitem(last=False)
        return kernel

    def warm(self, shaders: Iterable[ShaderSource | tuple[ShaderSource, ConstantValues]] = ()) -> None:
        """Compile shaders, or (shader, constants) pairs, on all cores, and save the pipeline cache now."""
        _lease = self.engine.context.lease()
        requests = [item if isinstance(item, tuple) else (item, {}) for item in shaders]
        with ThreadPoolExecutor(system.cores()) as threads:
            for _ in threads.map(lambda request: self.kernel(*request), requests):
                pass
        try:
            self.engine.compiler.cache.save()
        except OSError as error:
            raise ArgumentError(
                f"Cannot write {self.engine.compiler.cache.path}: {error.strerror}."
            ) from None

    def run(self, work: WorkLike, timeout: float | None = None) -> None:
        """Submit work and wait for it, for at most `timeout` seconds."""
        self.engine.queue.run(commands_for(self, work), deadline_after(timeout))

    def time(self, work: WorkLike, timeout: float | None = None) -> float:
        """Run work once, and return the seconds between GPU timestamps before and after it."""
        commands, seconds = self.engine.timers.around(commands_for(self, work))
        self.engine.queue.run(commands, deadline_after(timeout))
        return seconds[0]

    def wait(self, timeout: float | None = None) -> None:
        """Wait for all the work queued so far, on every stream."""
        self.engine.queue.wait(self.engine.queue.latest(), deadline_after(timeout))

    def stream(self, depth: int = DEPTH, batch: int = BATCH) -> Stream:
        """Open a stream with at most `depth` submissions in flight, each of up to `batch` calls."""
        return Stream(self, depth, batch)

    def graph(self, work: Work | Iterable[Work]) -> Graph:
        """Record work once, to be replayed at almost no cost to the host."""
        return Graph(self, work)


def _as_shader(source: ShaderSource) -> Shader:
    if isinstance(source, Shader):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        name, spirv = "the module", bytes(source)
    elif isinstance(source, str | os.PathLike):
        try:
            name, spirv = Path(source).name, Path(source).read_bytes()
        except OSError as error:
            raise ArgumentError(f"Cannot read {source}: {error.strerror}.") from None
    else:
        raise ArgumentError(f"Expected a Shader, a path or SPIR-V bytes, not {type(source).__name__}.")
    return Shader(name, {}, spirv, hashlib.sha256(spirv).hexdigest())
