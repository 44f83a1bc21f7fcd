"""Measures the regression gate on this machine: its false alarms, and the planted slowdowns it catches."""

import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from vkiln.bench.core.options import count
from vkiln.bench.core.tables import Table
from vkiln.bench.gate import study
from vkiln.bench.gate.arguments import share
from vkiln.bench.gate.wording import change_row
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError

MODES = ["interleaved", "files"]
MAX_EXTRA = 2  # more would reach lavapipe's limit: it ends any loop after 65,535 iterations


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("python -m bench calibrate", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--mode", choices=MODES, help="study one way of comparing (default: both)")
    add(
        "--identical", type=count, default=20, metavar="N", help="comparisons of identical code (default: 20)"
    )
    add("--slowed", type=count, default=10, metavar="N", help="comparisons with a slowdown (default: 10)")
    add("--extra", type=share, metavar="SHARE", help="the work planted (default: 0.1; software device: 0.5)")
    add("--batch", type=count, default=10, metavar="N",
        help="comparisons of files that share their six processes (default: 10)")  # fmt: skip
    add("-v", "--verbose", action="store_true", help="print every verdict")
    return parser


def main(argv: Sequence[str]) -> int:
    options = make_parser().parse_args(argv)
    if options.extra is not None and not 0 < options.extra <= MAX_EXTRA:
        raise ArgumentError(f"--extra must be above 0 and at most {MAX_EXTRA}.")
    with Device() as dev:
        info = dev.info
    extra = options.extra or (0.5 if info.is_software else 0.1)
    experiments = study.design(options.identical, options.slowed, extra)
    print(f"Device: {info.name} ({info.driver})\nPlanted: {100 * extra:g}% more work", flush=True)

    rows = []
    for mode in [options.mode] if options.mode else MODES:
        measure, size = (study.from_files, options.batch) if mode == "files" else (study.interleaved, None)
        size = size or len(experiments)
        with tempfile.TemporaryDirectory(prefix="vkiln-calibrate-") as scratch:
            batches = (experiments[start : start + size] for start in range(0, len(experiments), size))
            outcomes = [each for batch in batches for each in measure(batch, info.is_software, Path(scratch))]
        if options.verbose:
            print(f"\n{_verdicts(mode, outcomes).text()}", flush=True)
        rows.append({"mode": mode, **study.Findings(outcomes).row()})
    print(f"\n{Table('', rows).text()}")
    print("Targets: at most 1 false alarm in 20, and at least 9 slowdowns caught in 10.")
    return 0


def _verdicts(mode: str, outcomes: Sequence[study.ExperimentResult]) -> Table:
    rows = [
        {
            "mode": mode,
            "planted": "yes" if change.name == each.name(each.slowed_kernel) else "no",
            **change_row(change),
        }
        for each, comparison in outcomes
        for change in comparison.changes
    ]
    return Table(mode, rows)
