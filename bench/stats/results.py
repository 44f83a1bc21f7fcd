"""The statistics of one run, and their file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from vkiln.bench.stats.figures import FIGURES, Figures
from vkiln.runtime.errors import Error

FORMAT_KEY, FORMAT = "vkiln_stats", 1
MAX_BYTES = 256 << 20
STATUSES = "compiled", "skipped", "failed"

T = TypeVar("T")


class StatsError(Error):
    """Statistics cannot be had, read or compared."""


@dataclass(frozen=True)
class PipelineStats:
    """`figures` have common names and `raw` the driver's. `constants` has those that were set: ID=BITS."""

    figures: Figures
    raw: Figures = field(default_factory=dict)
    constants: str = ""


@dataclass(frozen=True)
class Subject:
    """A variant or a case: its pipelines by label, or else the reason why it has none."""

    status: str = "compiled"
    reason: str = ""
    pipelines: dict[str, PipelineStats] = field(default_factory=dict)


@dataclass(frozen=True)
class Stats:
    device: str
    driver: str
    robust: bool
    subjects: dict[str, Subject]

    def pipelines(self) -> dict[str, PipelineStats]:
        """Every pipeline, under the name that is shown for it."""
        return {
            shown_name(name, label): pipeline
            for name, subject in self.subjects.items()
            for label, pipeline in subject.pipelines.items()
        }

    def encode(self) -> bytes:
        """Sorted JSON with a value to a line. It has no date or path, so equal runs give equal files."""
        return f"{json.dumps({FORMAT_KEY: FORMAT, **asdict(self)}, indent=1, sort_keys=True)}\n".encode()


def shown_name(subject: str, label: str) -> str:
    return subject if label == subject else f"{subject}: {label}"


def read(path: Path) -> Stats:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
        return decode(data)
    except OSError as error:
        raise StatsError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise StatsError(f"{path} is not a usable file of `vkiln stats`: {error}.") from None


def decode(data: bytes) -> Stats:
    """Raises ValueError, with the cause, for anything but a whole file."""
    document = json.loads(data, object_pairs_hook=_without_repeats)
    if (version := _member(document, FORMAT_KEY, int)) != FORMAT:
        raise ValueError(f"its format is {version}, and this vkiln reads {FORMAT}")
    return Stats(
        _member(document, "device", str),
        _member(document, "driver", str),
        _member(document, "robust", bool),
        {name: _subject(name, each) for name, each in _member(document, "subjects", dict).items()},
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge of two branches can leave a name twice, and JSON's parser would keep the last."""
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"it has {name!r} twice")
        members[name] = value
    return members


def _member(parent: object, name: str, kind: type[T]) -> T:
    if not isinstance(parent, dict) or type(parent.get(name)) is not kind:
        raise ValueError(f"{name!r} is missing, or is not of type {kind.__name__}")
    return parent[name]  # type: ignore[no-any-return]


def _subject(name: str, stored: object) -> Subject:
    status, pipelines = _member(stored, "status", str), _member(stored, "pipelines", dict)
    if status not in STATUSES or (status == "compiled") != bool(pipelines):
        raise ValueError(f"{name!r} has the status {status!r} and {len(pipelines)} pipelines")
    return Subject(
        status, _member(stored, "reason", str), {label: _pipeline(each) for label, each in pipelines.items()}
    )


def _pipeline(stored: object) -> PipelineStats:
    if not (figures := _member(stored, "figures", dict)):
        raise ValueError("a pipeline has no figures")
    for name, value in figures.items():
        if name not in FIGURES or type(value) not in (int, float) or not 0 <= value < 1 << 64:
            raise ValueError(f"there is no such figure as {name!r} = {value!r}")
    return PipelineStats(figures, _member(stored, "raw", dict), _member(stored, "constants", str))
