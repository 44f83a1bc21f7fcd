"""Linear: large matrix products, and layers of language models on 1 to 16 rows; or your own layers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from vkiln.bench.core.benchmark import Benchmark, Session
from vkiln.bench.core.results import Result, peers_of, select
from vkiln.bench.core.tables import Table, kernel_table, mean_row
from vkiln.bench.ops.conv import torch_peer
from vkiln.bench.ops.conv.suite import convolution
from vkiln.bench.ops.conv.workload import ConvWorkload
from vkiln.bench.ops.linear.notation import parse, problems
from vkiln.bench.peers import require

FEW_ROWS = 16
PRODUCTS = ["linear:4096-4096:mb4096:f16", "linear:4096-4096:mb512:f16", "linear:1024-512:mb6272:f16"]
PRODUCTS += [f"linear:4096-{outputs}:mb{rows}:f16" for outputs in (4096, 14336) for rows in (1, 4, FEW_ROWS)]
SMALL = ["linear:128-128:mb128:f16", "linear:256-256:mb1:f16"]


def benchmarks(session: Session) -> Iterator[Benchmark]:
    for spec in problems(session.options.words) or problems(SMALL if session.small else PRODUCTS):
        layer = convolution(session, spec)
        axes = {axis: value for axis, value in layer.axes.items() if axis != "layout"}
        yield (ours := replace(layer, suite="linear", axes=axes))
        fused: dict[str, torch_peer.Layer] = {} if spec.post_ops else {"cuBLAS": _in_torch}
        yield from torch_peer.peers(session, ours, ConvWorkload.of(spec), _in_torch, fused)


def _in_torch(tensors: torch_peer.Tensors) -> Any:
    return require("torch").nn.functional.linear(tensors.x, tensors.weights, tensors.bias)


def tables(results: Sequence[Result]) -> Iterator[Table]:
    ours, ratios = select(results, "linear"), defaultdict(list)
    for each in ours:
        _, problem = parse(str(each.axes["problem"]))
        rows = f"{'up to' if problem.mb <= FEW_ROWS else 'over'} {FEW_ROWS} rows"
        for name, peer in peers_of(each, results).items():
            ratios[f"{each.axes['dtype']}, {rows}, vs {name}"].append(peer.seconds / each.seconds)
    yield kernel_table("Linear", ours, results)
    yield Table("Linear by rows", [mean_row(*each) for each in ratios.items() if len(each[1]) > 1])
