"""Adds results to a history, plots each benchmark over commits, and fails on creep."""

from argparse import ArgumentParser
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from vkiln.bench.core import results
from vkiln.bench.gate.arguments import add_threshold
from vkiln.bench.gate.wording import printable
from vkiln.bench.history import store, summary
from vkiln.bench.history.page import page
from vkiln.bench.history.store import Acceptance, HistoryError
from vkiln.bench.history.timeline import Timeline, timeline
from vkiln.bench.report import output

EPILOG = """exit status: 1 for creep (given FILEs, only on their devices), or for a wrong or failed benchmark
in a FILE; 2 for a damaged file; else 0."""


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("python -m bench history", description=__doc__, epilog=EPILOG, allow_abbrev=False)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the history")
    add("files", type=Path, nargs="*", metavar="FILE", help="results to add; run this in their repository")
    add("-o", "--output", type=Path, default=Path("build/history.html"), metavar="PAGE.html",
        help="or a folder; PAGE.md goes beside it (default: %(default)s)")  # fmt: skip
    add_threshold(parser)
    add("--accept", action="append", default=[], metavar="TEXT",
        help="accept the creep of benchmarks whose names hold this, in which * is a wildcard")  # fmt: skip
    return parser


def main(argv: Sequence[str]) -> int:
    options = make_parser().parse_intermixed_args(argv)
    if options.folder.is_file():
        raise HistoryError(f"{options.folder} is a file. Name the history's folder first, then the results.")
    given = [results.load_run(path) for path in options.files]
    faults = [each for run in given for each in run.untimed if each.is_fault]
    for fault in faults:
        _say(f"Left out ({fault.kind}): {fault.name}")
    added = _add(options.folder, given)
    if given and not added:
        _say("The results hold no times to add.")
        return 1 if faults else 2
    timelines = _load(options.folder, options.threshold)
    devices = added or {each.device for each in timelines}
    if options.accept:
        _accept(options.folder, [each for each in timelines if each.device in devices], options.accept)
        timelines = _load(options.folder, options.threshold)

    judged = [each for each in timelines if each.device in devices]
    for each in judged:
        _say(f"\n{each.device}\n")
        for table in summary.tables(each):
            _say(f"{table.title}\n\n{table.text()}\n")
        _say("\n".join([*summary.remarks(each), summary.headline(each)]))
    _write(timelines, options.output)
    return int(bool(faults) or any(each.counts["creeping"] for each in judged))


def _add(folder: Path, given: Sequence[results.Run]) -> set[str]:
    """Returns the devices that were added to."""
    runs = [run for each in given for run in store.runs_of(list(each.results.values()))]
    for run in runs:
        _say(f"Added {store.add(folder, run)}")
        if run.commit.is_clean and not (run.commit.subject or run.commit.ancestors):
            _say(f"Git does not know {run.commit.short} here, so it is placed by when it was measured.")
    return {run.device for run in runs}


def _load(folder: Path, threshold: float) -> list[Timeline]:
    if not (devices := store.load(folder)):
        raise HistoryError(f"{folder} holds no history. Add results: vkiln bench history {folder} FILE")
    timelines = [timeline(device, records, threshold) for device, records in devices.items()]
    return sorted(timelines, key=lambda each: not each.counts["creeping"])


def _accept(folder: Path, timelines: Sequence[Timeline], texts: Sequence[str]) -> None:
    patterns = [f"*{text.casefold().replace('[', '[[]')}*" for text in texts]
    acceptances = [
        Acceptance(each.device, each.commits[series.judged[-1]].name, [series.name])
        for each in timelines
        for series in each.having("creeping")
        if any(fnmatchcase(series.name.casefold(), pattern) for pattern in patterns)
    ]
    for each in acceptances:
        _say(f"Accepted {each.accepted[0]}, in {store.add(folder, each)}")
    if not acceptances:
        _say("Nothing was accepted: no creeping benchmark has such a name.")


def _write(timelines: Sequence[Timeline], path: Path) -> None:
    if path.is_dir() or not path.suffix:
        path /= "history.html"
    elif path.suffix.lower() == ".md":
        path = path.with_suffix(".html")
    texts = {path: page(timelines), path.with_suffix(".md"): summary.markdown(timelines)}
    output.write({path: text.encode(errors="replace") for path, text in texts.items()})
    _say("\n".join(f"Wrote {path}" for path in texts))


def _say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))
