"""pytest-benchmark cases for the host's hot paths. Each checks its answer; no time can fail one.

Under xdist each runs once. For the times: `./run pytest tests/test_hot_paths.py`.
"""

import numpy as np
import pytest

import vkiln
from vkiln.runtime.reflection import reflect

pytestmark = pytest.mark.benchmark(max_time=0.1)
CALLS = 100


@pytest.fixture(scope="module")
def dev():
    """Without the validation layer, which would be most of every time."""
    with vkiln.Device() as device:
        yield device


@pytest.fixture
def counter(dev):
    return dev.zeros(1, np.uint32)


@pytest.fixture
def kernel(dev, library):
    return dev.kernel(library.get("probe_count"))


@pytest.fixture
def count_up(benchmark, counter):
    """Times a function that must add so much to the counter each time."""

    def measure(run, calls):
        runs = []
        benchmark(lambda: runs.append(run()))
        assert np.asarray(counter)[0] == calls * len(runs)

    return measure


def test_open_a_library_and_fetch_a_variant(benchmark, library):
    shader = benchmark(lambda: vkiln.Library(library.path).get("probe_matrix", dtype="s8"))
    assert shader.variant == {"dtype": "s8"}


def test_reflect(benchmark, library):
    assert "steps" in str(benchmark(reflect, library.get("probe_spin").spirv).to_json())


def test_fetch_a_compiled_kernel(benchmark, dev, library, kernel):
    assert benchmark(dev.kernel, library.get("probe_count")) is kernel


def test_bind(benchmark, dev, kernel, counter):
    dev.run(benchmark(kernel.bind, counter=counter, groups=1))
    assert np.asarray(counter)[0] == 1


def test_sync_dispatch(count_up, dev, kernel, counter):
    call = kernel.bind(counter=counter, groups=1)
    count_up(lambda: dev.run(call), 1)


def test_stream_of_calls(count_up, dev, kernel, counter):
    call = kernel.bind(counter=counter, groups=1)

    def run():
        with dev.stream() as stream:
            for _ in range(CALLS):
                stream.run(call)

    count_up(run, CALLS)


def test_record_a_graph(benchmark, dev, kernel, counter):
    dev.run(benchmark(dev.graph, [kernel.bind(counter=counter, groups=1)] * CALLS))
    assert np.asarray(counter)[0] == CALLS


def test_replay_a_graph(count_up, dev, kernel, counter):
    graph = dev.graph([kernel.bind(counter=counter, groups=1)] * CALLS)
    count_up(lambda: dev.run(graph), CALLS)


def test_allocate_and_free(benchmark, dev):
    assert benchmark(dev.empty, 256).shape == (256,)


def test_upload_and_download(benchmark, dev):
    values = np.arange(1 << 16, dtype=np.float32)
    assert np.array_equal(benchmark(lambda: np.asarray(dev.array(values))), values)
