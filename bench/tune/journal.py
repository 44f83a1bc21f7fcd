"""A search's journal: a header, then a line of JSON for each measurement as it is made.

A later line for a configuration replaces an earlier one. A last line that a kill cut short is left out.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vkiln.bench.core.case import Config
from vkiln.bench.tune.measurement import Measurement, Tuned
from vkiln.runtime.errors import Error
from vkiln.runtime.files import write_atomically
from vkiln.runtime.tuning_format import plain_config

FORMAT, VERSION = "vkiln-tune-journal", 1


class JournalError(Error):
    """A journal is damaged, of another version, or no journal."""


def key(config: Config) -> str:
    """What tells configurations apart."""
    return json.dumps(config, sort_keys=True)


class Journal:
    """The measurements of one case. It starts with those in `path` if that has the same `fingerprint`."""

    def __init__(self, path: Path, blank: Tuned, fingerprint: str) -> None:
        self.path, self._blank = path, blank
        self._header = {"format": FORMAT, "version": VERSION, "fingerprint": fingerprint, **vars(blank)}
        del self._header["measurements"]
        earlier: Iterable[Measurement] = ()
        with suppress(FileNotFoundError, JournalError):
            header, tuned = _parsed(path)
            if json.dumps(header) == json.dumps(self._header):
                earlier = tuned.measurements
        self.keep(earlier)

    @property
    def tuned(self) -> Tuned:
        return replace(self._blank, measurements=list(self.rows.values()))

    def keep(self, measurements: Iterable[Measurement]) -> None:
        """Forget all but these."""
        self.rows = {key(each.config): each for each in measurements}
        write_atomically(self.path, b"".join(map(_line, [self._header, *map(asdict, self.rows.values())])))

    def add(self, measurement: Measurement) -> None:
        self.rows[key(measurement.config)] = measurement
        with self.path.open("ab") as file:
            file.write(_line(asdict(measurement)))


def read(path: Path) -> Tuned:
    """The search that a journal records. It needs no device."""
    return _parsed(path)[1]


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def _parsed(path: Path) -> tuple[dict[str, Any], Tuned]:
    *lines, last = [line for line in path.read_bytes().splitlines() if line.strip()] or [b""]
    try:
        records = [json.loads(line) for line in lines]
        with suppress(ValueError):
            records.append(json.loads(last))
        if not records or (records[0].get("format"), records[0].get("version")) != (FORMAT, VERSION):
            raise JournalError(f"{path} is not a journal of `vkiln tune`, version {VERSION}.")
        header, *rows = records
        latest = {key(row["config"]): row | {"config": plain_config(row["config"])} for row in rows}
        return header, Tuned(
            header["case"],
            header["device"],
            header["driver"],
            plain_config(header["space"]),
            plain_config(header["default_config"]),
            [Measurement(**row) for row in latest.values()],
        )
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise JournalError(f"{path} is damaged, or is not a journal of `vkiln tune`: {error}") from None
