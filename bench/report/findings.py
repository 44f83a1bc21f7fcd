"""What a report leads with: what is wrong, and then what is slowest."""

from collections import Counter
from collections.abc import Iterable, Sequence

from vkiln.bench.core.results import Result, Untimed
from vkiln.bench.core.roofline import CeilingShare, implementation, name_as_run
from vkiln.bench.core.tables import Row, Table, times
from vkiln.bench.gate import wording
from vkiln.bench.gate.comparison import Comparison
from vkiln.bench.report.analysis import PeerComparison

SLOWEST_ROWS = 5


def headline(untimed: Sequence[Untimed], comparison: Comparison | None, bad_measurements: int) -> str:
    """Counts all that is wrong. It is empty where the comparison's own summary tells the whole story."""
    kinds = Counter(each.kind for each in untimed if each.is_fault)
    if not kinds and not bad_measurements:
        return ""
    counts = {
        "wrong result": kinds["wrong"],
        "failure": kinds.total() - kinds["wrong"],
        "regression": comparison.counts["slower"] if comparison else 0,
        "bad measurement": bad_measurements,
    }
    return ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count) + "."


def faults_table(untimed: Sequence[Untimed]) -> Table:
    return Table("Wrong results and failures", _rows(each for each in untimed if each.is_fault))


def skips_table(untimed: Sequence[Untimed]) -> Table:
    """What was not timed through no fault of vkiln's: skips, and the failures of peers."""
    rows = _rows(each for each in untimed if not each.is_fault)
    return Table(f"{len(rows)} skipped, or failed in a peer", rows)


def _rows(untimed: Iterable[Untimed]) -> list[Row]:
    return [
        {"verdict": each.kind, "benchmark": each.name, "why": " ".join(each.reason.split())}
        for each in sorted(untimed, key=lambda each: (each.kind != "wrong", each.kind == "skipped"))
    ]


def behind_peers_table(comparisons: Sequence[PeerComparison]) -> Table:
    speeds = [
        (speed, each.peer, ours)
        for each in comparisons
        for (ours, _), speed in zip(each.pairs, each.speeds, strict=True)
    ]
    behind = sorted((each for each in speeds if round(each[0], 2) < 1), key=lambda each: each[0])
    rows = _worst_of_each_kind(
        (implementation(ours), ours, {"speed": times(speed), "peer": peer}) for speed, peer, ours in behind
    )
    note = f"vkiln is the slower in {len(behind)} of {len(speeds)} comparisons."
    return Table("Slowest beside a peer", rows, f"{note} One row for each suite and implementation.")


def below_ceilings_table(kernels: Sequence[CeilingShare]) -> Table:
    ranked = sorted((each for each in kernels if "tile" not in each.result.axes), key=lambda each: each.share)
    rows = _worst_of_each_kind(
        (each.ceiling, each.result, {"of ceiling": each.percent, "ceiling": each.ceiling}) for each in ranked
    )
    note = f"Of {len(ranked)} kernels, with one row for each built-in suite and ceiling."
    return Table("Furthest below a ceiling", rows, note if len(rows) < len(ranked) else "")


def _worst_of_each_kind(ranked: Iterable[tuple[str, Result, Row]]) -> list[Row]:
    """Otherwise one kernel, at several sizes, would fill the table. Each of a user's cases is a kind."""
    rows: dict[tuple[str, str], Row] = {}
    for kind, result, row in ranked:
        key = result.suite, result.name if result.suite == "user" else kind
        rows.setdefault(key, {**row, "time": wording.amount(result), "benchmark": name_as_run(result)})
    return list(rows.values())[:SLOWEST_ROWS]
