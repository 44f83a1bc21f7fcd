"""Times two versions of each benchmark turn by turn, so that whatever disturbs the machine disturbs both.

Two processes of the same code differ for as long as they live, by their memory layout, hash seeds and cores.
So the pair is started again and again, and each pair of processes is one observation.
"""

import json
import math
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyperf

from vkiln.bench.core.progress import progress
from vkiln.bench.core.results import FORMAT, Kind, Result, Run, Untimed
from vkiln.bench.gate.comparison import FALSE_ALARMS, THRESHOLD
from vkiln.bench.gate.estimate import INTERLEAVED, estimate
from vkiln.bench.gate.live.side import Process, Side, SideError
from vkiln.runtime.errors import Error

# Short turns keep the two sides close in time, and most samples clear of other programs.
SHORT_TURNS = "--samples=2", "--sample-time=0.001"
PAIRS, ROUNDS, MAX_BATCHES = 4, 16, 4
# Stopping as soon as a change looks significant would raise false alarms. So a change settles a benchmark
# early only at this share of the final test's level (the Haybittle–Peto rule).
EARLY_LEVEL = 0.02
KINDS: dict[str, Kind] = {"UnsupportedError": "skipped", "WrongResultError": "wrong"}
FATAL = "crash", "DeviceLostError"


@dataclass(frozen=True)
class Schedule:
    pairs: int = PAIRS  # of processes, in a batch
    rounds: int = ROUNDS  # turns for each side, in a batch
    threshold: float = THRESHOLD
    family: int | None = None  # how many benchmarks will be judged together, if not all


def take_turns(sides: Sequence[Side], runs: Sequence[Run], schedule: Schedule, scratch: Path) -> None:
    """Add the outcomes of the old and the new side to `runs`, with a pyperf run for each pair."""
    token, turns = secrets.token_hex(8), math.ceil(schedule.rounds / schedule.pairs)
    players = [
        _Player(side, run, token, Path(mkdtemp(dir=scratch)))
        for side, run in zip(sides, runs, strict=True)
        if side.words is not None
    ]
    old, new = (run.results for run in runs)
    names: list[str] | None = None
    for number in range(1, MAX_BATCHES * schedule.pairs + 1):
        _measure_pair(players if number % 2 else players[::-1], names, turns, f"Pair {number}")
        names = [name for name in names or old if name in old and name in new]
        if number % schedule.pairs == 0:
            family = schedule.family or len(old.keys() & new.keys())
            names = [name for name in names if _is_open(old[name], new[name], schedule, family)]
        if not names:
            return


def _is_open(old: Result, new: Result, schedule: Schedule, family: int) -> bool:
    found, limit = estimate(old, new), math.log1p(schedule.threshold)
    is_same = max(map(abs, found.interval)) <= limit
    faster, slower = found.limits(EARLY_LEVEL * FALSE_ALARMS / family)
    has_changed = not faster <= found.change <= slower and min(map(abs, found.interval)) > limit
    # All of one side's processes in a batch may be slow by chance, so the host's verdict needs two.
    is_repeated = not new.is_by_host or new.pyperf.get_nrun() > schedule.pairs
    return not (is_same or (has_changed and is_repeated))


def _measure_pair(players: Sequence["_Player"], names: Sequence[str] | None, turns: int, title: str) -> None:
    """Measure `names`, or else all benchmarks, in a fresh pair of processes, and in another after a crash."""
    pending = None if names is None else deque(names)
    while pending is None or pending:
        with _started(players):
            if pending is None:
                pending = deque(dict.fromkeys(name for player in players for name in player.planned))
            with progress(title, list(pending)) as advance:
                while pending and all(player.is_alive for player in players):
                    _measure(players, pending.popleft(), turns, is_first=names is None)
                    advance()


@contextmanager
def _started(players: Sequence["_Player"]) -> Iterator[None]:
    with ExitStack() as stack:
        for player in players:
            player.process, player.is_alive = stack.enter_context(Process(player.side.copy)), True
        for player in players:
            player.process.send("open", [*SHORT_TURNS, *(player.side.words or ())], player.scratch)
        for player in players:
            try:
                player.planned = player.process.receive()
            except SideError as error:
                raise Error(f"On the {player.side.name} side: {error}") from None
        yield


def _measure(players: Sequence["_Player"], name: str, turns: int, is_first: bool) -> None:
    ready = [player for player in players if name in player.planned or not is_first]

    def each_in(order: Sequence[_Player], step: Callable[[_Player], object]) -> None:
        for player in [player for player in order if player in ready]:
            try:
                step(player)
            except SideError as error:
                player.fail(name, error)
                ready.remove(player)

    each_in(players, lambda player: player.process.send("prepare", name, is_first))
    each_in(players, lambda player: player.process.receive())
    if is_first:
        each_in(players, lambda player: player.describe(name))
    if not ready:
        return
    # Both use the same count, so that a sample's fixed overhead weighs the same.
    loops = min(player.metadata[name]["loops"] for player in ready)
    if not is_first and ready[0].metadata[name]["clock"] == "device":
        each_in(ready[:1], lambda player: player.process.ask("warm_up", loops))

    values: dict[_Player, list[float]] = {player: [] for player in ready}
    for turn in range(1 if any(player.metadata[name].get("slow") for player in ready) else turns):
        order = players[::-1] if turn % 2 else players  # neither is always first
        each_in(order, lambda player: values[player].append(player.process.ask("turn", loops)))
    for player in ready:
        metadata = player.metadata[name] | {"loops": loops}
        run = pyperf.Run(values[player], metadata=metadata, collect_metadata=False)
        player.run.add(Result(pyperf.Benchmark([run])))


@dataclass(eq=False)
class _Player:
    """A side, its present process, and what it has measured."""

    side: Side
    run: Run
    token: str
    scratch: Path
    metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    planned: Sequence[str] = ()
    is_alive: bool = False
    process: Process = field(init=False)

    def describe(self, name: str) -> None:
        metadata = self.process.ask("warm_up", None)
        self.side.require_own(json.loads(metadata.get("shaders", "{}")))
        metadata.pop("control", None)  # the other side is the control here
        self.metadata[name] = metadata | {INTERLEAVED: self.token, "vkiln_format": FORMAT}

    def fail(self, name: str, error: SideError) -> None:
        self.is_alive = error.kind not in FATAL
        kind = KINDS.get(error.kind, "failed")
        self.run.add(Untimed(name, kind, str(error), 0 if kind == "skipped" else error.exit_status))
