"""A logical device, and the lifetimes of the Vulkan objects made on it."""

import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn

from vkiln.runtime.driver.api import NULL, Functions, Handle, check, ffi, lib, vk
from vkiln.runtime.driver.copier import Copier
from vkiln.runtime.driver.errors import ClosedError, DeviceLostError, ValidationError
from vkiln.runtime.driver.info import PhysicalDevice


class Lease:
    """A reference that keeps the VkDevice alive.

    Closing a device only drops the context's own reference, and the VkDevice is destroyed with the last one.
    So neither a thread that is inside the driver nor a mapped NumPy view is left with freed memory.
    """


class Context:
    """The VkDevice, its functions, and the lock that guards its externally synchronised objects."""

    def __init__(self, physical: PhysicalDevice, robust: bool) -> None:
        self.physical = physical
        self.info, features = physical.describe(robust)
        self.messages = physical.instance.messages
        self.lock = threading.RLock()  # guards the queue and the pools, which Vulkan leaves to its caller
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=physical.queue_family, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=features.first, pQueueCreateInfos=[queue], ppEnabledExtensionNames=features.extensions
        )
        handle = ffi.new("VkDevice*")
        check(lib.vkCreateDevice(physical.handle, ffi.addressof(info), NULL, handle), "opening the device")
        self.handle = handle[0]
        self.functions = Functions(lib.vkGetDeviceProcAddr, self.handle)
        self.copier = Copier()
        self.allocations = weakref.WeakKeyDictionary[object, tuple[int, int]]()  # each block's heap and size
        self._releases: dict[weakref.ref[Any], Callable[[], object]] = {}
        self._garbage: deque[weakref.ref[Any]] = deque()
        self._permanent: list[tuple[str, Handle]] = []
        self._lost = ""  # the message, once the device is lost
        self._lease: Lease | None = Lease()
        self._destructor = weakref.finalize(self._lease, self._destroy)
        self._destructor.atexit = False

    def lease(self) -> Lease:
        """Raise if the device is closed or lost. Hold the result while using Vulkan outside the lock."""
        lease = self._lease
        if lease is None:
            raise ClosedError("The device is closed.")
        if self._lost:
            raise DeviceLostError(self._lost)
        return lease

    def check(self, result: int, doing: str) -> None:
        """Raise any pending validation messages, or else the error for a negative VkResult."""
        if result == vk.VK_ERROR_DEVICE_LOST:
            self.lose(doing)
        if self.messages:
            found, self.messages[:] = self.messages[:], []
            raise ValidationError(f"Validation failed while {doing}:\n" + "\n".join(dict.fromkeys(found)))
        check(result, doing)

    def lose(self, doing: str) -> NoReturn:
        """Mark the device as lost, and raise."""
        self._lost = f"The device was lost while {doing}, and its arrays with it. Open a new Device."
        raise DeviceLostError(self._lost)

    @property
    def is_usable(self) -> bool:
        return self._lease is not None and not self._lost

    def create(self, kind: str, info: Handle) -> Handle:
        """Make an object, such as a "Buffer", that the caller will destroy."""
        handle = ffi.new(f"Vk{kind}*")
        result = getattr(self.functions, f"vkCreate{kind}")(self.handle, ffi.addressof(info), NULL, handle)
        self.check(result, f"creating a {kind}")
        return handle[0]

    def create_permanent(self, kind: str, info: Handle) -> Handle:
        """Make an object that lasts as long as the device."""
        self._permanent.append((kind, handle := self.create(kind, info)))
        return handle

    def destroy(self, kind: str, handle: Handle) -> None:
        getattr(self.functions, f"vkDestroy{kind}")(self.handle, handle, NULL)

    def on_release(self, owner: object, release: Callable[[], object]) -> None:
        """Call `release`, under the lock, some time after `owner` is garbage. An owner may have one callback.

        Python may drop an object in any thread at any point, even in the middle of an allocation. So dropping
        only queues the callback, and `collect` runs it.
        """
        self._releases[weakref.ref(owner, self._garbage.append)] = release

    def collect(self) -> None:
        """Run the release callbacks of the objects that were dropped. The caller holds the lock."""
        while self._garbage:
            self._releases.pop(self._garbage.popleft())()

    def close(self) -> None:
        """Refuse further use. The caller has seen all work finish, or the device is lost."""
        self.copier.close()
        self._lease = None

    def abandon(self) -> None:
        """Refuse further use, but destroy nothing, because work may still be running.

        The end of the process frees the device. A lost device has no work to finish, so it is destroyed as
        usual.
        """
        if not self._lost:
            self._destructor.detach()
        self.close()

    def _destroy(self) -> None:
        lib.vkDeviceWaitIdle(self.handle)  # a lost device may not be idle yet
        while self._releases:
            self._releases.popitem()[1]()
        for kind, handle in reversed(self._permanent):
            self.destroy(kind, handle)
        lib.vkDestroyDevice(self.handle, NULL)
        self.physical.instance.destroy()
