from types import SimpleNamespace

import pyperf
import pytest

from vkiln.bench.cli import main

# Text that means something in HTML, Markdown, matplotlib or on GitHub.
ODD = "_<b id=x>*a*|`$\\frac$ @me #1 [l](u) &lt; 汉"


@pytest.fixture(scope="session")
def written(made_up, tmp_path_factory):
    """A report of two files against a baseline, with every section, and odd text wherever it may stand."""

    def result(suite, seconds, axes, seed=0, **more):
        name = " ".join([suite, *(f"{axis}={value}" for axis, value in axes.items()), more.get("peer", "")])
        about = {"vkiln_format": 1, "device": f"GPU {ODD}", "driver": ODD, "clock": "host", "cache": "warm"}
        return made_up(name.strip(), seconds, seed=seed, suite=suite, axes=axes, **about, **more)

    def kernels(slow, seed):
        work = {"flops": 10**9, "bytes": 10**7, "ceiling": "fma", "seed": seed}
        return [
            result("ceilings", 1e-3, {"kind": "copy"}, bytes=10**9),
            result("ceilings", 1e-3, {"kind": "fma"}, flops=10**10),
            result("user", 2e-4, {"case": "plain"}, **work),
            result("user", slow, {"case": ODD, "impl": ODD}, **work, shaders={ODD: str(slow)}),
        ]

    modes = [({"mode": "sync"}, 20e-6), ({"mode": "async", "depth": 2}, 10e-6), ({"mode": "graph"}, 2e-6)]
    dispatch = [
        result("dispatch", cost + steps * 1e-8, {**mode, "steps": steps})
        for mode, cost in modes
        for steps in (0, 1024, 16384)
    ]
    dispatch.append(result("dispatch", 60e-6, {"mode": "sync", "steps": 0}, peer=ODD, precision=ODD))
    folder = tmp_path_factory.mktemp("report")
    for name, results in {"a": dispatch, "b": kernels(4e-4, 1), "old": kernels(3.2e-4, 2)}.items():
        pyperf.BenchmarkSuite([each.pyperf for each in results]).dump(str(folder / f"{name}.json"))
    files = [str(folder / name) for name in ("a.json", "b.json")]
    options = ["--baseline", str(folder / "old.json"), "--picture", str(folder / "best.svg")]
    assert main(["report", *files, *options]) == 0
    return SimpleNamespace(folder=folder, files=files, odd=ODD)
