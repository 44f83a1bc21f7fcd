"""Describes physical devices, and chooses one."""

import os
import re
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

from vkiln.runtime.driver.api import INSTALL_A_DRIVER, NULL, Handle, chain, enumerate_all, ffi, lib, text, vk
from vkiln.runtime.driver.errors import NoDeviceError
from vkiln.runtime.driver.features import Features
from vkiln.runtime.driver.instance import Instance
from vkiln.runtime.driver.matrices import MatrixOffer, query_offers

_KINDS = {
    2: "discrete",
    1: "integrated",
    3: "virtual",
    0: "other",
    4: "software",
}  # by VkPhysicalDeviceType, best first
_SUBGROUP_OPERATIONS = [
    "Basic",
    "Vote",
    "Arithmetic",
    "Ballot",
    "Shuffle",
    "ShuffleRelative",
    "Clustered",
    "Quad",
]
_MATRIX2_PROPERTIES_TYPE = 1000593002  # a struct that the `vulkan` package lacks, with these members:
_MATRIX2_PROPERTIES = [
    "cooperativeMatrixWorkgroupScopeMaxWorkgroupSize",
    "cooperativeMatrixFlexibleDimensionsMaxDimension",
    "cooperativeMatrixWorkgroupScopeReservedSharedMemory",
]
_PROPERTIES = {
    "VK_EXT_subgroup_size_control": "SubgroupSizeControlProperties",
    "VK_KHR_maintenance4": "Maintenance4Properties",
    "VK_NV_shader_sm_builtins": "ShaderSMBuiltinsPropertiesNV",
    "VK_AMD_shader_core_properties2": "ShaderCoreProperties2AMD",
}


class MatrixShape(NamedTuple):
    """A cooperative matrix product that one subgroup can do.

    An `m`×`k` matrix of type `a` times a `k`×`n` matrix of type `b`, plus an accumulator of type `c`, gives
    type `result`. Types are short names, such as "f16".
    """

    m: int
    n: int
    k: int
    a: str
    b: str
    c: str
    result: str


class Heap(NamedTuple):
    """A memory heap: its `size` in bytes, and whether it is `device_local`."""

    size: int
    device_local: bool


@dataclass(frozen=True)
class DeviceInfo:
    """What a device is and can do. `Device.info` holds one, and `list_devices` returns them.

    Attributes:
        index: Its position in Vulkan's list of physical devices.
        name: The name that its driver gives it.
        kind: "discrete", "integrated", "virtual", "other" or "software".
        driver: The driver's name and version.
        api_version: The Vulkan version, as (major, minor, patch).
        subgroup_size: The default number of invocations in a subgroup.
        compute_units: NVIDIA's SMs or AMD's compute units. None for other drivers.
        heaps: Every memory heap.
        limits: Vulkan's limits and properties in snake case, such as `max_storage_buffer_range`.
        features: The enabled features by Vulkan's names, and subgroup operations such as "subgroupShuffle".
        extensions: The enabled extensions.
        matrix_shapes: The cooperative matrix products that it offers.
        other_matrix_offers: Its remaining products: saturating, of flexible size or for a whole workgroup.
        vendor_id: Vulkan's vendorID.
        device_id: Vulkan's deviceID.
        driver_version: Vulkan's driverVersion, which each vendor packs in its own way.
    """

    index: int
    name: str
    kind: str
    driver: str
    api_version: tuple[int, int, int]
    subgroup_size: int
    compute_units: int | None
    heaps: tuple[Heap, ...]
    limits: SimpleNamespace = field(repr=False)
    features: frozenset[str] = field(repr=False)
    extensions: frozenset[str] = field(repr=False)
    matrix_shapes: tuple[MatrixShape, ...] = field(repr=False)
    other_matrix_offers: tuple[MatrixOffer, ...] = field(default=(), repr=False)
    vendor_id: int = field(default=0, repr=False)
    device_id: int = field(default=0, repr=False)
    driver_version: int = field(default=0, repr=False)

    @property
    def is_software(self) -> bool:
        """Whether the device is a CPU implementation, such as lavapipe."""
        return self.kind == "software"

    @property
    def memory(self) -> int:
        """Bytes in the largest device-local heap."""
        return max((heap.size for heap in self.heaps if heap.device_local), default=0)

    @property
    def subgroup_sizes(self) -> tuple[int, ...]:
        """The values that `Device.kernel` takes for `subgroup_size`."""
        least = getattr(self.limits, "min_subgroup_size", self.subgroup_size)
        most = getattr(self.limits, "max_subgroup_size", self.subgroup_size)
        stages = self.limits.required_subgroup_size_stages if "subgroupSizeControl" in self.features else 0
        if least != most and not stages & vk.VK_SHADER_STAGE_COMPUTE_BIT:
            return ()
        return tuple(1 << bit for bit in range(least.bit_length() - 1, most.bit_length()))

    def matrix_shapes_for(self, operand: str, sums: str) -> list[tuple[int, int, int]]:
        """The (m, n, k) of each cooperative matrix product of two `operand` matrices into `sums`.

        Types are short names, such as "f16" and "f32". The list is empty if the device has no such product.
        """
        types = (operand, operand, sums, sums)
        return [(s.m, s.n, s.k) for s in self.matrix_shapes if (s.a, s.b, s.c, s.result) == types]


class PhysicalDevice:
    """A VkPhysicalDevice. Only a `usable` one, with compute on Vulkan 1.2, can be described or opened."""

    def __init__(self, instance: Instance, index: int, handle: Handle) -> None:
        self.instance, self.index, self.handle = instance, index, handle
        self.properties = vk.vkGetPhysicalDeviceProperties(handle)
        self.name = str(self.properties.deviceName)
        self.kind = _KINDS[self.properties.deviceType]
        self.memory = vk.vkGetPhysicalDeviceMemoryProperties(handle)
        families = enumerate_all(lib.vkGetPhysicalDeviceQueueFamilyProperties, handle)
        computing = [i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        self.usable = bool(computing) and _version(self.properties.apiVersion) >= (1, 2)
        # Prefer a queue family with timestamps, and then one without graphics, which has lower latency.
        ranks = {
            i: (not families[i].timestampValidBits, families[i].queueFlags & vk.VK_QUEUE_GRAPHICS_BIT)
            for i in computing
        }
        self.queue_family = min(computing, key=ranks.__getitem__, default=0)
        self.timestamp_bits = families[self.queue_family].timestampValidBits

    def describe(self, robust: bool = True) -> tuple[DeviceInfo, Features]:
        offered = {
            text(e.extensionName)
            for e in enumerate_all(lib.vkEnumerateDeviceExtensionProperties, self.handle, NULL)
        }
        features, values = Features(self.handle, offered, robust), self._property_values(offered)
        names = features.names | {
            name for name, value in values.items() if re.match(r"shader.*Float\d+$", name) and value
        }
        operations = values["subgroupSupportedOperations"]
        names |= {f"subgroup{name}" for bit, name in enumerate(_SUBGROUP_OPERATIONS) if operations >> bit & 1}
        heaps = self.memory.memoryHeaps[0 : self.memory.memoryHeapCount]
        largest = values.get("cooperativeMatrixFlexibleDimensionsMaxDimension", 0)
        offers = query_offers(self.instance.handle, self.handle, names, largest)
        if values["driverName"] == "llvmpipe" and values["subgroupSize"] > 8:
            # Lavapipe lists cooperative matrices with wider subgroups too, and then crashes.
            offers, names = [], names - {"cooperativeMatrix"}
        if values["driverName"] == "llvmpipe" and values["subgroupSize"] > 16:
            # It reports the wider size, but fills only 16 lanes of each subgroup. So it can promise no size.
            names -= {"subgroupSizeControl", "computeFullSubgroups"}
            values["minSubgroupSize"] = 16
        plain = [o for o in offers if o == MatrixOffer(*o[:4]) and {"f8", "other"}.isdisjoint(o.types)]
        info = DeviceInfo(
            index=self.index,
            name=self.name,
            kind=self.kind,
            driver=f"{values['driverName']} {values['driverInfo']}",
            api_version=_version(self.properties.apiVersion),
            subgroup_size=values["subgroupSize"],
            compute_units=values.get("shaderSMCount") or values.get("activeComputeUnitCount"),
            heaps=tuple(Heap(h.size, bool(h.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)) for h in heaps),
            limits=SimpleNamespace(**{_snake_case(name): value for name, value in values.items()}),
            features=frozenset(names),
            extensions=frozenset(features.extensions),
            matrix_shapes=tuple(MatrixShape(o.m, o.n, o.k, *o.types) for o in plain),
            other_matrix_offers=tuple(offer for offer in offers if offer not in plain),
            vendor_id=self.properties.vendorID,
            device_id=self.properties.deviceID,
            driver_version=self.properties.driverVersion,
        )
        return info, features

    def _property_values(self, offered: set[str]) -> dict[str, Any]:
        names = ["Properties2", "Vulkan11Properties", "Vulkan12Properties"]
        names += [name for extension, name in _PROPERTIES.items() if extension in offered]
        structs = [getattr(vk, f"VkPhysicalDevice{name}")() for name in names]
        lib.vkGetPhysicalDeviceProperties2(self.handle, chain(*structs))
        values = {
            name: _plain(getattr(struct, name), member.type)
            for struct in [structs[0].properties.limits, *structs[1:]]
            for name, member in ffi.typeof(struct).fields
            if member.type.kind in ("primitive", "array", "enum")
        }
        return values | (self._matrix2_properties() if "VK_NV_cooperative_matrix2" in offered else {})

    def _matrix2_properties(self) -> dict[str, int]:
        header = ffi.sizeof("VkBaseOutStructure") // 4
        words, properties = ffi.new("uint32_t[]", header + 4), vk.VkPhysicalDeviceProperties2()
        words[0], properties.pNext = _MATRIX2_PROPERTIES_TYPE, words
        lib.vkGetPhysicalDeviceProperties2(self.handle, ffi.addressof(properties))
        return {name: words[header + index] for index, name in enumerate(_MATRIX2_PROPERTIES)}


def physical_devices(instance: Instance) -> list[PhysicalDevice]:
    return [PhysicalDevice(instance, *numbered) for numbered in enumerate(instance.physical_devices())]


def choose(devices: list[PhysicalDevice], which: int | str | None) -> PhysicalDevice:
    """Pick by index or part of the name, else by VKILN_DEVICE, else the best: any GPU before software."""
    wanted = str(os.environ.get("VKILN_DEVICE", "") if which is None else which).strip()
    by_index = [device for device in devices if str(device.index) == wanted]
    # A number of one or two digits is always an index. A longer one, such as "4090", is part of a name.
    is_index = wanted.lstrip("-").isdigit() and len(wanted) < 3
    matches = by_index if is_index else [d for d in devices if wanted.casefold() in d.name.casefold()]
    if not matches:
        source = "VKILN_DEVICE=" if which is None else ""
        found = "; ".join(f"{device.index}: {device.name}" for device in devices)
        raise NoDeviceError(f"No device matches {source}{wanted!r}. The devices are {found}.")
    if not (usable := [device for device in matches if device.usable]):
        raise NoDeviceError(f"{matches[0].name} does not offer compute on Vulkan 1.2. {INSTALL_A_DRIVER}")
    return min(usable, key=lambda device: list(_KINDS.values()).index(device.kind))


def _version(packed: int) -> tuple[int, int, int]:
    return packed >> 22 & 0x7F, packed >> 12 & 0x3FF, packed & 0xFFF


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z][A-Za-z])", "_", name).lower()


def _plain(value: Any, kind: Any) -> Any:
    """Convert a struct member from cffi to a number, string or tuple."""
    if kind.kind != "array":
        return value
    return text(value) if kind.item.cname == "char" else tuple(value)
