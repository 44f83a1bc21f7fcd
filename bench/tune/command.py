"""`vkiln tune`: sets up the search of each case, stores its winner and prints its report."""

import math
import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from vkiln.bench.core.case import Case, CaseError, Config
from vkiln.bench.core.data import Data
from vkiln.bench.core.progress import status_line
from vkiln.bench.tune import answers, fingerprint, report
from vkiln.bench.tune.journal import Journal
from vkiln.bench.tune.measurement import Tuned
from vkiln.bench.tune.options import parse
from vkiln.bench.tune.space import Space
from vkiln.bench.tune.strategy import Search
from vkiln.bench.tune.trials import Job
from vkiln.bench.tune.tuner import Tuner, has_lost_its_device
from vkiln.bench.verify.sweep import DESCRIPTORS, FAMILIES, Entry, Selection
from vkiln.kernels.launch import open_library
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.library import Library
from vkiln.runtime.tuning import Tuning
from vkiln.runtime.tuning_device import identity
from vkiln.runtime.tuning_format import Winner
from vkiln.runtime.workers import Pool

SMALL = 64  # a space with no more allowed points is always measured in full
MAX_BYTES_AT_ONCE = 2 << 30  # in a batch's arrays. Checking them takes several times that on the host.


def main(argv: Sequence[str]) -> int:
    options, selection = parse(argv)
    tuning = Tuning(options.output)
    _ = tuning.winners  # a file that cannot be added to is refused before the search
    if options.report:
        report.check(options.report)
    entries, skipped = selection.read(selection.opened())
    entries = _with_spaces(entries)
    code = {entry.source: fingerprint.of_code(_case_file(entry)) for entry in entries}
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or each worker starts a thread a core

    searches, unsolved = [], []
    with Device(robust=options.robust) as dev:
        for entry in entries:
            try:
                with _turn_on(dev, options.journal):
                    tuned = _tune(entry, code[entry.source], selection, dev, options, tuning)
            except UnsupportedError as error:
                print(f"{entry.case.name}: {error}")
                unsolved.append(entry.case.name)
                continue
            print(report.as_text(tuned), end="\n\n", flush=True)
            searches.append(tuned)
            unsolved += [] if tuned.winner else [tuned.case]
    if options.report and searches:
        report.write(options.report, searches)
    if skipped:
        print(skipped)
    if solved := len(entries) - len(unsolved):
        print(f"Stored the winners of {solved} of {len(entries)} cases in {tuning.path}")
    for name in unsolved:
        print(f"vkiln: Found no right candidate for {name}.", file=sys.stderr)
    return int(bool(unsolved))


def _tune(
    entry: Entry, code: str, selection: Selection, dev: Device, options: Namespace, tuning: Tuning
) -> Tuned:
    case = entry.case
    library = case.opened(selection.opened())
    shaders = library if _case_file(entry) else open_library(library)
    space = Space(case.space, case.allowed)
    if options.exhaustive and space.points is None:
        raise ArgumentError(f"The {space.size:,} points of {case.name!r} are too many for --exhaustive.")
    exhaustive = space.points is not None and (options.exhaustive or len(space.points) <= SMALL)
    default = _default(case, space, dev, library)
    inputs = case.contents(Data(case.data[0]))

    journal = Journal(
        _journal_path(entry, dev, options),
        Tuned(case.name, dev.info.name, dev.info.driver, case.space, default, []),
        fingerprint.digest(code, fingerprint.of_case(case, inputs), fingerprint.of_library(shaders)),
    )
    if options.fresh:
        journal.keep([])

    size = sum(array.nbytes for array in (case.poisoned() | inputs).values())
    room = max(min(dev.info.memory // 4, MAX_BYTES_AT_ONCE) // (size + 1), 1)
    # Large batches even out the workers' compile times, but a guided search learns only between them.
    batch = min(4 * options.jobs if exhaustive else max(options.jobs, 4), room)
    jobs = min(options.jobs, batch)
    how = "all of them" if exhaustive else f"a guided search of {options.budget:g} s"
    points = space.size if space.points is None else len(space.points)
    print(f"Tuning {case.name} on {dev.info.name}: {points:,} configurations, {how}", flush=True)

    with ExitStack() as stack:
        folder = journal.path.with_suffix(".answers").absolute()
        stack.enter_context(answers.saved(folder, case.configured(default), library))
        # Workers make this case alone, and not all those of a batch file.
        words = tuple(case.arguments) if entry.source == DESCRIPTORS and case.arguments else selection.words
        alone = replace(selection, words=words)
        job = Job(alone, case.name, fingerprint.of_library(library), folder, options.robust, options.validate)
        pool = stack.enter_context(Pool(job.service, jobs, options.timeout, has_lost_its_device, eager=True))
        tuner = Tuner(pool, journal, not dev.info.is_software, stack.enter_context(status_line(case.name)))
        tuner.forget_if_stale(shaders)
        if journal.rows:
            print(f"Resuming with {len(journal.rows):,} measurements from {journal.path}", flush=True)
        tuner.search(
            Search(space, options.seed, not exhaustive), batch, math.inf if exhaustive else options.budget
        )
        tuner.final(case.data)
        if winner := journal.tuned.winner:
            _store(tuner.describe(winner), tuning, shaders)
    return journal.tuned


def _journal_path(entry: Entry, dev: Device, options: Namespace) -> Path:
    file, name = _case_file(entry), entry.case.name
    device = dev.info.index, identity(dev), options.robust, options.validate
    readable = re.sub("[^A-Za-z0-9]+", "-", name).strip("-")[:60]
    return Path(
        options.journal, f"{readable}-{fingerprint.digest(file and file.resolve(), name, device)[:12]}.jsonl"
    )


def _default(case: Case, space: Space, dev: Device, library: Library | None) -> Config:
    """In a vast space, the first values may all be refused. Any allowed point then serves."""
    try:
        return case.default_config(dev, library)
    except CaseError:
        if case.default is not None or not (drawn := Search(space, guided=False).ask(1)):
            raise
        return drawn[0]


def _store(winner: Winner, tuning: Tuning, library: Library | None) -> None:
    """A run that measured nothing new leaves the file as it is."""
    if not any(replace(each, date=winner.date) == winner for each in tuning.winners):
        tuning.record(winner, library)


def _case_file(entry: Entry) -> Path | None:
    return None if entry.source in (DESCRIPTORS, *FAMILIES) else Path(entry.source)


def _with_spaces(entries: Sequence[Entry]) -> list[Entry]:
    found = [entry for entry in entries if entry.case.space]
    if not found:
        raise CaseError("There is nothing to tune: no case has a `space`. See docs/tuning.md.")
    if len(found) < len(entries):
        print(f"Leaving out {len(entries) - len(found)} cases that have no space.")
    found = list({(entry.source, entry.case.name): entry for entry in found}.values())
    for name, times in Counter(entry.case.name for entry in found).items():
        if times > 1:
            raise CaseError(f"{times} cases are named {name!r}, so their winners could not be told apart.")
    return found


@contextmanager
def _turn_on(dev: Device, folder: Path) -> Iterator[None]:
    """Two searches on one device would disturb each other's timing, and might share a journal."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f".{fingerprint.digest(dev.info.index, identity(dev))[:12]}.lock")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another `vkiln tune` on {dev.info.name}", file=sys.stderr, flush=True)
        held = lock.acquire()
    with held:
        yield
