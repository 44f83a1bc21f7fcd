"""The convolution suite's tables: the times, their geometric means, and each network's total."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vkiln.bench.core.results import Result, peers_of, select
from vkiln.bench.core.roofline import floors, implementation, share_of_ceiling
from vkiln.bench.core.tables import Table, kernel_table, mean_row
from vkiln.bench.ops.conv import networks
from vkiln.bench.ops.conv.descriptors import parse
from vkiln.bench.ops.conv.named_sets import SETS


def tables(results: Sequence[Result]) -> Iterator[Table]:
    ours = select(results, "conv")
    groups = defaultdict(list)
    for each in ours:
        groups[each.axes["dtype"], each.axes["bias"], each.axes["post_ops"]].append(each)
    for group in groups.values():
        group.sort(key=lambda each: _variant(each, implementation(each)))
        table = kernel_table("Convolution", group, results)
        named = [{"layer": _layer_names(each), **row} for each, row in zip(group, table.rows, strict=True)]
        yield replace(table, rows=named)

    for title, ratios in ratios_by_set(results).items():
        yield Table(f"Convolution over {title}", [mean_row(*each) for each in ratios.items()])
    yield networks.totals(ours)


def ratios_by_set(results: Sequence[Result]) -> dict[str, dict[str, list[float]]]:
    """For each set and each comparison, the speed-up on each of its problems."""
    untuned = [each for each in select(results, "conv") if "tile" not in each.axes]
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for title, members in _sets(untuned).items():
        # The rule may give a set's layers to different kernels, and they still make one mean.
        kernels = defaultdict(set)
        for each in members:
            kernels[_job(each)].add(implementation(each))
        for each in members:
            variant = _variant(each, "/".join(sorted(kernels[_job(each)])))
            for label, ratio in _ratios(each, results):
                found[title][f"{variant} vs {label}"].append(ratio)
    return found


def _job(result: Result) -> tuple[object, ...]:
    return tuple(item for item in result.axes.items() if item[0] != "problem")


def _sets(results: Sequence[Result]) -> dict[str, Sequence[Result]]:
    """The results of each named set of which most problems were timed; failing that, all of them."""
    timed = {each.axes["problem"] for each in results}
    found: dict[str, Sequence[Result]] = {
        f"the {name.replace('5x5', '5×5')} set": [each for each in results if each.axes["problem"] in members]
        for name, members in SETS.items()
        if 2 * len(timed.intersection(members)) > len(members)
    }
    return found or ({"all problems": results} if len(timed) > 1 else {})


def _layer_names(result: Result) -> str:
    return ", ".join(dict.fromkeys(layer.name for layer in networks.layers_of(result) if layer.name))


def _ratios(result: Result, results: Sequence[Result]) -> Iterator[tuple[str, float]]:
    """Each baseline that `result` is compared with, and its speed-up over that baseline."""
    for name, peer in peers_of(result, results).items():
        yield name, peer.seconds / result.seconds
    problem = parse(str(result.axes["problem"]))
    bound = share_of_ceiling(result, results)
    if bound and bound.ceiling == "fma" and not bound.is_impossible and min(problem.mb, problem.ic) >= 32:
        yield "the FMA ceiling, from batch 32 and 32 channels", bound.share
    if result.has(impl="opencl"):
        for other in _like(result, results, impl="glsl"):
            yield "glsl", other.seconds / result.seconds
    if result.has(dtype="s8"):
        for half in _like(result, results, dtype="f16"):
            if _is_compute_bound(half, results):
                yield "f16, where that is compute-bound", half.seconds / result.seconds
    if not result.has(post_ops="none"):
        for plain in _like(result, results, post_ops="none", bias="none"):
            if _is_compute_bound(result, results):
                yield "plain, where compute-bound", plain.seconds / result.seconds


def _is_compute_bound(result: Result, results: Sequence[Result]) -> bool:
    seconds = floors(result, results)
    return max(seconds, key=seconds.__getitem__, default="copy") != "copy"


def _like(result: Result, results: Sequence[Result], **changes: str) -> list[Result]:
    return [each for each in select(results, "conv") if each.axes == {**result.axes, **changes}]


def _variant(result: Result, impl: str) -> str:
    axes = result.axes
    stages = [stage.partition(":")[0] for stage in str(axes["post_ops"]).split("+")]
    extras = [name for name in ["none" if axes["bias"] == "none" else "bias", *stages] if name != "none"]
    return f"{axes['dtype']} {axes['layout']} {impl} {'+'.join(extras)}".strip()
