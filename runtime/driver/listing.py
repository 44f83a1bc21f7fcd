"""The devices on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from vkiln.runtime.driver.errors import NoDeviceError
from vkiln.runtime.driver.info import DeviceInfo, PhysicalDevice, choose, physical_devices
from vkiln.runtime.driver.instance import Instance

_NOTABLE_FEATURES = {
    "f16": "shaderFloat16",
    "bf16": "shaderBFloat16Type",
    "f64": "shaderFloat64",
    "int8": "shaderInt8",
    "int64": "shaderInt64",
    "integer dot product": "shaderIntegerDotProduct",
    "float atomics": "shaderBufferFloat32AtomicAdd",
    "cooperative matrices": "cooperativeMatrix",
}


@contextmanager
def _devices() -> Iterator[list[PhysicalDevice]]:
    instance = Instance(validate=False)
    try:
        yield physical_devices(instance)
    finally:
        instance.destroy()


def list_devices() -> list[DeviceInfo]:
    """Describe each device that vkiln can use."""
    with _devices() as devices:
        return [device.describe()[0] for device in devices if device.usable]


def describe_devices() -> str:
    """Return a paragraph about each device, marking the one that `Device()` opens."""
    with _devices() as devices:
        default = None
        with suppress(NoDeviceError):
            default = choose(devices, None)
        return "\n\n".join(
            f"{device.index}: {device.name} ({device.kind}{', the default' * (device is default)})\n"
            + (_details(device.describe()[0]) if device.usable else "   unusable: no compute on Vulkan 1.2")
            for device in devices
        )


def _details(info: DeviceInfo) -> str:
    limits = info.limits
    rows = {
        "driver": f"{info.driver}, Vulkan {'.'.join(map(str, info.api_version))}",
        "memory": f"{info.memory / 2**30:.1f} GiB; {limits.max_storage_buffer_range >> 20} MiB a binding",
        "workgroups": f"{limits.max_compute_work_group_invocations} invocations, in subgroups of "
        f"{info.subgroup_size}; {limits.max_compute_shared_memory_size // 1024} KiB shared",
        "launch": " × ".join(f"{count:,}" for count in limits.max_compute_work_group_count) + " workgroups",
        "compute units": str(info.compute_units or ""),
        "features": ", ".join(word for word, name in _NOTABLE_FEATURES.items() if name in info.features),
        "matrices": ", ".join(dict.fromkeys(f"{s.m}×{s.n}×{s.k} {s.a}" for s in info.matrix_shapes)),
    }
    return "\n".join(f"   {name:<14}{value}" for name, value in rows.items() if value)
