"""ResNet-18 on a photograph, at batches 1 and 32: sync, async and as a graph."""

from argparse import _ArgumentGroup
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vkiln.bench.core.benchmark import Benchmark, Clock, Sample, Session, Trial, once
from vkiln.bench.core.case import WrongResultError
from vkiln.bench.core.checks import require_close
from vkiln.bench.core.options import count
from vkiln.bench.core.results import Result, peers_of, select
from vkiln.bench.core.tables import Row, Table, figure, method, micros, speed_up, spread
from vkiln.bench.core.timing import on_device, on_host
from vkiln.bench.ops.resnet import photo, reference, torch_peer, weights
from vkiln.bench.ops.resnet.layers import fold
from vkiln.bench.ops.resnet.network import ResNet18
from vkiln.runtime.errors import ArgumentError

BATCHES = 1, 32
MODES = "sync", "async", "graph"
MAX_SIZE = 1024
SMALL_SIZE = 32  # of a batch's images on a software device
TOLERANCE = 5e-3  # of the largest logit: the filters and 22 layers' outputs are each rounded to f16


def add_arguments(group: _ArgumentGroup) -> None:
    add = group.add_argument
    add("--weights", type=Path, metavar="FILE",
        help=f"ResNet-18 as safetensors (default: {weights.MODEL}, from Hugging Face)")  # fmt: skip
    add("--image-size", type=count, metavar="PIXELS",
        help=f"(default: {photo.SIZE}; {SMALL_SIZE} for batch 32 on a software device)")  # fmt: skip


class Model:
    """What all the benchmarks share, each part made when it is first needed."""

    def __init__(self, session: Session) -> None:
        self.weights = once(partial(weights.load, session.options.weights))
        self.layers = once(lambda: fold(self.weights()))
        self.network = once(lambda: ResNet18(session.dev, self.layers(), session.library))


class ImageBatch:
    """Different crops of the photograph, and their right logits."""

    def __init__(self, model: Model, images: int, size: int) -> None:
        self.model, self.size = model, size
        self.images = once(partial(photo.crops, photo.CAT, images, size))
        self.expected = once(lambda: reference.logits(model.weights(), self.images()))


def benchmarks(session: Session) -> Iterator[Benchmark]:
    if (session.options.image_size or 0) > MAX_SIZE:
        raise ArgumentError(f"--image-size is at most {MAX_SIZE}.")
    model = Model(session)
    peers = (
        {"PyTorch": "f32 on the CPU"}
        if session.small
        else {"PyTorch": "f16, f32 sums", "cuDNN": "f16, f32 sums, fused"}
    )
    for images in BATCHES:
        size = session.options.image_size or (SMALL_SIZE if session.small and images > 1 else photo.SIZE)
        batch = ImageBatch(model, images, size)
        for mode in MODES:
            clock: Clock = "device" if mode == "graph" else "host"
            line = partial(Benchmark, "resnet", {"batch": images, "size": size, "mode": mode}, clock=clock)
            yield line(partial(_ours, session, batch, mode), precision="f16, f32 sums")
            if not session.small or mode == "sync":  # on the CPU, PyTorch has no other mode
                for name, precision in peers.items():
                    yield line(
                        partial(_peer, session, batch, mode, name == "cuDNN"), peer=name, precision=precision
                    )


def _ours(session: Session, batch: ImageBatch, mode: str) -> Trial:
    dev = session.dev
    inference = batch.model.network().bind(dev.array(batch.images()))
    graph = dev.graph(inference.calls)

    def sync() -> None:
        for call in inference.calls:
            dev.run(call)

    def streamed() -> None:
        with dev.stream() as stream:
            for call in inference.calls:
                stream.run(call)

    time = {"sync": on_host(sync), "async": on_host(streamed), "graph": _singly(on_device(dev, graph))}[mode]

    def check() -> None:
        dev.run(dev.bind_fill(inference.output, np.nan))
        time(1)
        logits = inference.logits()
        trial.metadata["error"] = require_close(logits, batch.expected(), TOLERANCE)
        trial.metadata["top_class"] = top = int(logits[0].argmax())
        if not session.options.weights and batch.size == photo.SIZE and top not in photo.CAT_CLASSES:
            raise WrongResultError(f"the photograph shows a cat, but its top class is {top}")

    trial = Trial(check, time, loops=1 if session.small else None, work=graph)
    return trial


def _peer(session: Session, batch: ImageBatch, mode: str, fused: bool) -> Trial:
    trial = torch_peer.inference(session, batch.model.layers(), batch.images(), batch.expected, mode, fused)
    return replace(trial, time=_singly(trial.time)) if mode == "graph" else trial


def _singly(time: Callable[[int], Sample]) -> Callable[[int], Sample]:
    """Wait for each inference. In one long graph, each one's end could overlap the next one's start."""
    return lambda loops: Sample(*map(sum, zip(*(time(1) for _ in range(loops)), strict=True)))


def tables(results: Sequence[Result]) -> Iterator[Table]:
    note = (
        "One inference at a time. sync: a wait after each layer. async: a stream, or eager PyTorch.\n"
        "graph: one replay, by the device's clock; `host µs` adds its submission and the wait.\n"
        "error: the largest in a logit, over the largest logit. top class: the first image's.\n"
    )
    rows = [_row(each, results) for each in select(results, "resnet")]
    yield Table("ResNet-18", rows, note + method([each for each in results if each.suite == "resnet"]))


def _row(result: Result, results: Sequence[Result]) -> Row:
    batch, peers = int(result.axes["batch"]), peers_of(result, results)
    on_gpu_clock = result.metadata["clock"] == "device"
    return {
        **result.axes,
        "µs": micros(result.seconds),
        "±": spread(result),
        "host µs": micros(result.metadata["host_seconds"]) if on_gpu_clock else "",
        "images/s": figure(batch / result.seconds),
        "error": f"{result.metadata['error']:.1e}",
        "top class": result.metadata["top_class"],
        **{f"{name} µs": micros(peer.seconds) for name, peer in peers.items()},
        "vs best peer": speed_up(result, peers.values()),
    }
