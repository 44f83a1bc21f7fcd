"""The `vulkan` package, helpers for calling it through cffi, and its result codes as errors."""

from collections.abc import Callable
from typing import Any

from vkiln.runtime import paths
from vkiln.runtime.driver.errors import DeviceLostError, DriverError, NoDeviceError, OutOfMemoryError
from vkiln.runtime.driver.loader import import_vulkan

INSTALL_A_DRIVER = (
    "Install your GPU's Vulkan driver, or run `vkiln setup` to fetch a software one "
    "(that command comes with `pip install 'vkiln[all]'`)."
)

Handle = Any  # a Vulkan object, struct or pointer, as cffi holds it

try:
    vk = import_vulkan(paths.toolchain())
except OSError:
    raise NoDeviceError(f"Vulkan is not installed: there is no loader. {INSTALL_A_DRIVER}") from None
ffi, lib = vk.ffi, vk.lib
NULL = ffi.NULL

_ERRORS = dict.fromkeys(
    [vk.VK_ERROR_OUT_OF_HOST_MEMORY, vk.VK_ERROR_OUT_OF_DEVICE_MEMORY, vk.VK_ERROR_TOO_MANY_OBJECTS],
    (OutOfMemoryError, "Out of memory"),
) | {vk.VK_ERROR_DEVICE_LOST: (DeviceLostError, "The device was lost, and its arrays with it")}


def check(result: int, doing: str) -> None:
    """Raise the error for a negative VkResult. `doing` completes the message: "…, while {doing}"."""
    if result < 0:
        kind, summary = _ERRORS.get(result, (DriverError, "The Vulkan driver failed"))
        raise kind(f"{summary}, while {doing} ({ffi.string(ffi.cast('VkResult', result))}).")


def enumerate_all(function: Callable[..., int | None], *arguments: Any, blank: Handle = None) -> list[Handle]:
    """Call a Vulkan function twice, for the count and the items. Each starts as `blank`, if given."""
    count = ffi.new("uint32_t*")
    check(function(*arguments, count, NULL) or 0, "listing what Vulkan offers")
    kind = ffi.getctype(ffi.typeof(function).args[-1].item, "[]")
    items = ffi.new(kind, count[0] if blank is None else [blank] * count[0])
    check(function(*arguments, count, items) or 0, "listing what Vulkan offers")
    # Indexing a cffi array gives a pointer into it, so each item is copied into memory of its own.
    return [ffi.new(ffi.typeof(function).args[-1], item)[0] for item in items[0 : count[0]]]


def text(characters: Handle) -> str:
    """Decode a C string."""
    return str(ffi.string(characters).decode(errors="replace"))


def chain(*structs: Handle) -> Handle:
    """Link structs through pNext, and return a pointer to the first. The caller keeps them alive."""
    following = NULL
    for struct in reversed(structs):
        struct.pNext = following
        following = ffi.addressof(struct)
    return following


class Functions:
    """Vulkan functions as attributes, looked up once with vkGetInstanceProcAddr or vkGetDeviceProcAddr.

    Calling them skips the `vulkan` package's Python wrappers and, for a device, the loader's dispatch.
    """

    def __init__(self, look_up: Callable[[Handle, bytes], Handle], parent: Handle) -> None:
        self._look_up = look_up
        self._parent = parent

    def __getattr__(self, name: str) -> Any:
        address = self._look_up(self._parent, name.encode())
        if address == NULL:
            raise DriverError(f"The Vulkan driver has no {name}.")
        function = self.__dict__[name] = ffi.cast(f"PFN_{name}", address)
        return function
