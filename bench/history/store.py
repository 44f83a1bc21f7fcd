"""The history's folder. A file is named by its contents and never changes, so writers need no lock."""

import hashlib
import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from vkiln.bench.core.results import Result
from vkiln.bench.gate.comparison import require_one_device
from vkiln.bench.history.commits import Commit, look_up
from vkiln.runtime.errors import Error
from vkiln.runtime.files import write_atomically

FORMAT = 1
MAX_BYTES = 16 << 20
FILE_NAME = re.compile(r".+-[0-9a-f]{12}\.json")  # other files in the folder are not ours


class HistoryError(Error):
    """A history cannot be read or added to."""


@dataclass(frozen=True)
class Run:
    """The results of one job, at one commit."""

    device: str
    driver: str
    commit: Commit
    measured: float
    seconds: dict[
        str, dict[str, list[float]]
    ]  # by processor ("gpu" or "cpu") and name: each process's median


@dataclass(frozen=True)
class Acceptance:
    """These benchmarks are judged from this commit on."""

    device: str
    commit: str
    accepted: list[str]


@dataclass
class Records:
    """All that is stored for one device."""

    runs: list[Run] = field(default_factory=list)
    acceptances: list[Acceptance] = field(default_factory=list)


def runs_of(results: Sequence[Result]) -> Iterator[Run]:
    """A run for each commit and driver among `results`."""
    require_one_device(results)
    groups = defaultdict(list)
    for each in results:
        if each.pyperf.get_unit() != "second":
            raise HistoryError(f"A history holds times, but {each.name!r} is in {each.pyperf.get_unit()}s.")
        groups[str(each.metadata.get("commit", "unknown")), str(each.metadata.get("driver", ""))].append(each)
    for (name, driver), group in groups.items():
        about = group[0].metadata
        dates = group[0].pyperf.get_dates()
        measured = int(dates[0].timestamp() if dates else time.time())
        seconds: dict[str, dict[str, list[float]]] = {}
        for each in group:
            on_cpu = each.is_by_host or each.metadata.get("device_kind") == "software"
            medians = [float(f"{median(run.values):.5g}") for run in each.pyperf.get_runs() if run.values]
            seconds.setdefault("cpu" if on_cpu else "gpu", {})[_series_name(each)] = medians
        device = str(about.get("device") or about.get("cpu_model_name") or "unknown device")
        yield Run(device, driver, look_up(name) or Commit(name, measured), measured, seconds)


def _series_name(result: Result) -> str:
    """Each set of stored winners starts a series of its own, so that tuning is no step in the code's."""
    digest = hashlib.sha256(json.dumps(result.tuned, sort_keys=True).encode()).hexdigest()
    return f"{result.name} tuned={digest[:6]}" if result.tuned else result.name


def add(folder: Path, record: Run | Acceptance) -> Path:
    text = json.dumps({"vkiln_history": FORMAT, **asdict(record)}, indent=0)
    data = re.sub(r"\[\n[^\[\]{}]*\n\]", lambda array: array[0].replace("\n", ""), text).encode() + b"\n"
    if len(data) > MAX_BYTES:
        raise HistoryError(f"These results are over the limit of {MAX_BYTES >> 20} MiB for a history's file.")
    stem = _slug(record.commit.short) if isinstance(record, Run) else "accepted"
    path = folder / _slug(record.device) / f"{stem}-{hashlib.sha256(data).hexdigest()[:12]}.json"
    try:
        write_atomically(path, data)
    except OSError as error:
        raise HistoryError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def load(folder: Path) -> dict[str, Records]:
    devices: dict[str, Records] = defaultdict(Records)
    for path in sorted(folder.glob("*/*.json")):
        if FILE_NAME.fullmatch(path.name):
            if isinstance(record := _read(path), Run):
                devices[record.device].runs.append(record)
            else:
                devices[record.device].acceptances.append(record)
    return {device: records for device, records in devices.items() if records.runs}


def _slug(text: str) -> str:
    """A file name that every system allows. The true name is inside the file."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:60] or "unnamed"


def _read(path: Path) -> Run | Acceptance:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
        stored = json.loads(path.read_bytes())
        if (version := stored["vkiln_history"]) > FORMAT:
            raise HistoryError(f"{path} has history format {version}; this vkiln reads {FORMAT}. Upgrade it.")
        return _parse(stored)
    except OSError as error:
        raise HistoryError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise HistoryError(f"{path} is damaged ({error!r}). Restore it, or move it away.") from error


def _parse(stored: dict[str, Any]) -> Run | Acceptance:
    device, about = str(stored["device"]), stored["commit"]
    if "accepted" in stored:
        return Acceptance(device, str(about), [str(name) for name in stored["accepted"]])
    _require_times(times for group in stored["seconds"].values() for times in group.values())
    ancestors = tuple(map(str, about["ancestors"]))
    commit = Commit(str(about["name"]), float(about["time"]), str(about["subject"]), ancestors)
    return Run(device, str(stored["driver"]), commit, float(stored["measured"]), stored["seconds"])


def _require_times(arrays: Iterable[list[float]]) -> None:
    arrays = list(arrays)
    values = list(chain.from_iterable(arrays))
    if not (all(arrays) and min(values) > 0 and math.isfinite(sum(values))):
        raise ValueError("a time is missing, or is no positive number")
