"""What a search found, as sentences and tables."""

import json
import math
from collections import defaultdict
from typing import Any

from vkiln.bench.core.case import Config
from vkiln.bench.core.tables import Row, Table
from vkiln.bench.gate.wording import duration, printable
from vkiln.bench.tune.measurement import Measurement, Tuned

FATES = {
    "wrong": "gave a wrong result",
    "unsupported": "is beyond this device",
    "error": "raised an error",
    "timeout": "hung",
    "crashed": "crashed",
    "ok": "was too slow to time in full",
}
LONGEST_REASON = 160


def headline(tuned: Tuned) -> str:
    """The outcome. It holds no text of the user's."""
    winner, default = tuned.winner, tuned.default
    if winner is None:
        return "The search has no winner yet." if ranked(tuned) else "No candidate is right."
    time = duration(winner.best_estimate)
    if default is winner:
        return f"The default is the fastest, at {time}."
    if default is None:
        return f"The winner takes {time}."
    if default.status != "ok":
        return f"The winner takes {time}. The default {FATES[default.status]}."
    gain, before = default.best_estimate / winner.best_estimate, duration(default.best_estimate)
    return f"The winner takes {time}: {gain:.2f}× as fast as the default, which takes {before}."


def extent(tuned: Tuned) -> str:
    size, cost = math.prod(map(len, tuned.space.values())), sum(each.cost for each in tuned.measurements)
    failed = len(tuned.measurements) - len(ranked(tuned))
    return f"Tried {len(tuned.measurements):,} of {size:,} combinations in {cost:,.1f} s; {failed:,} failed."


def ranked(tuned: Tuned) -> list[Measurement]:
    """The right candidates, fastest first. None is ahead of the winner by a lucky time in the search."""
    right, winner = [each for each in tuned.measurements if each.status == "ok"], tuned.winner
    return sorted(right, key=lambda each: (each is not winner, each.best_estimate))


def ranking(tuned: Tuned, most: int) -> Table:
    """The first `most`, and the default wherever it came."""
    order, default = ranked(tuned), tuned.default
    rows: list[Row] = [
        {
            "rank": place,
            "time": duration(each.best_estimate),
            "vs first": f"{each.best_estimate / order[0].best_estimate - 1:+z.1%}" if place > 1 else "",
            "timed in": "final" if each.final_samples else "search",
            "configuration": spelled(each.config) + (" (default)" if each is default else ""),
        }
        for place, each in enumerate(order, 1)
        if place <= most or each is default
    ]
    return Table("Ranking", rows, "Finalists were timed again, interleaved. The search's times are rougher.")


def dropped(tuned: Tuned) -> Table:
    """How many met each fate, with the first as an example."""
    groups = defaultdict(list)
    for each in tuned.measurements:
        if each.status != "ok" or (each.dropped_early and not each.final_samples):
            groups[each.status].append(each)
    rows: list[Row] = [
        {
            "dropped": len(group),
            "as it": FATES[status],
            "such as": spelled(group[0].config),
            "why": _shortened(group[0].reason),
        }
        for status in FATES
        if (group := groups[status])
    ]
    return Table("Dropped", rows)


def failures(tuned: Tuned, most: int) -> Table:
    failed = [each for each in tuned.measurements if each.status != "ok"]
    rows: list[Row] = [
        {"status": each.status, "configuration": spelled(each.config), "why": _one_line(each.reason)}
        for each in failed[:most]
    ]
    more = len(failed) - most
    return Table("Each failure", rows, f"The journal has {more:,} more." if more > 0 else "")


def parameters(tuned: Tuned) -> Table:
    """The best time with each value: the plots, for a format that has none."""
    order = ranked(tuned)
    rows: list[Row] = []
    for name in varied(tuned) if order else ():
        best: dict[str, float] = {}
        for each in order:
            best.setdefault(word(each.config[name]), each.best_estimate)
        times = [
            f"{value}: {duration(best[value])}" for value in map(word, tuned.space[name]) if value in best
        ]
        rows.append({"parameter": printable(name), "best time with each value": ", ".join(times)})
    return Table("Parameters", rows)


def varied(tuned: Tuned) -> list[str]:
    return [name for name, values in tuned.space.items() if len(values) > 1]


def spelled(config: Config) -> str:
    return " ".join(f"{printable(name)}={word(value)}" for name, value in config.items())


def word(value: Any) -> str:
    """A value as text, the same before and after it has been through a journal."""
    return printable(value if isinstance(value, str) else json.dumps(value, separators=(",", ":")))


def _one_line(reason: str) -> str:
    return printable(" ".join(reason.split()))


def _shortened(reason: str) -> str:
    line = _one_line(reason)
    return line if len(line) <= LONGEST_REASON else f"{line[: LONGEST_REASON - 1]}…"
