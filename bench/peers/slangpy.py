"""slangpy, through its low-level command encoder on Vulkan."""

from functools import cache, partial
from typing import Any

import numpy as np

from vkiln.bench.core.benchmark import Session, Trial
from vkiln.bench.core.checks import changing_amounts, counted, random_words, require_equal
from vkiln.bench.core.timing import on_host
from vkiln.bench.peers import find_device, require, version

COUNT = """
RWStructuredBuffer<uint> counter;
[shader("compute")] [numthreads(1, 1, 1)] void main() { counter[0] += 1; }
"""
ADD = """
RWStructuredBuffer<uint> counter;
[shader("compute")] [numthreads(1, 1, 1)] void main(uniform int amount) { counter[0] += amount; }
"""


@cache
def _device(name: str) -> Any:
    spy = require("slangpy")
    adapters = {adapter.name: adapter for adapter in spy.Device.enumerate_adapters(spy.DeviceType.vulkan)}
    luid = find_device("slangpy", name, adapters).luid
    return spy.Device(
        spy.DeviceType.vulkan, adapter_luid=luid, enable_rhi_validation=False, enable_hot_reload=False
    )


def dispatch(session: Session, batch: int, changing: bool) -> Trial:
    """Record `batch` dependent dispatches in one pass, each with a new scalar if `changing`, and run them."""
    spy, device = require("slangpy"), _device(session.dev.info.name)
    module = device.load_module_from_source(*(("add", ADD) if changing else ("count", COUNT)))
    program = device.link_program([module], [module.entry_point("main")])
    pipeline = device.create_compute_pipeline(program=program)
    counter = device.create_buffer(usage=spy.BufferUsage.unordered_access, data=np.zeros(1, np.uint32))
    arguments = device.create_root_shader_object(program)
    spy.ShaderCursor(arguments).counter = counter
    one_group, scalars = spy.uint3(1, 1, 1), spy.ShaderCursor(arguments).find_entry_point(0)

    def run() -> None:
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.bind_pipeline(pipeline, arguments)
        for amount in changing_amounts(batch):
            if changing:
                scalars.amount = amount
            compute.dispatch_compute(one_group)
        compute.end()
        device.wait_for_submit(device.submit_command_buffer(encoder.finish()))

    trial = counted(run, partial(_read, counter), batch)
    trial.metadata = version("slangpy")
    return trial


def transfer(session: Session, direction: str, size: int) -> Trial:
    words = random_words(size)
    spy, device = require("slangpy"), _device(session.dev.info.name)
    buffer = device.create_buffer(size=size, usage=spy.BufferUsage.unordered_access)
    download = partial(_read, buffer)

    def upload() -> None:
        buffer.copy_from_numpy(words)
        device.wait_for_idle()

    upload()
    time = on_host(upload if direction == "upload" else download)
    return Trial(lambda: require_equal(download(), words), time, metadata=version("slangpy"))


def _read(buffer: Any) -> Any:
    return buffer.to_numpy().view(np.uint32)
