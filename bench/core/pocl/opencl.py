"""Runs OpenCL C on PoCL, through ctypes. This belongs in a worker: PoCL brings its own LLVM, and runs kernels
in the calling process, where a stray write can do anything.
"""

import ctypes
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from vkiln.runtime import paths, system
from vkiln.runtime.errors import Error

DEVICE_TYPE_CPU, BUILD_LOG, KERNEL_NUM_ARGS, ARG_NAME = 2, 0x1183, 0x1191, 0x119A
EXECUTION_STATUS = 0x11D3
READ_WRITE, READ_WRITE_COPY = c_uint64(1), c_uint64(1 | 32)
IMAGE1D_BUFFER = 0x10F6
SETTINGS = {  # these turn off two optimisations that PoCL 7.1 gets wrong
    "POCL_FORCE_PARALLEL_OUTER_LOOP": "0",  # runs invocations through a loop in step, even if some leave it
    "POCL_PREGION_VALUE_REMAT": "0",  # repeats a load after a barrier, even if the memory has changed
}
PADDING = 4096  # after each buffer, so that a short overrun is left for `verify` to describe


class PoCLError(Error):
    """PoCL is not installed, or cannot build or run a kernel."""


class Program(NamedTuple):
    source: str
    options: tuple[str, ...] = ()


class LocalMemory(NamedTuple):
    size: int


class ImageArgument(NamedTuple):
    """An image whose texels are in one of the buffers."""

    buffer: int
    type: int  # such as CL_MEM_OBJECT_IMAGE2D
    order_and_data_type: tuple[int, ...]
    sizes: tuple[int, ...]  # along x, y and z, with the layers after the image's own axes
    layers: int
    written: bool


class SamplerArgument(NamedTuple):
    normalized: bool
    addressing: int
    filter: int


class _ImageDescription(ctypes.Structure):
    _fields_ = (("type", c_uint32), ("sizes", c_size_t * 6), ("levels", c_uint32 * 2), ("buffer", c_void_p))


@dataclass(frozen=True)
class Launch:
    """Among the arguments, bytes are a scalar and an integer is a buffer's index. One left out is null."""

    program: Program
    entry: str
    arguments: Mapping[str, bytes | int | LocalMemory | ImageArgument | SamplerArgument]
    global_size: Sequence[int]
    local_size: Sequence[int]


Request = tuple[Sequence[Launch], Sequence[bytes]]


def loader() -> Path:
    path = system.shared_library(paths.pocl(), "OpenCL")
    if not path.is_file():
        raise PoCLError(f"PoCL is not installed in {paths.pocl()}. Run `vkiln setup --pocl`.")
    return path


@contextmanager
def service() -> Iterator[Callable[[Request], list[bytes]]]:
    """Answer some launches, and the contents of their buffers, with those contents afterwards."""
    yield _Session().run


class _Session:
    def __init__(self) -> None:
        os.environ.update(SETTINGS)
        os.environ["OCL_ICD_VENDORS"] = str(paths.pocl() / "etc" / "OpenCL" / "vendors")
        try:
            self._library = ctypes.CDLL(str(loader()))
        except OSError as error:
            raise PoCLError(f"Cannot load PoCL: {error}. Run `vkiln setup --pocl --force`.") from None
        platform, self._device = c_void_p(), c_void_p()
        self._call("GetPlatformIDs", 1, byref(platform), None)
        self._call("GetDeviceIDs", platform, c_uint64(DEVICE_TYPE_CPU), 1, byref(self._device), None)
        self._context = self._create("Context", None, 1, byref(self._device), None, None)
        self._queue = self._create("CommandQueue", self._context, self._device, c_uint64(0))
        self._built = lru_cache(None)(self._build)

    def run(self, request: Request) -> list[bytes]:
        launches, contents = request
        with ExitStack() as releasing:
            buffers = []
            for data in contents:
                padded = data + bytes(PADDING)
                buffers.append(
                    self._create("Buffer", self._context, READ_WRITE_COPY, c_size_t(len(padded)), padded)
                )
                releasing.callback(self._call, "ReleaseMemObject", buffers[-1])
            for launch in launches:
                kernel = self._create("Kernel", *self._built(launch.program, launch.entry))
                releasing.callback(self._call, "ReleaseKernel", kernel)
                with ExitStack() as after_launch:
                    self._set_arguments(kernel, launch, buffers, after_launch)
                    self._launch(kernel, launch)
            return [self._read(buffer, len(data)) for buffer, data in zip(buffers, contents, strict=True)]

    def _build(self, program: Program, entry: str) -> tuple[c_void_p, bytes]:
        """Return the program and the kernel's new name, which no other program has.

        If PoCL cannot load a kernel, it silently runs any other of that name that it has loaded before.
        """
        name = f"{entry}_{hashlib.sha256(repr(program).encode()).hexdigest()[:16]}"
        source = ctypes.c_char_p(os.fsencode(f"#define {entry}(...) {name}(__VA_ARGS__)\n{program.source}"))
        built = self._create("ProgramWithSource", self._context, 1, byref(source), None)
        options = os.fsencode(" ".join(["-cl-kernel-arg-info", *program.options]))
        if self._library.clBuildProgram(built, 0, None, options, None, None):
            log = self._text("GetProgramBuildInfo", built, self._device, BUILD_LOG)
            raise PoCLError(f"PoCL cannot build the kernel:\n{log.strip()}")
        return built, name.encode()

    def _set_arguments(
        self, kernel: c_void_p, launch: Launch, buffers: list[c_void_p], after: ExitStack
    ) -> None:
        count = c_uint32()
        self._call("GetKernelInfo", kernel, KERNEL_NUM_ARGS, c_size_t(4), byref(count), None)
        for index in range(count.value):
            name = self._text("GetKernelArgInfo", kernel, index, ARG_NAME)
            value: Any = launch.arguments.get(name)
            if isinstance(value, LocalMemory):
                size, value = value.size, None
            elif isinstance(value, bytes):
                size = len(value)
            elif isinstance(value, ImageArgument):
                image = after.enter_context(self._image(value, buffers[value.buffer]))
                size, value = ctypes.sizeof(image), byref(image)
            elif isinstance(value, SamplerArgument):
                sampler = self._create("Sampler", self._context, *value)
                after.callback(self._call, "ReleaseSampler", sampler)
                size, value = ctypes.sizeof(sampler), byref(sampler)
            else:
                size, value = ctypes.sizeof(c_void_p), None if value is None else byref(buffers[value])
            if status := self._library.clSetKernelArg(kernel, index, c_size_t(size), value):
                raise PoCLError(f"PoCL refuses the argument {name} of {launch.entry}: OpenCL error {status}.")

    @contextmanager
    def _image(self, argument: ImageArgument, buffer: c_void_p) -> Iterator[c_void_p]:
        """An image with the buffer's contents. What a kernel writes to it goes back into the buffer."""
        is_view = argument.type == IMAGE1D_BUFFER
        sizes = (c_size_t * 6)(*argument.sizes, argument.layers)
        description = _ImageDescription(argument.type, sizes, buffer=buffer if is_view else None)
        format = (c_uint32 * 2)(*argument.order_and_data_type)
        image = self._create("Image", self._context, READ_WRITE, format, byref(description), None)
        whole, start, events = ((c_size_t * 3)(), sizes), c_size_t(0), (0, None, None)
        try:
            if not is_view:
                self._call("EnqueueCopyBufferToImage", self._queue, buffer, image, start, *whole, *events)
            yield image
            if argument.written and not is_view:
                self._call("EnqueueCopyImageToBuffer", self._queue, image, buffer, *whole, start, *events)
        finally:
            self._call("ReleaseMemObject", image)

    def _launch(self, kernel: c_void_p, launch: Launch) -> None:
        axes, event, status = len(launch.global_size), c_void_p(), c_int32()
        sizes = [(c_size_t * axes)(*size) for size in (launch.global_size, launch.local_size)]
        self._call("EnqueueNDRangeKernel", self._queue, kernel, axes, None, *sizes, 0, None, byref(event))
        self._call("Finish", self._queue)
        self._call("GetEventInfo", event, EXECUTION_STATUS, c_size_t(4), byref(status), None)
        self._call("ReleaseEvent", event)
        if status.value:
            raise PoCLError(
                f"PoCL cannot run {launch.entry}. Is the linker `ld` on PATH? POCL_DEBUG=err tells more."
            )

    def _read(self, buffer: c_void_p, size: int) -> bytes:
        data = ctypes.create_string_buffer(size + 1)
        span = c_size_t(0), c_size_t(size + 1)
        self._call("EnqueueReadBuffer", self._queue, buffer, True, *span, data, 0, None, None)
        return data.raw[:size]

    def _text(self, query: str, *arguments: object) -> str:
        size = c_size_t()
        self._call(query, *arguments, c_size_t(0), None, byref(size))
        text = ctypes.create_string_buffer(size.value)
        self._call(query, *arguments, size, text, None)
        return text.value.decode(errors="replace")

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._library[f"cl{name}"](*arguments):
            raise PoCLError(f"PoCL failed in cl{name}, with OpenCL error {status}.")

    def _create(self, kind: str, *arguments: object) -> c_void_p:
        function, status = self._library[f"clCreate{kind}"], c_int32()
        function.restype = c_void_p
        handle = function(*arguments, byref(status))
        if status.value:
            raise PoCLError(f"PoCL failed in clCreate{kind}, with OpenCL error {status.value}.")
        return c_void_p(handle)
