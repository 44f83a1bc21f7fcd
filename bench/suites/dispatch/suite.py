"""What a dispatch costs in sync, async, stream and graph modes, and for how long a kernel that matters."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from vkiln.bench.core.benchmark import Axes, Benchmark, Session, Trial
from vkiln.bench.core.checks import changing_amounts, counted, random_words, require_equal
from vkiln.bench.core.results import Result, peers_of, select
from vkiln.bench.core.tables import Row, Table, figure, micros, speed_up, spread
from vkiln.bench.core.timing import on_host
from vkiln.bench.peers import slangpy, wgpu
from vkiln.kernels.probes.reference import xorshift
from vkiln.runtime.work import Work

IN_QUICK_REPORT = True
DEPTHS = 1, 2, 4, 8
STEPS = 64, 256, 1024, 4096, 16384, 60000  # lavapipe ends any loop after 65,535 iterations
SPIN_WIDTH = 64


def benchmarks(session: Session) -> Iterator[Benchmark]:
    benchmark = partial(Benchmark, "dispatch", clock="host")
    calls = 100 if session.small else 1000
    for mode in _modes(DEPTHS):
        yield benchmark({**mode, "steps": 0}, partial(_tiny, session, mode, calls))
    yield benchmark({"mode": "independent", "steps": 0}, partial(_independent, session, calls))
    yield benchmark({"mode": "changing", "steps": 0}, partial(_changing, session, calls))
    for name, peer in ("slangpy", slangpy), ("wgpu", wgpu):
        for like, batch in ("sync", 1), ("stream", calls), ("changing", calls):
            prepare = partial(peer.dispatch, session, batch, changing=like == "changing")
            yield benchmark({"mode": like, "steps": 0}, prepare, peer=name)
    if not session.options.quick:
        for steps in STEPS:
            for mode in _modes([2, 8]):
                yield benchmark({**mode, "steps": steps}, partial(_long, session, mode, steps))


def _modes(depths: Sequence[int]) -> list[Axes]:
    classic: list[Axes] = [{"mode": "async", "depth": depth} for depth in depths]
    return [{"mode": "sync"}, *classic, {"mode": "stream"}, {"mode": "graph"}]


def _runner(session: Session, mode: Axes, call: Work, calls: int) -> Callable[[], None]:
    """A function that runs `call` that many times, and waits."""
    dev = session.dev

    def sync() -> None:
        for _ in range(calls):
            dev.run(call)

    def streamed() -> None:
        with dev.stream(depth=int(mode["depth"]), batch=1) if "depth" in mode else dev.stream() as stream:
            for _ in range(calls):
                stream.run(call)

    if mode["mode"] == "graph":
        return partial(dev.run, dev.graph([call] * calls))
    return sync if mode["mode"] == "sync" else streamed


def _tiny(session: Session, mode: Axes, calls: int) -> Trial:
    dev = session.dev
    counter = dev.array(np.zeros(1, np.uint32))
    call = dev.kernel(session.library.get("probe_count")).bind(counter=counter, groups=1)
    trial = counted(_runner(session, mode, call, calls), partial(np.asarray, counter), calls)
    trial.work = call
    return trial


def _independent(session: Session, calls: int) -> Trial:
    """A graph whose calls each have their own counter, and so need no barrier."""
    dev = session.dev
    counters = dev.array(np.zeros((calls, 64), np.uint32))  # 256 bytes apart, which suits any device
    kernel = dev.kernel(session.library.get("probe_count"))
    graph = dev.graph([kernel.bind(counter=counters[i : i + 1], groups=1) for i in range(calls)])
    trial = counted(partial(dev.run, graph), lambda: np.asarray(counters)[:, 0], 1)
    trial.inner, trial.work = calls, graph
    return trial


def _changing(session: Session, calls: int) -> Trial:
    """A stream whose call has a new scalar each time."""
    dev = session.dev
    counter = dev.array(np.zeros(1, np.uint32))
    call = dev.kernel(session.library.get("probe_add")).bind(counter=counter, amount=0, groups=1)

    def run() -> None:
        with dev.stream() as stream:
            for amount in changing_amounts(calls):
                stream.run(call.set(amount=amount))

    trial = counted(run, partial(np.asarray, counter), calls)
    trial.work = call
    return trial


def _long(session: Session, mode: Axes, steps: int) -> Trial:
    dev = session.dev
    calls = 16 if session.small or steps > 4096 else 128
    start = random_words(4 * SPIN_WIDTH)
    words = dev.array(start)
    kernel = dev.kernel(session.library.get("probe_spin"))
    call = kernel.bind(words=words, count=SPIN_WIDTH, steps=steps, grid=SPIN_WIDTH)
    run = _runner(session, mode, call, calls)

    def check() -> None:
        run()
        require_equal(words, xorshift(start, calls * steps))

    return Trial(check, on_host(run), inner=calls, work=call)


def tables(results: Sequence[Result]) -> Iterator[Table]:
    tiny = [each for each in results if each.suite == "dispatch" and each.has(steps=0)]
    note = (
        "Host clock, all host work included. async: one submission per call. stream: the default, which\n"
        "batches; peers are batched by hand. graph: replayed. independent: a graph that needs no barriers.\n"
        "changing: a stream whose call has a new scalar each time."
    )
    yield Table("Dispatch of a one-thread kernel", [_tiny_row(each, tiny) for each in tiny], note)
    lengths = filter(None, (select(results, "dispatch", steps=steps) for steps in STEPS))
    yield Table("µs per dispatch against kernel length", [_length_row(modes) for modes in lengths])


def _tiny_row(result: Result, tiny: Sequence[Result]) -> Row:
    syncs = [each for each in tiny if each.has(mode="sync") and each.peer == result.peer]
    return {
        "library": result.metadata.get("peer_version", "vkiln"),
        "mode": _label(result),
        "µs per dispatch": micros(result.seconds),
        "±": spread(result),
        "dispatches/s": figure(1 / result.seconds),
        "speed-up over sync": speed_up(result, syncs),
        "speed vs best peer": "" if result.peer else speed_up(result, peers_of(result, tiny).values()),
    }


def _length_row(modes: Sequence[Result]) -> Row:
    syncs = select(modes, "dispatch", mode="sync")
    gains = {f"{_label(each)} over sync": speed_up(each, syncs) for each in modes if each.has(depth=2)}
    return {
        "steps": modes[0].axes["steps"],
        **{_label(each): micros(each.seconds) for each in modes},
        **gains,
    }


def _label(result: Result) -> str:
    return f"async, depth {result.axes['depth']}" if "depth" in result.axes else str(result.axes["mode"])
