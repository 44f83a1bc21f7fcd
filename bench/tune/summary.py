"""What a search found, as sentences and tables."""

import json
from collections import defaultdict
from itertools import takewhile
from operator import itemgetter
from typing import Any

from vkiln.bench.core.case import Config
from vkiln.bench.core.tables import Row, Table
from vkiln.bench.gate.wording import duration, printable
from vkiln.bench.tune.measurement import Measurement, Status, Tuned

FATES: dict[Status, str] = {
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
        return "The search has no winner yet." if search_times(tuned) else "No candidate is right."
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
    tried, cost = len(tuned.measurements), sum(each.cost for each in tuned.measurements)
    return f"Tried {tried:,} in {cost:,.1f} s, of which {tried - len(search_times(tuned)):,} failed."


def search_times(tuned: Tuned) -> list[tuple[Measurement, float]]:
    """The right candidates, fastest first. The final measures another way, so its times are left out."""
    timed = [(each, each.seconds) for each in tuned.measurements if each.seconds is not None]
    return sorted(timed, key=itemgetter(1))


def ranking(tuned: Tuned, most: int) -> Table:
    """The first `most`, and the default wherever it came. The final orders the search's leaders."""
    timed, winner, default = search_times(tuned), tuned.winner, tuned.default
    leaders = sum(1 for _ in takewhile(lambda pair: pair[0].final_samples, timed))
    order = sorted(timed[:leaders], key=lambda pair: pair[0].best_estimate) + timed[leaders:]
    order.sort(key=lambda pair: pair[0] is not winner)

    def behind(each: Measurement, seconds: float) -> float:
        return (
            each.best_estimate / winner.best_estimate
            if winner and each.final_samples
            else seconds / timed[0][1]
        )

    rows: list[Row] = [
        {
            "rank": place,
            "final": duration(each.best_estimate) if each.final_samples else "",
            "search": duration(seconds),
            "vs best": f"{behind(each, seconds) - 1:+.1%}",
            "configuration": spelled(each.config) + (" (default)" if each is default else ""),
        }
        for place, (each, seconds) in enumerate(order, 1)
        if place <= most or each is default
    ]
    return Table(
        "Ranking", rows, "Finalists are compared by the final's medians, and the rest by the search's times."
    )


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
    order = search_times(tuned)
    rows: list[Row] = []
    for name in varied(tuned) if order else ():
        best: dict[str, float] = {}
        for each, seconds in order:
            best.setdefault(word(each.config[name]), seconds)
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
