"""Tunes one case: a search in batches, then a final between the fastest candidates and the default.

The workers compile and check a batch side by side. Then all fall idle, and each candidate is timed alone by
the worker that holds its pipeline. So the tuner never disturbs its own timing, even on a software device.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

from vkiln.bench.core.case import Config
from vkiln.bench.tune.journal import Journal, key
from vkiln.bench.tune.measurement import Measurement
from vkiln.bench.tune.strategy import Search
from vkiln.bench.tune.trials import Trials
from vkiln.runtime.driver.errors import DriverError
from vkiln.runtime.library import Library
from vkiln.runtime.tuning_format import Winner
from vkiln.runtime.workers import Pool, Worker, WorkerLostError

FINALISTS, FINALIST_LIMIT = 8, 2  # the fastest so many, if they take at most this multiple of the best time
MIN_ROUNDS, MAX_ROUNDS, MAX_FINAL_SECONDS = 3, 31, 3
RUNS_A_STEP = 4  # the most that a step of the final makes

Request = Callable[[Trials], Any]


def has_lost_its_device(reply: object) -> bool:
    return isinstance(reply, Measurement) and reply.status == "crashed"


def _skip(_: Trials) -> None:
    """A request to do nothing."""


class Tuner:
    """`show` is told what is being done, whenever nothing is being timed."""

    def __init__(
        self, pool: Pool[Request, Any], journal: Journal, needs_warm_up: bool, show: Callable[[str], None]
    ) -> None:
        self._pool, self._journal, self._needs_warm_up, self._show = pool, journal, needs_warm_up, show
        self._timeout, self._best = pool.timeout, math.inf
        self._too_long = f"It did not finish within --timeout={pool.timeout:g} seconds."

    def forget_if_stale(self, library: Library | None) -> None:
        """The journal's fingerprint covers `library`. Shaders from elsewhere are found by binding again."""
        known = {row[0] for row in library.index["modules"]} if library else set()
        rows = [  # under another --timeout, those that ran out of time get another try
            each
            for each in self._journal.rows.values()
            if each.status != "timeout" or each.reason == self._too_long
        ]
        foreign = {key(each.shaders): each for each in rows if not known.issuperset(each.shaders.values())}
        if library and not foreign:
            self._journal.keep(rows)
            return
        found = self._pool.run(foreign.values(), lambda each: methodcaller("bind", replace(each, shaders={})))
        changed = [self._outcome(each, reply).shaders != each.shaders for each, reply in found]
        # A candidate that never ran left no hashes, so it is tried again.
        self._journal.keep([] if any(changed) else [each for each in rows if each.shaders])

    def search(self, search: Search, batch_size: int, budget: float) -> None:
        """Measure the default, then what `search` proposes, until the journal's costs add up to `budget`."""
        rows, default = self._journal.rows, self._journal.tuned.default_config
        search.tell(default, None)  # so that it is not proposed too; its time follows
        for each in rows.values():
            search.tell(each.config, each.seconds)
        start = time.monotonic() - sum(each.cost for each in rows.values())
        batch = [] if key(default) in rows else [default]
        clock, started = _Laps(), False
        of = f" of {budget:g}" if budget < math.inf else ""

        def in_time() -> bool:
            return time.monotonic() < start + budget or key(default) not in rows

        def show(checked: int = 0) -> None:
            best = f", best {self._best * 1e6:,.1f} µs" if self._best < math.inf else ""
            coming = f", compiling {checked + 1} of the next {len(batch)}" if checked < len(batch) else ""
            self._show(f"{len(rows):,} tried in {time.monotonic() - start:.0f}{of} s{best}{coming}")

        self._best = min((each.seconds or math.inf for each in rows.values()), default=math.inf)
        while in_time() and (batch := batch + search.ask(batch_size - len(batch))):
            show()
            if not started:  # the budget is for measuring, however long the workers take to start
                started = bool(list(self._pool.run(batch, lambda _: _skip)))
                start += clock.lap()
            for each in self._measure(batch, in_time, clock, show):
                self._journal.add(each)
                self._best = min(self._best, each.best_estimate)
                search.tell(each.config, each.seconds)
            batch = []

    def _measure(
        self,
        configs: Sequence[Config],
        in_time: Callable[[], bool],
        clock: "_Laps",
        show: Callable[[int], None],
    ) -> Iterator[Measurement]:
        """Once time is up no more are compiled, but those that have been are still timed."""
        ready: list[tuple[Measurement, Worker[Request, Any] | None]] = []
        crashed = []

        def request(candidate: Measurement) -> Request:
            return methodcaller("check", candidate) if candidate.config is configs[0] or in_time() else _skip

        replies = self._pool.assign(map(Measurement, configs), request)
        for count, (candidate, worker, reply) in enumerate(replies, 1):
            show(count)
            if reply is None:
                continue
            checked = replace(self._outcome(candidate, reply), cost=clock.lap())
            if checked.status == "ok":
                ready.append((checked, worker))
            elif checked.status == "crashed":
                crashed.append(replace(candidate, cost=checked.cost))
            else:
                yield checked
        for candidate in crashed:
            if (checked := self._retry("check", candidate)).status == "ok":
                ready.append((checked, None))
            else:
                yield replace(checked, cost=checked.cost + clock.lap())
        ready.sort(key=lambda each: configs.index(each[0].config))  # the most promising first
        if ready:
            self._warm_up(ready[0][0])
        for candidate, holder in ready:
            timed = self._ask("time", candidate, self._best, worker=holder)
            yield replace(timed, cost=timed.cost + clock.lap())

    def final(self, kinds: Sequence[str]) -> None:
        """Check the finalists in full, and time them in turns. The next best replaces one that fails."""
        while finalists := self._finalists():
            self._pool.timeout = self._timeout + RUNS_A_STEP * max(each.compile_seconds for each in finalists)
            if unverified := [each for each in finalists if not each.verified]:
                self._show(f"checking {len(unverified)} finalists in full")
                self._verify(unverified, kinds)
            elif all(each.final_samples for each in finalists):
                return
            else:
                self._show(f"timing {len(finalists)} finalists")
                for each in self._ranked():  # samples from another final cannot be compared with these
                    if each.final_samples:
                        self._journal.add(replace(each, final_samples=()))
                for each in self._interleave(self._finalists()):
                    self._journal.add(each)

    def describe(self, winner: Measurement) -> Winner:
        reply: Winner | WorkerLostError = self._pool.ask(methodcaller("describe", winner))
        if isinstance(reply, WorkerLostError):
            raise DriverError(f"Binding the winner once more failed: {reply}.")
        return reply

    def _ranked(self) -> list[Measurement]:
        """By the search's times, which the final leaves as they are."""
        right = [each for each in self._journal.rows.values() if each.status == "ok"]
        return sorted(right, key=lambda each: each.seconds or 0)

    def _finalists(self) -> list[Measurement]:
        ranked, default = self._ranked(), self._journal.tuned.default_config
        return [
            each
            for place, each in enumerate(ranked)
            if key(each.config) == key(default)
            or (place < FINALISTS and (each.seconds or 0) <= FINALIST_LIMIT * (ranked[0].seconds or 0))
        ]

    def _verify(self, candidates: Sequence[Measurement], kinds: Sequence[str]) -> None:
        checks = [(each, kind) for each in candidates for kind in kinds]
        replies = list(self._pool.run(checks, lambda check: methodcaller("verify", *check)))
        faults = {}
        for (candidate, kind), reply in replies:
            if (checked := self._outcome(candidate, reply)).status == "crashed":
                checked = self._retry("verify", candidate, kind)
            if checked.status != "ok":
                faults[key(candidate.config)] = checked
        for each in candidates:
            self._journal.add(faults.get(key(each.config)) or replace(each, verified=True))

    def _interleave(self, finalists: list[Measurement]) -> list[Measurement]:
        """Sample them in one worker, in a rotating order. Return them all, or only the first that fails."""
        self._pool.ask(methodcaller("hold", finalists))
        self._warm_up(finalists[0])
        deadline = time.monotonic() + MAX_FINAL_SECONDS
        for done in range(MAX_ROUNDS):
            if done >= MIN_ROUNDS and time.monotonic() > deadline:
                break
            for place, each in enumerate(finalists):
                finalists[place] = sampled = self._ask("sample", each)
                if sampled.status != "ok":
                    return [sampled]
            finalists.append(finalists.pop(0))
        return finalists

    def _warm_up(self, load: Measurement) -> None:
        if self._needs_warm_up:
            self._ask("warm_up", load)

    def _ask(
        self, step: str, candidate: Measurement, *more: object, worker: Worker[Request, Any] | None = None
    ) -> Measurement:
        outcome = self._outcome(candidate, self._pool.ask(methodcaller(step, candidate, *more), worker))
        return self._retry(step, candidate, *more) if outcome.status == "crashed" else outcome

    def _retry(self, step: str, candidate: Measurement, *more: object) -> Measurement:
        """Alone and in a new process, as another candidate may have reset the GPU or corrupted memory."""
        return self._outcome(candidate, self._pool.ask_afresh(methodcaller(step, candidate, *more)))

    def _outcome(self, candidate: Measurement, reply: Measurement | WorkerLostError) -> Measurement:
        if not isinstance(reply, WorkerLostError):
            return reply
        if reply.timed_out:
            return candidate.failed("timeout", self._too_long)
        return candidate.failed("crashed", f"Its process died: {reply}.")


class _Laps:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def lap(self) -> float:
        """The seconds since the last lap."""
        last, self._last = self._last, time.monotonic()
        return self._last - last
