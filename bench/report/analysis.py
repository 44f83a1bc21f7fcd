"""Groups results by peer, by ceiling and by variant, for both the charts and the text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import geometric_mean
from typing import Any

from vkiln.bench.core import discovery
from vkiln.bench.core.benchmark import Axes
from vkiln.bench.core.results import Result, peers_of
from vkiln.bench.core.roofline import CeilingShare, axes_as_run

SIZE_AXES = {"problem", "size", "bytes", "batch", "width", "steps", "variants"}
# Benchmarks that differ only in these do the same job in different ways.
VARIANT_AXES = {
    "dtype",
    "layout",
    "impl",
    "tile",
    "form",
    "tool",
    "shader",
    "pipeline_cache",
    "mode",
    "depth",
}


@dataclass(frozen=True)
class PeerComparison:
    """One kind of job at several sizes, as done by vkiln and by one peer."""

    job: str
    peer: str
    pairs: Sequence[tuple[Result, Result]]

    @property
    def speeds(self) -> list[float]:
        """Above 1 where vkiln is faster."""
        return [theirs.seconds / ours.seconds for ours, theirs in self.pairs]

    @property
    def speed(self) -> float:
        return geometric_mean(self.speeds)


def peer_comparisons(results: Sequence[Result]) -> list[PeerComparison]:
    """The slowest first."""
    peers = [each for each in results if each.peer]
    pairs = defaultdict(list)
    for ours in results:
        if not ours.peer and "tile" not in ours.axes:
            for name, theirs in peers_of(ours, peers).items():
                pairs[f"{ours.suite} {short_label(axes_as_run(ours), without=SIZE_AXES)}", name].append(
                    (ours, theirs)
                )
    found = (PeerComparison(job, peer, group) for (job, peer), group in pairs.items())
    return sorted(found, key=lambda each: each.speed)


def shares(kernels: Iterable[CeilingShare]) -> dict[str, float]:
    """The geometric mean of each kind of kernel's share, over its sizes; the lowest first."""
    kinds = defaultdict(list)
    for each in kernels:
        if "tile" not in each.result.axes:
            kind = short_label(
                axes_as_run(each.result), without=SIZE_AXES.union(*_from_operators("SERIES_AXES"))
            )
            kinds[f"{each.result.suite} {kind}"].append(each.share)
    return dict(sorted(((kind, geometric_mean(of)) for kind, of in kinds.items()), key=lambda item: item[1]))


def variants(results: Sequence[Result]) -> dict[str, dict[str, Result]]:
    """Each job that was done in several ways, the widest gap first: the ways by label, the fastest first."""
    jobs = defaultdict(list)
    for each in sorted(results, key=lambda each: each.suite):
        if each.suite == "user" and (each.flops or each.bytes):  # cases with the same work
            jobs[f"Your cases of {each.flops:,} FLOP and {each.bytes:,} bytes"].append(each)
        elif not each.peer and each.suite not in ("dispatch", "transfer", "user"):
            jobs[f"{each.suite} {short_label(each.axes, without=VARIANT_AXES)}".strip()].append(each)
    widest = sorted(jobs, key=lambda job: -_gap(jobs[job]))
    return {job: _by_label(jobs[job]) for job in widest if len(jobs[job]) > 1}


def _gap(ways: Sequence[Result]) -> float:
    return max(each.seconds for each in ways) / min(each.seconds for each in ways)


def _by_label(ways: Sequence[Result]) -> dict[str, Result]:
    first, *others = map(axes_as_run, ways)
    shared = {axis for axis, value in first.items() if all(each.get(axis) == value for each in others)}
    ranked = sorted(ways, key=lambda each: each.seconds)
    labels = [short_label(axes_as_run(each), without=shared) or "default" for each in ranked]
    if len(set(labels)) < len(labels):
        labels = [each.name for each in ranked]
    return dict(zip(labels, ranked, strict=True))


def short_label(axes: Axes, without: set[str]) -> str:
    """Axis values in few words, such as `f16 nhwc glsl`."""
    words = []
    for axis, value in axes.items():
        if axis in without or value in ("none", "auto"):
            continue
        if shorten := _axis_labels().get(axis):
            words.append(shorten(str(value)))
        else:
            needs_name = isinstance(value, int) or axis in ("cache", "pipeline_cache")
            words.append(f"{axis}={value}" if needs_name else str(value))
    return " ".join(words)


def mode(result: Result) -> str:
    """A dispatch benchmark's way of submitting."""
    return f"async, depth {result.axes['depth']}" if "depth" in result.axes else str(result.axes["mode"])


@cache
def _axis_labels() -> dict[str, Callable[[str], str]]:
    return {axis: shorten for labels in _from_operators("AXIS_LABELS") for axis, shorten in labels.items()}


def _from_operators(name: str) -> list[Any]:
    return [getattr(each, name) for each in discovery.modules("report").values() if hasattr(each, name)]
