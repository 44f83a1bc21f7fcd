"""Moving data: GB/s against size, and upload, compute and download overlapped against serial."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from vkiln.bench.core.benchmark import Benchmark, Session, Trial
from vkiln.bench.core.checks import random_words, require_equal
from vkiln.bench.core.results import Result, peers_of, select
from vkiln.bench.core.tables import Row, Table, figure, micros, speed_up
from vkiln.bench.core.timing import on_host
from vkiln.bench.peers import slangpy, wgpu
from vkiln.kernels.probes.reference import xorshift

SIZES = 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20
CHUNKS = 16


def benchmarks(session: Session) -> Iterator[Benchmark]:
    benchmark = partial(Benchmark, "transfer", clock="host")
    for direction in "upload", "download":
        for size in SIZES[:-1] if session.small else SIZES:
            axes = {"direction": direction, "bytes": size}
            for memory, measure in ("numpy", _numpy), ("new", _new), ("staging", _staging):
                prepare = partial(measure, session, direction, size)
                yield benchmark({**axes, "memory": memory}, prepare, bytes=size)
            for name, peer in ("slangpy", slangpy), ("wgpu", wgpu):
                prepare = partial(peer.transfer, session, direction, size)
                yield benchmark({**axes, "memory": "numpy"}, prepare, bytes=size, peer=name)

    # On a large GPU, that many steps take about as long as a transfer of the chunk.
    size, steps = (256 << 10, 8) if session.small else (4 << 20, 1024)
    for mode in "serial", "overlapped":
        yield benchmark(
            {"mode": mode, "bytes": size}, partial(_pipeline, session, mode, size, steps), bytes=2 * size
        )


def _numpy(session: Session, direction: str, size: int) -> Trial:
    """From or to an ordinary NumPy array."""
    words = random_words(size)
    array, out = session.dev.array(~words), np.empty_like(words)
    upload, download = partial(array.write, words), partial(array.read, out)

    def check() -> None:
        upload()
        download()
        require_equal(out, words)

    return Trial(check, on_host(upload if direction == "upload" else download))


def _new(session: Session, direction: str, size: int) -> Trial:
    """From or to NumPy, where each transfer makes its target and drops it again."""
    words = random_words(size)
    upload = partial(session.dev.array, words)
    run = upload if direction == "upload" else partial(np.asarray, upload())
    return Trial(lambda: require_equal(run(), words), on_host(run))


def _staging(session: Session, direction: str, size: int) -> Trial:
    """From or to memory that the host can map, which saves a copy on the host."""
    dev, words = session.dev, random_words(size)
    memories = ["staging", "device"] if direction == "upload" else ["device", "staging"]
    source, target = (
        dev.array(each, memory=memory) for each, memory in zip([words, ~words], memories, strict=True)
    )
    run = partial(dev.run, dev.bind_copy(source, target))

    def check() -> None:
        run()
        require_equal(target, words)

    return Trial(check, on_host(run))


def _pipeline(session: Session, mode: str, size: int, steps: int) -> Trial:
    """Each chunk is uploaded, changed in place and downloaded."""
    dev = session.dev
    chunks = random_words(CHUNKS * size).reshape(CHUNKS, -1)
    results = np.empty_like(chunks)
    kernel = dev.kernel(session.probe("probe_spin"))
    arrays = [dev.empty(chunk.size, np.uint32) for chunk in chunks]
    calls = [kernel.bind(words=array, count=array.size, steps=steps, grid=array.size) for array in arrays]
    jobs = list(zip(chunks, arrays, calls, results, strict=True))

    def serial() -> None:
        for chunk, array, call, result in jobs:
            array.write(chunk)
            dev.run(call)
            array.read(result)

    def overlapped() -> None:
        with dev.stream() as stream:
            downloads = []
            for chunk, array, call, result in jobs:
                stream.upload(array, chunk)
                stream.run(call)
                downloads.append(stream.download(array, result))
            for download in downloads:
                download.result()

    run = serial if mode == "serial" else overlapped

    def check() -> None:
        run()
        require_equal(results, xorshift(chunks, steps))

    return Trial(check, on_host(run), inner=CHUNKS, work=calls[0])


def tables(results: Sequence[Result]) -> Iterator[Table]:
    rows: dict[tuple[object, object], Row] = {}
    for each in select(results, "transfer"):
        if "direction" in each.axes:
            direction, size, memory = (each.axes[axis] for axis in ("direction", "bytes", "memory"))
            cells = {f"{memory} µs": micros(each.seconds), f"{memory} GB/s": _rate(each)}
            cells |= {f"{name} GB/s": _rate(peer) for name, peer in peers_of(each, results).items()}
            rows[direction, size] = {
                "direction": direction,
                "KiB": f"{each.bytes >> 10:,}",
                **rows.get((direction, size), {}),
                **cells,
            }
    note = (
        "Host clock, waiting included. numpy: an ordinary array. new: the same, into a new target each\n"
        "time, as the peers' downloads are. staging: mapped memory."
    )
    yield Table("Transfers", list(rows.values()), note)

    pipelines = [each for each in select(results, "transfer") if "mode" in each.axes]
    overlap = [
        {
            "mode": each.axes["mode"],
            "KiB per chunk": f"{each.bytes >> 11:,}",
            "µs per chunk": micros(each.seconds),
            "speed-up": speed_up(each, select(results, "transfer", mode="serial")),
        }
        for each in pipelines
    ]
    yield Table("Upload, compute and download", overlap)


def _rate(result: Result) -> str:
    return figure(result.bytes / result.seconds / 1e9)
