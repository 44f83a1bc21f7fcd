"""PyTorch: cuDNN with its autotuner, replayed from CUDA graphs. With a software device it uses the CPU."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.benchmark import Sample, Session, Trial
from vkiln.bench.core.checks import require_close
from vkiln.bench.core.timing import on_host
from vkiln.bench.peers import find_device, require, version
from vkiln.runtime.errors import UnsupportedError

# The type, and the error allowed as a share of the largest value. It has room for Winograd and FFT
# algorithms, and for rounding after each stage of a chain.
TYPES = {"f32": ("float32", 1e-3), "f16": ("float16", 1e-2), "bf16": ("bfloat16", 4e-2)}


def device(session: Session) -> Any:
    """The torch.device that is the session's hardware."""
    return require("torch").device("cpu") if session.small else _cuda(session.dev.info.name)


@cache
def _cuda(name: str) -> Any:
    torch = require("torch")
    indices = {
        torch.cuda.get_device_name(index): index for index in reversed(range(torch.cuda.device_count()))
    }
    torch.cuda.set_device(find_device("torch", name, indices))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")


def tensor(session: Session, array: NDArray[Any], dtype: str, layout: str = "nchw") -> Any:
    """Upload `array`, whose axes are in NCHW order whatever the layout in memory."""
    torch = require("torch")
    if dtype not in TYPES:
        raise UnsupportedError(f"PyTorch is not timed in {dtype}")
    known = array if array.dtype == np.float16 else np.asarray(array, np.float32)  # NumPy converts f16 slowly
    values = torch.tensor(known, device=device(session)).to(getattr(torch, TYPES[dtype][0]))
    return values.contiguous(memory_format=torch.channels_last) if layout == "nhwc" else values


def compiled(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """`function(*arguments)` through torch.compile's default mode, as one graph for these very shapes."""
    torch = require("torch")
    # Tracing records only PyTorch's operators, so the compiler never meets the Python around them.
    traced = require("torch.fx.experimental.proxy_tensor").make_fx(function)(*arguments)
    torch.compiler.reset()  # or it stops compiling after a few functions
    # A pool of compiling processes would still be starting up while the benchmarks are timed.
    run = torch.compile(traced, fullgraph=True, dynamic=False, options={"compile_threads": 1})
    return partial(run, *arguments)


def trial(
    session: Session, run: Callable[[], Any], expected: Callable[[], NDArray[Any]], dtype: str
) -> Trial:
    """Time `run`, which returns a tensor that must be close to `expected()`."""
    metadata = version("torch")
    if not session.small:
        metadata["peer_version"] = (
            f"{metadata['peer_version']}, cuDNN {require('torch').backends.cudnn.version()}"
        )

    def check() -> None:
        values = run().float().contiguous().cpu().numpy()
        metadata["error"] = require_close(values, expected(), TYPES[dtype][1])

    return Trial(check, timer(session, run), metadata=metadata)


def timer(session: Session, run: Callable[[], object]) -> Callable[[int], Sample]:
    """Time `run` by CUDA events inside a graph that repeats it, as vkiln's timestamps are inside its own."""
    if session.small:
        return on_host(run)
    cuda = require("torch").cuda
    stream = cuda.Stream()
    start, end = (cuda.Event(enable_timing=True, external=True) for _ in range(2))

    @lru_cache(maxsize=1)
    def repeated(loops: int) -> Any:
        graph = cuda.CUDAGraph()
        cuda.synchronize()
        with cuda.stream(stream):
            run()  # autotuning cannot happen during capture
            graph.capture_begin()
            start.record()
            for _ in range(loops):
                run()
            end.record()
            graph.capture_end()
        cuda.synchronize()
        return graph

    def time(loops: int) -> Sample:
        graph = repeated(loops)
        began = perf_counter()
        graph.replay()
        cuda.synchronize()
        return Sample(start.elapsed_time(end) / 1e3, perf_counter() - began)

    return time
