"""wgpu-py, on its Vulkan back end."""

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.benchmark import Session, Trial
from vkiln.bench.core.checks import changing_amounts, counted, random_words, require_equal
from vkiln.bench.core.timing import on_host
from vkiln.bench.peers import find_device, require, version

COUNT = """
@group(0) @binding(0) var<storage, read_write> counter: u32;
@compute @workgroup_size(1) fn main() { counter += 1u; }
"""
ADD = """
@group(0) @binding(0) var<storage, read_write> counter: u32;
var<immediate> amount: i32;
@compute @workgroup_size(1) fn main() { counter += bitcast<u32>(amount); }
"""


@cache
def _device(name: str) -> Any:
    wgpu = require("wgpu")
    require("wgpu.backends.wgpu_native.extras").set_instance_extras(backends=["Vulkan"])
    adapters = {adapter.info["device"]: adapter for adapter in wgpu.gpu.enumerate_adapters_sync()}
    return find_device("wgpu", name, adapters).request_device_sync(
        required_features=["immediates"], required_limits={"max-immediate-size": 4}
    )


def _wait(device: Any) -> None:
    # The public wait goes through another thread, and would make wgpu look slower than it can be.
    getattr(device, "_poll_wait", device.queue.on_submitted_work_done_sync)()


def dispatch(session: Session, batch: int, changing: bool) -> Trial:
    """Record `batch` dependent dispatches in one pass, each with a new scalar if `changing`, and run them."""
    device = _device(session.dev.info.name)
    counter = device.create_buffer(size=4, usage="STORAGE|COPY_SRC")
    bindings = device.create_bind_group_layout(
        entries=[{"binding": 0, "visibility": "COMPUTE", "buffer": {"type": "storage"}}]
    )
    pipeline = device.create_compute_pipeline(
        layout=device.create_pipeline_layout(bind_group_layouts=[bindings], immediate_size=4 * changing),
        compute={"module": device.create_shader_module(code=ADD if changing else COUNT)},
    )
    entries = [{"binding": 0, "resource": {"buffer": counter, "offset": 0, "size": 4}}]
    group = device.create_bind_group(layout=bindings, entries=entries)

    def run() -> None:
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        for amount in changing_amounts(batch):
            if changing:
                compute.set_immediates(0, amount.to_bytes(4, "little", signed=True), 0, 4)
            compute.dispatch_workgroups(1)
        compute.end()
        device.queue.submit([encoder.finish()])
        _wait(device)

    trial = counted(run, partial(_read, device, counter), batch)
    trial.metadata = version("wgpu")
    return trial


def transfer(session: Session, direction: str, size: int) -> Trial:
    words = random_words(size)
    device = _device(session.dev.info.name)
    buffer = device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")
    download = partial(_read, device, buffer)

    def upload() -> None:
        device.queue.write_buffer(buffer, 0, words)
        device.queue.submit([])
        _wait(device)

    upload()
    time = on_host(upload if direction == "upload" else download)
    return Trial(lambda: require_equal(download(), words), time, metadata=version("wgpu"))


def _read(device: Any, buffer: Any) -> NDArray[np.uint32]:
    return np.frombuffer(device.queue.read_buffer(buffer), np.uint32)
