"""PoCL as a case's reference. The case's `bind` runs again, on a stand-in device whose arrays are NumPy's."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.bench.core.pocl import images, opencl
from vkiln.bench.core.pocl.opencl import Launch, LocalMemory, PoCLError, Program
from vkiln.build_tools.manifest.kernel import Kernel
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.template import Templates
from vkiln.runtime.dtypes import as_dtype
from vkiln.runtime.formats import format_named
from vkiln.runtime.launch import Extent, as_extent, dividing_local_size
from vkiln.runtime.library import Shader
from vkiln.runtime.library_format import find_value
from vkiln.runtime.reflection import EntryPoint, Field, reflect
from vkiln.runtime.sampler import Sampler
from vkiln.runtime.scalars import pack_field
from vkiln.runtime.work import Steps, Work
from vkiln.runtime.workers import Pool, WorkerLostError

LANGUAGE_FLAGS = ("-cl-std=", "-cl-single-precision-constant", "-D", "-I")  # these change what a source means
COMMON_LIMITS = SimpleNamespace(max_compute_work_group_size=(128, 128, 64))
_worker_lock = threading.Lock()  # benchmarks check their cases in several threads


class PoCL:
    """A `Case`'s reference for OpenCL C kernels: the same sources and the same `bind`, run by PoCL.

    It needs `vkiln setup --pocl`. See docs/verify.md.

    Args:
        *folders: The folders of manifests, as given to `vkiln build`.
        include: More folders of headers, as given to `vkiln build -I`.
    """

    def __init__(
        self, *folders: str | os.PathLike[str], include: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        if not folders:
            raise PoCLError('PoCL needs the folder that holds the kernel.toml, as in PoCL("shaders").')
        self._folders = [Path(folder).absolute() for folder in folders]
        self._include = [Path(folder).absolute() for folder in include]

    def run(self, bind: Callable[[Any], Work]) -> None:
        """Run the work that `bind(dev)` gives, on the NumPy arrays that it names."""
        opencl.loader()
        _run(bind(_Device(self)))

    @cached_property
    def _kernels(self) -> list[Kernel]:
        return [*load_kernels(self._folders), *load_kernels(self._folders, full=True)]

    def _program(self, shader: Shader) -> Program:
        """Find the source, defines and search path that a shader was built from."""
        for kernel in self._kernels:
            point = [find_value(axis.values, shader.variant.get(axis.name)) for axis in kernel.axes]
            if kernel.name == shader.name and None not in point:
                break
        else:
            raise PoCLError(f"No manifest in {', '.join(map(str, self._folders))} has {shader.label}.")
        recipe, defines, *_ = replace(kernel, include=tuple(self._include)).plan(tuple(i or 0 for i in point))
        if recipe.language != "opencl":
            raise PoCLError(f"PoCL runs only OpenCL C, and {shader.label} is built from {recipe.source}.")
        lines = [f"#define {name} {value}" for name, value in defines.items()]
        flags = [flag for flag in recipe.flags if flag.startswith(LANGUAGE_FLAGS)]
        standard = [] if any(flag.startswith("-cl-std=") for flag in flags) else ["-cl-std=CL3.0"]
        search = [f'-I "{folder}"' for folder in recipe.folders]
        text = (
            Templates(Sources(recipe)).render(recipe) if recipe.is_template else f'#include "{recipe.source}"'
        )
        return Program("\n".join([*lines, text, ""]), (*standard, *flags, *search))


class _Step(Work):
    def __init__(self, run: Callable[[], None]) -> None:
        self.device, self.run = None, run


class _Device:
    def __init__(self, reference: PoCL) -> None:
        self._reference = reference

    def kernel(
        self, shader: object, constants: object = None, entry: str | None = None, **for_vulkan: object
    ) -> "_Kernel":
        if not isinstance(shader, Shader) or constants or shader.constants:
            raise PoCLError(
                "With PoCL as the reference, dev.kernel takes a library's shader and no constants."
            )
        program = self._reference._program(shader)
        return _Kernel(shader, program, reflect(shader.spirv).entry(entry or shader.entry))

    def zeros(self, shape: Any, dtype: DTypeLike = np.float32, *, memory: str = "") -> NDArray[Any]:
        return np.zeros(shape, as_dtype(dtype))

    empty = zeros

    def array(self, data: ArrayLike, dtype: DTypeLike | None = None, *, memory: str = "") -> NDArray[Any]:
        return np.array(data, None if dtype is None else as_dtype(dtype), order="C")

    image_of = staticmethod(images.image_of)

    def image(self, data: ArrayLike, format: str | None = None, **kind: Any) -> images.HostImage:
        return images.image_of(
            format_named(format).stored(data).copy() if format else np.array(data), format, **kind
        )

    def empty_image(self, shape: Any, format: str = "rgba32f", **kind: Any) -> images.HostImage:
        return images.image_of(np.zeros(shape, format_named(format).dtype), format, **kind)

    def bind_copy(self, source: NDArray[Any], target: NDArray[Any]) -> "_Step":
        return _Step(lambda: np.copyto(_bytes(target), _bytes(source)))

    def bind_fill(self, array: NDArray[Any], value: ArrayLike) -> "_Step":
        return _Step(lambda: np.copyto(np.asarray(array), value, "unsafe"))

    def __getattr__(self, name: str) -> NoReturn:
        raise PoCLError(
            f"With PoCL as the reference, bind cannot use dev.{name}. "
            "It has kernel, empty, zeros, array, image, empty_image, bind_copy and bind_fill."
        )


@dataclass(frozen=True)
class _Kernel:
    """The real `bind` has checked these arguments already."""

    shader: Shader
    program: Program
    entry: EntryPoint

    @property
    def local_size(self) -> tuple[int, ...]:
        return self.entry.local_size

    def bind(
        self,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        grid: Extent | None = None,
        groups: Extent | NDArray[Any] | None = None,
        local_size: Extent | None = None,
        **more: Any,
    ) -> "_Step":
        given = {**(arguments or {}), **more}
        if isinstance(counted := groups, np.ndarray):  # an earlier step may write it
            return _Step(
                lambda: self.bind(given, groups=counted.flat[:3].tolist(), local_size=local_size).run()
            )
        launch: Any = groups if grid is None else grid
        extent, size = as_extent(launch, "grid"), self.local_size
        if local_size is not None:
            size = as_extent(local_size, "local_size")
        elif self.entry.free_local_size and grid is not None:
            size = dividing_local_size(extent, COMMON_LIMITS)
        counts = [n if grid is None else -(-n // step) for n, step in zip(extent, size, strict=True)]
        axes = max([np.size(launch), *(axis + 1 for axis in range(3) if size[axis] > 1)])
        invocations = [count * step for count, step in zip(counts, size, strict=True)]

        fields = [*self.entry.push_constants, *(f for buffer in self.entry.buffers for f in buffer.fields)]
        values: dict[str, Any] = {field.name: _packed(field, given[field.name]) for field in fields}
        values |= {name: self._local_memory(name, given[name]) for name in self.entry.local_arguments}
        values |= {n: images.sampler_argument(s) for n, s in given.items() if isinstance(s, Sampler)}
        arrays = {
            n: np.asarray(a)
            for n, a in given.items()
            if n not in values and isinstance(a, np.ndarray | images.HostImage)
        }
        # An array that is passed twice is one buffer.
        buffers = {_place(array): array for array in arrays.values()}
        values |= {name: list(buffers).index(_place(array)) for name, array in arrays.items()}
        bindings = {name: image for image in self.entry.images for name in image.names}
        for name in arrays:
            if name in bindings or isinstance(given[name], images.HostImage):
                written = name in bindings and bindings[name].written
                values[name] = images.image_argument(given[name], values[name], written)
        request = Launch(self.program, self.entry.name, values, invocations[:axes], size[:axes])
        return _Step(lambda: _launch(self.shader.label, request, list(buffers.values())))

    def _local_memory(self, name: str, count: int) -> LocalMemory:
        """Reflection gives only the sum of all local memory, which is at least enough."""
        (constant,) = (constant.id for constant in self.entry.constants if constant.name == name)
        return LocalMemory(reflect(self.shader.spirv, {constant: count}).entry(self.entry.name).shared_bytes)


def _packed(field: Field, value: object) -> bytes:
    size = field.size
    if field.type == "array" and len(field.members) == 3:
        size = 4 * field.members[0].size  # a vector of three takes the room of four
    block = bytearray(field.offset + size)
    pack_field(block, field, value, field.name)
    return bytes(block[field.offset :])


def _launch(label: str, launch: Launch, arrays: list[NDArray[Any]]) -> None:
    if 0 in launch.global_size:
        return
    before = [array.tobytes() for array in arrays]
    with _worker_lock:
        ((_, reply),) = _worker().run([None], lambda _: ([launch], before))
    if isinstance(reply, WorkerLostError):
        raise PoCLError(f"PoCL crashed on {label} ({reply}). The kernel may reach outside an array.")
    for array, old, new in zip(arrays, before, reply, strict=True):
        if new != old:  # so that an input does not overwrite an output that it overlaps
            _bytes(array)[:] = np.frombuffer(new, np.uint8)


@cache
def _worker() -> Pool[opencl.Request, list[bytes]]:
    """One worker serves every case, and ends with this process."""
    return Pool(opencl.service, 1)


def _run(work: Work) -> None:
    if isinstance(work, Steps):
        for step in work.steps:
            _run(step)
    elif isinstance(work, _Step):
        work.run()
    else:
        raise PoCLError(
            "With PoCL as the reference, bind must make its work from the `dev` that it is given."
        )


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(array).reshape(-1).view(np.uint8)


def _place(array: NDArray[Any]) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes
