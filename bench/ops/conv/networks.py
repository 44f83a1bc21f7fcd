"""The networks that a batch's layers make up, and their total times."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from vkiln.bench.core.benchmark import Metadata
from vkiln.bench.core.results import Result
from vkiln.bench.core.tables import Row, Table, micros
from vkiln.bench.ops.conv.batch import Batch
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, parse
from vkiln.bench.ops.conv.spec import Spec


class Layer(NamedTuple):
    """One use of a convolution. A result stores those that it stands for."""

    name: str
    times: int
    network: str  # empty if it belongs to none
    variant: int  # a network that is given several times, as by --dt=f32,f16, has a total for each
    network_size: int  # counting repeats, and layers that are not timed


def layers_by_spec(batch: Batch) -> dict[Spec, list[Layer]]:
    """Each distinct convolution, with the layers that it is."""
    found: dict[Spec, list[Layer]] = defaultdict(list)
    seen: dict[object, int] = {}
    sizes = Counter[str]()
    for line in batch.lines:
        if not isinstance(problem := line.problem, ConvDescriptor):
            continue
        prefix, colon, _ = problem.name.partition(":")
        network = prefix if colon else line.file.name if line.file else "layers" * bool(problem.name)
        # A layer stays the same one at another batch size. Without a name, only its place tells it apart.
        identity = network, problem.name or line.place, replace(problem, mb=1)
        if identity not in seen:
            sizes[network] += problem.count
        first = seen.get(identity, 0)
        seen[identity] = first + len(line.variants)
        for variant, spec in enumerate(line.specs(), first):
            found[spec].append(Layer(problem.name, problem.count, network, variant, 0))
    return {
        spec: [layer._replace(network_size=sizes[layer.network]) for layer in layers if layer.network]
        for spec, layers in found.items()
    }


def as_metadata(layers: Sequence[Layer]) -> Metadata:
    return {"layers": json.dumps([layer._asdict() for layer in layers])} if layers else {}


def layers_of(result: Result) -> list[Layer]:
    return [Layer(**stored) for stored in json.loads(result.metadata.get("layers", "[]"))]


def totals(results: Sequence[Result]) -> Table:
    networks = defaultdict(list)
    for result in results:
        for layer in layers_of(result):
            networks[layer.network, layer.variant].append((layer, result))
    rows = [_total(timed) for _, timed in sorted(networks.items())]
    note = "The sum of each layer's time, measured alone, times its count."
    return Table("Networks", list({tuple(row.items()): row for row in rows}.values()), note)


def _total(timed: Sequence[tuple[Layer, Result]]) -> Row:
    def shared(values: Iterator[object]) -> str:
        first, *others = set(values)
        return "mixed" if others else str(first)

    results = [result for _, result in timed]
    count, size = sum(layer.times for layer, _ in timed), timed[0][0].network_size
    axes = dict.fromkeys(axis for result in results for axis in result.axes if axis != "problem")
    return {
        "network": timed[0][0].network,
        "mb": shared(parse(str(result.axes["problem"])).mb for result in results),
        **{axis: shared(result.axes.get(axis, "") for result in results) for axis in axes},
        "layers": str(count) if count == size else f"only {count} of {size}",
        "total µs": micros(sum(layer.times * result.seconds for layer, result in timed)),
    }
