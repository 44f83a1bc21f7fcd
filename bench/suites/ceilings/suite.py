"""The most that the device gives: copy bandwidth, f32 FMA and cooperative matrices."""

from collections.abc import Iterator, Sequence

from vkiln.bench.core.ceilings import benchmarks
from vkiln.bench.core.results import Result, select
from vkiln.bench.core.tables import Table, figure, spread

__all__ = ["benchmarks", "tables"]


def tables(results: Sequence[Result]) -> Iterator[Table]:
    rows = [
        {
            "kind": each.axes["kind"],
            "rate": figure(each.flops / each.seconds / 1e12 or each.bytes / each.seconds / 1e9),
            "unit": "TFLOP/s" if each.flops else "GB/s, read plus written",
            "±": spread(each),
            "precision": each.metadata.get("precision", ""),
        }
        for each in select(results, "ceilings")
    ]
    yield Table("Ceilings", rows)
