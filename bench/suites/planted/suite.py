"""The benchmarks with which `calibrate` measures the regression gate."""

import json
from argparse import SUPPRESS
from collections.abc import Iterator
from itertools import chain
from typing import Any

from vkiln.bench.core.benchmark import Benchmark, Session
from vkiln.bench.gate import planted


def add_arguments(group: Any) -> None:
    # For each comparison, its number, the target that is slowed, and by what share. Only `calibrate` sets it.
    group.add_argument("--plants", type=json.loads, default=[(0, "", 0.0)], help=SUPPRESS)


def benchmarks(session: Session) -> Iterator[Benchmark]:
    for comparison, slowed, extra in session.options.plants:
        for target in chain(*planted.TARGETS.values()):
            yield planted.benchmark(session, comparison, target, extra if target == slowed else 0.0)
