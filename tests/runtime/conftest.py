import os
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import vkiln


@pytest.fixture(scope="session")
def shaders(tmp_path_factory):
    """The kernels in shaders/. Where there is no compiler, VKILN_TEST_SHADERS names a library of them."""
    if prebuilt := os.environ.get("VKILN_TEST_SHADERS"):
        return vkiln.Library(prebuilt)
    folder = tmp_path_factory.mktemp("shaders")
    command = [
        sys.executable,
        "-m",
        "vkiln",
        "build",
        Path(__file__).parent / "shaders",
        "-o",
        folder / "built",
    ]
    subprocess.run(command, check=True, env=os.environ | {"VKILN_CACHE": str(folder / "cache")})
    return vkiln.Library(folder / "built")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """compiled(source) is the module of OpenCL C source, or of GLSL without its #version line."""
    from vkiln.build_tools.compiler import compile_variant
    from vkiln.build_tools.recipe import Recipe
    from vkiln.build_tools.sources import Sources

    @cache
    def build(source, *extensions, **settings):
        language, suffix = ("opencl", "cl") if "kernel void" in source else ("glsl", "comp")
        head = ["#version 460", *(f"#extension GL_{name} : require" for name in extensions)]
        path = tmp_path_factory.mktemp("source") / f"kernel.{suffix}"
        path.write_text("\n".join([*head * (language == "glsl"), source]), encoding="utf-8")
        recipe = Recipe(path, language, (), **settings)
        return compile_variant(recipe, {}, Sources(recipe)).spirv

    return build


@pytest.fixture(scope="session")
def add(shaders):
    """add(x, amount=1) is a call that adds to each item of x."""

    def bind(x, amount=1):
        return x.device.kernel(shaders.get("add")).bind(x=x, amount=amount, grid=x.size)

    return bind


@pytest.fixture(scope="session")
def shift(shaders):
    """shift(source, target, amount=0) is a call that sets target to source + amount."""

    def bind(source, target, amount=0):
        kernel = source.device.kernel(shaders.get("shift"))
        return kernel.bind(source=source, target=target, amount=amount, grid=target.size)

    return bind


@pytest.fixture(scope="session")
def u32(dev):
    return lambda *items, memory="device": dev.array(items, np.uint32, memory=memory)


@pytest.fixture
def own_dev():
    """A device that the test may close or break."""
    with vkiln.Device(validate=True, pipeline_cache=False) as device:
        yield device


class Gate:
    """Blocks the device's queue until it is opened, so that tests of waiting do not depend on timing."""

    def __init__(self, device):
        from vkiln.runtime.driver.api import NULL, vk

        self._vk, self._context, self._open = vk, device.engine.context, False
        kind = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self._semaphore = self._context.create_permanent("Semaphore", vk.VkSemaphoreCreateInfo(pNext=kind))
        value = vk.VkTimelineSemaphoreSubmitInfo(pWaitSemaphoreValues=[1])
        everything = [vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT]
        wait = vk.VkSubmitInfo(pNext=value, pWaitSemaphores=[self._semaphore], pWaitDstStageMask=everything)
        queue = vk.vkGetDeviceQueue(self._context.handle, self._context.physical.queue_family, 0)
        vk.vkQueueSubmit(queue, 1, [wait], NULL)

    def open(self):
        if not self._open:
            self._open = True
            signal = self._vk.VkSemaphoreSignalInfo(semaphore=self._semaphore, value=1)
            self._vk.vkSignalSemaphore(self._context.handle, signal)


@pytest.fixture
def stall(dev):
    """stall() stops all later work on a device from running until the gate that it returns is opened."""
    gates = []

    def close_gate(device=dev):
        device.wait()
        gates.append(Gate(device))
        return gates[-1]

    yield close_gate
    for gate in gates:
        gate.open()
    dev.wait()


@pytest.fixture(scope="session")
def unvalidated_dev():
    """A device without validation, for tests that open a gate while another thread waits.

    The validation layer sees the gate's signal only after the driver does. So it can miss that the wait has
    ended, and then reports hazards that are not there.
    """
    with vkiln.Device() as device:
        yield device


@pytest.fixture(scope="session")
def script(shaders):
    """script(code) starts a Python process in which `np`, `vkiln` and `shaders` are defined."""

    def start(code, **environment):
        prelude = f"import numpy as np, vkiln\nshaders = vkiln.Library({str(shaders.path)!r})\n"
        return subprocess.Popen(
            [sys.executable, "-c", prelude + textwrap.dedent(code)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


@pytest.fixture(scope="session")
def run_script(script):
    """As `script`, but waits for a clean exit and returns what was printed."""

    def run(code, **environment):
        with script(code, **environment) as process:
            try:
                output, _ = process.communicate(timeout=180)
            finally:
                process.kill()
        assert process.returncode == 0, output
        return output

    return run
