"""Chooses among a device's types of memory, and allocates from the best that has room."""

from vkiln.runtime.driver.api import NULL, Handle, chain, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.errors import OutOfMemoryError

LOCAL, CACHED = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
# Every device has a host-coherent memory type. Only such types are mapped, so nothing needs flushing.
COHERENT = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_ORDINARY = LOCAL | CACHED | COHERENT  # any other property, such as protected, needs a feature that is off


def is_unified(context: Context) -> bool:
    """Return whether the device's memory is the host's, so that staging would only add a copy."""
    return context.info.kind in ("integrated", "software")


def rank_memory_types(flags: list[int], allowed: int, on_host: bool, unified: bool, spill: bool) -> list[int]:
    """Return the indices of the memory types to try, best first, given each type's `flags`.

    `allowed` is a bit mask of types. Host memory should be cached, and device memory device-local; the other
    types follow only with `spill`. Equally good types keep Vulkan's order, which has the faster ones first.
    """
    required, preferred = (COHERENT, CACHED) if on_host else (0, LOCAL)
    usable = [i for i, bits in enumerate(flags) if allowed >> i & 1 and not bits & ~_ORDINARY]
    fitting = [i for i in usable if flags[i] & required == required]
    fitting.sort(key=lambda i: (not flags[i] & preferred, unified and flags[i] & COHERENT != COHERENT))
    best = [i for i in fitting if flags[i] & preferred]
    return best if best and not spill else fitting


def allocate_memory(
    context: Context, owner: object, needs: Handle, on_host: bool, spill: bool, out: Handle
) -> int:
    """Allocate for the VkMemoryRequirements `needs` into the pointer `out`, and return the type's flags.

    The memory counts against its heap for as long as `owner` lives.
    """
    properties = context.physical.memory
    types = properties.memoryTypes[0 : properties.memoryTypeCount]
    flags: list[int] = [kind.propertyFlags for kind in types]
    reasons = []
    for index in rank_memory_types(flags, needs.memoryTypeBits, on_host, is_unified(context), spill):
        if not (reason := _try_type(context, needs.size, index, heap := types[index].heapIndex, out)):
            context.allocations[owner] = heap, needs.size
            return flags[index]
        reasons.append(reason)
    why = "; ".join(dict.fromkeys(reasons)) or "the device has no fitting type of memory"
    raise OutOfMemoryError(f"Out of memory, while allocating {needs.size:,} bytes: {why}.")


def _try_type(context: Context, size: int, index: int, heap: int, out: Handle) -> str:
    """Allocate from one memory type and return "", or return why it has no room."""
    # A driver that allocates from system memory may overcommit: vkAllocateMemory succeeds, and the
    # process is killed when it touches the memory. So the heap's size is enforced here.
    used = sum(taken for where, taken in context.allocations.values() if where == heap)
    if size > (left := context.info.heaps[heap].size - used):
        return f"heap {heap} has {left:,} left"
    addressable = vk.VkMemoryAllocateFlagsInfo(flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
    info = vk.VkMemoryAllocateInfo(allocationSize=size, memoryTypeIndex=index)
    if "bufferDeviceAddress" in context.info.features:
        info.pNext = chain(addressable)
    result = context.functions.vkAllocateMemory(context.handle, ffi.addressof(info), NULL, out)
    if result:
        out[0] = NULL  # a failed call leaves it undefined
    try:
        context.check(result, f"allocating {size:,} bytes")
    except OutOfMemoryError:
        return f"heap {heap} gave {ffi.string(ffi.cast('VkResult', result))}"
    return ""
