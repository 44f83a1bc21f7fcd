import json

import numpy as np
import pyperf
import pytest

from vkiln.bench.core.results import Result


@pytest.fixture(scope="session")
def made_up():
    """Makes a result around `seconds`. `between` and `within` are the noise of its processes and samples."""

    def make(name, seconds, processes=3, samples=5, between=0.002, within=0.002, seed=0, **metadata):
        rng = np.random.default_rng([seed, *name.encode()])
        noise = rng.normal(0, between, (processes, 1)) + rng.normal(0, within, (processes, samples))
        stored = {
            key: json.dumps(value) if isinstance(value, dict) else value for key, value in metadata.items()
        }
        runs = [
            pyperf.Run(values, metadata={"name": name, **stored}, collect_metadata=False)
            for values in (seconds * np.exp(noise)).tolist()
        ]
        return Result(pyperf.Benchmark(runs))

    return make


@pytest.fixture
def stored(tmp_path):
    """Writes results as a pyperf file, and gives its path."""

    def write(name, results):
        pyperf.BenchmarkSuite([each.pyperf for each in results]).dump(str(tmp_path / name), replace=True)
        return str(tmp_path / name)

    return write
