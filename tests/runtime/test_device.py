import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import vkiln
from vkiln.runtime.device import describe_devices, list_devices
from vkiln.runtime.driver import features, info, instance
from vkiln.runtime.driver.api import vk
from vkiln.runtime.driver.errors import NoDeviceError
from vkiln.runtime.errors import UnsupportedError

MACHINE = [
    SimpleNamespace(index=index, name=name, kind=kind, usable=usable)
    for index, (name, kind, usable) in enumerate(
        [
            ("llvmpipe (LLVM 23)", "software", True),
            ("Intel UHD", "integrated", True),
            ("Old GeForce", "discrete", False),
            ("GeForce RTX 4090", "discrete", True),
        ]
    )
]


@pytest.mark.parametrize(
    ("which", "variable", "index"),
    [
        (None, "", 3),
        (0, "", 0),
        ("INTEL", "", 1),
        ("geforce", "", 3),
        ("4090", "", 3),
        (None, " 1 ", 1),
        (0, "1", 0),
    ],
)
def test_choice(monkeypatch, which, variable, index):
    monkeypatch.setenv("VKILN_DEVICE", variable)
    assert info.choose(MACHINE, which).index == index


@pytest.mark.parametrize(
    ("which", "message"), [("Radeon", "1: Intel UHD"), (4, "No device matches"), (2, "1.2")]
)
def test_a_failed_choice_says_why(which, message):
    with pytest.raises(NoDeviceError, match=message):
        info.choose(MACHINE, which)


def test_listing(dev):
    assert dev.info in list_devices()
    assert f"{dev.info.name} ({dev.info.kind}, the default)" in describe_devices()
    assert dev.info.memory >= dev.info.limits.max_compute_shared_memory_size >= 16_384
    assert {"timelineSemaphore", "subgroupBasic"} <= dev.info.features
    assert "robustBufferAccess" in dev.info.features


def test_vulkan_1_2_with_no_extension_is_enough(monkeypatch, shaders, add):
    monkeypatch.setattr(features, "EXTENSIONS", {})
    monkeypatch.setattr(instance, "API_VERSION", vk.VK_MAKE_VERSION(1, 2, 0))
    with vkiln.Device(validate=True, pipeline_cache=False) as dev:
        call, y = add(x := dev.zeros(1, np.uint32)), dev.array([2], np.float32)
        with dev.stream() as stream:
            stream.time([call, dev.graph([call, call])])
        dev.run(dev.kernel(shaders.get("opencl")).bind(x=y, y=y, factor=3, grid=1))
        assert (np.asarray(x), np.asarray(y), dev.info.matrix_shapes) == (3, 6, ())
        with pytest.raises(UnsupportedError, match="cooperativeMatrix"):
            dev.kernel(shaders.get("matrix"))


def test_closing_destroys_every_vulkan_object(own_dev, add):
    """The layer reports any object that is left when the device is destroyed, and close() raises that."""
    call = add(own_dev.zeros(1, np.uint32, memory="host"))
    own_dev.time(graph := own_dev.graph([call]))
    own_dev.stream().run(graph)
    lease = weakref.ref(own_dev.engine.context.lease())
    own_dev.close()
    assert lease() is None


def test_a_dropped_device_closes_itself(add):
    dev = vkiln.Device()
    dev.stream().run(add(dev.zeros(1, np.uint32)))
    lease = weakref.ref(dev.engine.context.lease())
    del dev
    gc.collect()
    assert lease() is None


def test_no_driver_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))
    for attempt in (vkiln.Device, describe_devices):
        with pytest.raises(NoDeviceError, match="Install your GPU's Vulkan driver, or run `vkiln setup`"):
            attempt()


def test_no_loader_says_what_to_do(run_script):
    code = """
        import sys

        class NoLoader:
            def find_spec(self, name, *_):
                if name == "vulkan":
                    raise OSError("what the package raises where there is no loader")

        sys.meta_path.insert(0, NoLoader())
        try:
            vkiln.Device()
        except vkiln.Error as error:
            print(error.exit_status, error)
    """
    output = run_script(code)
    assert output.startswith("2 Vulkan is not installed")
    assert "vkiln setup" in output
