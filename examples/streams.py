"""The three ways to run work, and a pipeline that uploads, computes and downloads without stalling.

Build the built-in kernels first (`scons`), then run: python examples/streams.py
"""

from time import perf_counter

import numpy as np

import vkiln
from vkiln.runtime import paths

CALLS = 1000


def compare_modes(dev: vkiln.Device, library: vkiln.Library) -> None:
    counter = dev.zeros(1, np.uint32)
    call = dev.kernel(library.get("probe_count")).bind(counter=counter, groups=1)
    graph = dev.graph([call] * CALLS)

    def sync() -> None:
        for _ in range(CALLS):
            dev.run(call)

    def stream() -> None:
        with dev.stream() as stream:
            for _ in range(CALLS):
                stream.run(call)

    def replay() -> None:
        dev.run(graph)

    for mode in (sync, stream, replay):
        counter.fill(0)
        started = perf_counter()
        mode()
        microseconds = 1e6 * (perf_counter() - started) / CALLS
        print(f"{mode.__name__:>6}: {microseconds:6.2f} µs a call, counted to {np.asarray(counter)[0]}")


def pipeline(dev: vkiln.Device) -> None:
    """The host prepares each batch while the device works on the one before. One array serves them all."""
    x = dev.empty((1, 8, 64, 64), np.float32)
    relu = vkiln.PostOps(dev, "relu").bind(x, out=x)
    downloads = []
    with dev.stream() as stream:
        for value in range(-2, 4):
            stream.upload(x, np.full(x.shape, value))
            stream.run(relu)
            downloads.append(stream.download(x))
    print("relu of -2 to 3:", [int(download.result().max()) for download in downloads])


if __name__ == "__main__":
    with vkiln.Device() as device:
        print(device.info.name)
        compare_modes(device, vkiln.Library(paths.builtin_library()))
        pipeline(device)
