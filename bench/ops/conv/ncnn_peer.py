"""ncnn's Vulkan convolution, at batch 1.

Its Python API uploads and downloads on every run and has no timestamps. So a convolution's time is the
difference between a network of many of them and a network of one, which leaves the transfers out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from vkiln.bench.core.benchmark import Sample, Session, Trial
from vkiln.bench.core.checks import require_close
from vkiln.bench.core.timing import on_host
from vkiln.bench.ops.conv.descriptors import ConvDescriptor
from vkiln.bench.ops.conv.workload import ConvWorkload
from vkiln.bench.peers import find_device, require, version
from vkiln.runtime.errors import UnsupportedError

TOLERANCES = {"f32": 1e-3, "f16": 5e-2}  # as a share of the largest value; its f16 path also sums in f16
MAGIC = 7767517


def convolution(session: Session, workload: ConvWorkload, problem: ConvDescriptor) -> Trial:
    if min(problem.geometry["padding"]) < 0:
        raise UnsupportedError("ncnn has no negative padding")
    extra = 2 if session.small else 64
    one, many = (_network(session, workload, problem, layers) for layers in (1, 1 + extra))
    metadata = version("ncnn")

    def check() -> None:
        metadata["error"] = require_close(one(), workload.expected()[0], TOLERANCES[workload.spec.dtype])

    def time(_: int) -> Sample:
        short, long = (min(on_host(run)(1).seconds for _ in range(3)) for run in (one, many))
        return Sample(long - short, long - short)

    return Trial(check, time, inner=extra, loops=1, metadata=metadata)


def _network(
    session: Session, workload: ConvWorkload, problem: ConvDescriptor, count: int
) -> Callable[[], Any]:
    ncnn, inputs = require("ncnn"), workload.inputs()
    indices = {ncnn.get_gpu_info(index).device_name(): index for index in range(ncnn.get_gpu_count())}
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.num_threads = 1  # idle OpenMP threads would spin while others are timed
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = (
        workload.spec.dtype == "f16"
    )
    net.set_vulkan_device(find_device("ncnn", session.dev.info.name, indices))

    layers = _layers(problem, "bias" in inputs, count)
    blobs = sum(int(layer.split()[3]) for layer in layers)
    numbers = b"".join(
        inputs[name].astype(np.float32).tobytes() for name in ("weights", "bias") if name in inputs
    )
    graph, weights = session.scratch / "ncnn.param", session.scratch / "ncnn.bin"
    graph.write_text("\n".join([str(MAGIC), f"{len(layers)} {blobs}", *layers, ""]), "utf-8")
    weights.write_bytes((bytes(4) + numbers) * count)  # four zero bytes mark f32 weights
    if net.load_param(str(graph)) or net.load_model(str(weights)) or not net.opt.use_vulkan_compute:
        raise UnsupportedError("ncnn cannot load this convolution on Vulkan")
    image = np.ascontiguousarray(inputs["x"][0], np.float32)
    x = ncnn.Mat(image).clone()

    def run() -> Any:
        with net.create_extractor() as extractor:
            extractor.input("b0", x)
            status, y = extractor.extract(f"b{count}")
        if status:
            raise RuntimeError(f"ncnn's extract returned {status}")
        return y

    return run


def _layers(problem: ConvDescriptor, has_bias: bool, count: int) -> list[str]:
    """`count` convolutions from blob b0 to blob b`count`: in a row if the shapes allow, else side by side."""
    h, w = problem.h, problem.w
    settings = {0: problem.oc, 5: int(has_bias), 6: problem.oc * problem.terms, 7: problem.g}
    settings |= {1: w.kernel, 2: w.gaps + 1, 3: w.stride, 4: w.padding[0], 15: w.padding[1]}
    settings |= {11: h.kernel, 12: h.gaps + 1, 13: h.stride, 14: h.padding[0], 16: h.padding[1]}
    kind = "Convolution" if problem.g == 1 else "ConvolutionDepthWise"

    def layer(source: str, target: str) -> str:
        return f"{kind} to_{target} 1 1 {source} {target} " + " ".join(
            f"{k}={v}" for k, v in settings.items()
        )

    first = "Input input 0 1 b0"
    if count == 1 or problem.input_shape == problem.output_shape:
        return [first, *(layer(f"b{i}", f"b{i + 1}") for i in range(count))]
    sources, targets = ([f"{side}{i}" for i in range(count)] for side in "xy")
    split = f"Split split 1 {count} b0 {' '.join(sources)}"
    return [first, split, *map(layer, sources, targets), f"Noop join {count} 1 {' '.join(targets)} b{count}"]
