"""Measures the regression gate on this machine: its false alarms, and the planted slowdowns it catches."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from vkiln.bench.core import results
from vkiln.bench.core.options import count
from vkiln.bench.core.results import Result
from vkiln.bench.core.tables import Row, Table
from vkiln.bench.gate import study
from vkiln.bench.gate.arguments import share
from vkiln.bench.gate.comparison import THRESHOLD, Comparison
from vkiln.bench.gate.wording import change_row
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError

MODES = list(study.FALSE_ALARM_TARGETS)
MAX_EXTRA = 2  # more would reach lavapipe's limit: it ends any loop after 65,535 iterations
GPU_EXTRA, GPU_THRESHOLD, SOFTWARE_EXTRA = 0.03, 0.02, 0.5
FILES_BATCH = 10

Sides = list[list[Result]]  # old and new


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("python -m bench calibrate", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--mode", choices=MODES, help="study one way of comparing (default: both)")
    add("--identical", type=count, metavar="N",
        help="comparisons of identical code (default: 100 for against, 20 for files)")  # fmt: skip
    add("--slowed", type=count, default=10, metavar="N",
        help="comparisons with a slower kernel, and as many with a slower host (default: 10)")  # fmt: skip
    add("--extra", type=share, metavar="SHARE",
        help="the work planted in a kernel (default: 0.03; software device: 0.5)")  # fmt: skip
    add("--host-extra", type=share, default=0.15, metavar="SHARE",
        help="the work planted in the host's cost of a dispatch (default: %(default)s)")  # fmt: skip
    add("--threshold", type=share, metavar="SHARE", help="the gate's (default: 0.02; software device: 0.05)")
    add("--batch", type=count, metavar="N",
        help="comparisons that share their processes (default: all for against, 10 for files)")  # fmt: skip
    add("--load", action="store_true", help="keep every core busy meanwhile")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="keep the results, as MODE-old.json and MODE-new.json",
    )
    add(
        "--from",
        dest="source",
        type=Path,
        metavar="DIR",
        help="judge kept results again, and measure nothing",
    )
    add("-v", "--verbose", action="store_true", help="print every verdict")
    return parser


def main(argv: Sequence[str]) -> int:
    options = make_parser().parse_args(argv)
    if not all(extra is None or 0 < extra <= MAX_EXTRA for extra in (options.extra, options.host_extra)):
        raise ArgumentError(f"--extra and --host-extra must be above 0 and at most {MAX_EXTRA}.")
    modes = [options.mode] if options.mode else MODES
    if options.source:
        modes = [mode for mode in modes if _paths(options.source, mode)[0].exists()] or modes
    for mode in modes if options.output else []:
        for path in _paths(options.output, mode):
            results.require_replaceable(path)

    rows: list[Row] = []
    for mode in modes:
        old, new = _load(options.source, mode) if options.source else _measure(mode, options)
        if options.output:
            for side, path in zip((old, new), _paths(options.output, mode), strict=True):
                results.save(side, path)
        threshold = _threshold(options, old[0].metadata["device_kind"] == "software")
        comparisons = study.judge(old, new, threshold)
        if options.verbose:
            print(f"{Table(mode, list(_verdicts(comparisons))).text()}\n", flush=True)
        rows += study.Findings(mode, comparisons).rows()
    print(
        f"Device: {old[0].metadata['device']}. Threshold: {100 * threshold:g}%.\n\n{Table('', rows).text()}"
    )
    return 0


def _measure(mode: str, options: Namespace) -> Sides:
    with Device() as dev:
        is_software = dev.info.is_software
    extra = options.extra or (SOFTWARE_EXTRA if is_software else GPU_EXTRA)
    identical = options.identical or study.FALSE_ALARM_TARGETS[mode]
    experiments = study.design(identical, options.slowed, {"kernel": extra, "host": options.host_extra})
    size = options.batch or (FILES_BATCH if mode == "files" else len(experiments))
    sides: Sides = [[], []]
    with (
        tempfile.TemporaryDirectory(prefix="vkiln-calibrate-") as scratch,
        study.busy_cores() if options.load else nullcontext(),
    ):
        for start in range(0, len(experiments), size):
            batch = experiments[start : start + size]
            runs = study.measure(mode, batch, _threshold(options, is_software), Path(scratch))
            for side, run in zip(sides, runs, strict=True):
                side += run.results.values()
    return sides


def _load(folder: Path, mode: str) -> Sides:
    sides = [results.load(path) for path in _paths(folder, mode)]
    if not all(side and all(each.suite == "planted" for each in side) for side in sides):
        raise ArgumentError(f"{folder} holds results that did not come from `calibrate -o`.")
    return sides


def _paths(folder: Path, mode: str) -> list[Path]:
    return [folder / f"{mode}-{side}.json" for side in ("old", "new")]


def _threshold(options: Namespace, is_software: bool) -> float:
    usual = THRESHOLD if is_software else GPU_THRESHOLD
    return usual if options.threshold is None else float(options.threshold)


def _verdicts(comparisons: Sequence[Comparison]) -> Iterator[Row]:
    for comparison in comparisons:
        for change in comparison.changes:
            yield {"planted": "yes" if study.planted_in(change) else "no", **change_row(change)}
