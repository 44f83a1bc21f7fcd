"""Stored winners: finding the one for a device and a problem, and adding to them."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vkiln.runtime import paths
from vkiln.runtime.errors import suggest
from vkiln.runtime.files import write_if_changed
from vkiln.runtime.library import Library, VariantError
from vkiln.runtime.library_format import INDEX_NAME, LibraryError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.tuning_format import MAX_BYTES, TunedDevice, TuningError, Winner, decode, encode

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

FilePath = str | os.PathLike[str]
MATCHES = ("other_vendor", "same_vendor", "same_device", "exact")  # worst first


class TuningWarning(UserWarning):
    """A winner is out of date, or there is no library to check it against."""


class Config(dict[str, Any]):
    """The value of each tuned parameter, as `Tuning.best` returns them.

    Attributes:
        match: Where the winner was measured: "exact" (this device and driver), "same_device", "same_vendor"
            or "other_vendor". It is "none" if no winner was used, and the values are then the default's.
        winner: The winner that was used, or None.
        skipped: Why each closer winner was passed over.
    """

    match: str = "none"
    winner: Winner | None = None
    skipped: tuple[str, ...] = ()

    def __missing__(self, name: str) -> Any:
        if self.winner or self:
            raise KeyError(f"The config has no {name!r}.{suggest(str(name), self)}")
        advice = f"No winner gives {name!r}. Tune, or pass default= to best()."
        raise KeyError(" ".join([advice, *self.skipped]))


class Tuning:
    """The winners that `vkiln tune` stored in one file.

    A file that does not exist has none. One that is damaged, newer or no tuning file raises TuningError when
    it is used, and is never overwritten.

    Args:
        path: The file. By default the user's own, which `VKILN_TUNING` can name.
    """

    def __init__(self, path: FilePath | None = None) -> None:
        self.path = paths.tuning() if path is None else Path(path)

    def __repr__(self) -> str:
        return f"Tuning({str(self.path)!r})"

    @property
    def winners(self) -> tuple[Winner, ...]:
        """Every winner, by problem and device. The file is parsed again only once it has changed."""
        try:
            status = self.path.stat()
            return _read_cached(self.path, status.st_ino, status.st_mtime_ns, status.st_size)
        except (FileNotFoundError, NotADirectoryError):
            return ()
        except OSError as error:
            raise TuningError(f"Cannot read {self.path}: {error.strerror}.") from None

    def best(
        self,
        dev: "Device",
        problem: str,
        library: Library | FilePath | None = None,
        *,
        default: Mapping[str, Any] | None = None,
        at_least: str = "other_vendor",
    ) -> Config:
        """Return the config of the closest winner that is up to date and that the device can run.

        Args:
            dev: The device that will run it.
            problem: The name of the case that was tuned.
            library: The shaders that will run. By default those that were tuned, if the file says where.
            default: The values to return if there is no such winner.
            at_least: The worst `Config.match` to accept.
        """
        from vkiln.runtime.tuning_device import identity, obstacle  # export must not load Vulkan

        least, here = MATCHES.index(one_of(at_least, MATCHES, "match")), identity(dev)
        found = [w for w in self.winners if w.problem == problem and _closeness(w.device, here) >= least]
        found.sort(key=lambda w: (_closeness(w.device, here), w.date), reverse=True)
        shaders = self._library_of(found) if library is None else _opened(library)
        config, skipped = Config(default or {}), []
        for winner in found:
            match = MATCHES[_closeness(winner.device, here)]
            if shaders is None:
                reason = f"{winner.label} cannot be checked against its shaders. Pass library= to best()."
                warnings.warn(f"{self.path}: {reason}", TuningWarning, stacklevel=2)
                if match != "exact":
                    skipped.append(reason)
                    continue
            elif change := out_of_date(winner, shaders):
                skipped.append(f"{winner.label} is out of date: {change}.")
                warnings.warn(f"{self.path}: {skipped[-1]} Tune it again.", TuningWarning, stacklevel=2)
                continue
            elif match != "exact" and (lack := obstacle(dev, winner, shaders)):
                skipped.append(f"{winner.label} cannot run here: {lack}")
                continue
            config.update(winner.config)
            config.match, config.winner = match, winner
            break
        config.skipped = tuple(skipped)
        return config

    def record(self, winner: Winner, library: Library | FilePath | None = None) -> None:
        """Store a winner in place of the one for its problem, device and driver.

        The file notes where its library is, so that `best` can find it. `library` names another place.
        """
        if library is not None:
            winner = self._with_library(winner, library.path if isinstance(library, Library) else library)
        elif Path(winner.library).is_absolute():
            winner = self._with_library(winner, winner.library)
        self._rewrite(lambda winners: [*(each for each in winners if each.key != winner.key), winner])

    def merge(self, *others: FilePath) -> None:
        """Add the winners of other files. Of two for one problem, device and driver, the newer stays."""
        added = []
        for other in map(existing, others):
            for winner in other.winners:
                # A file that was copied from another machine has left its library behind.
                is_there = winner.library and (other._folder / winner.library / INDEX_NAME).exists()
                added.append(
                    self._with_library(winner, other._folder / winner.library) if is_there else winner
                )
        self._rewrite(lambda winners: [*winners, *added])

    def prune(self, library: Library) -> None:
        """Remove the winners that are out of date. Those for other libraries' kernels stay."""
        self._rewrite(
            lambda winners: [w for w in winners if not (uses(w, library) and out_of_date(w, library))]
        )

    @property
    def _folder(self) -> Path:
        return self.path.resolve().parent

    def _with_library(self, winner: Winner, folder: FilePath) -> Winner:
        try:
            path = Path(os.path.relpath(Path(folder).resolve(), self._folder))
        except ValueError:  # it is on another drive
            path = Path(folder).resolve()
        return replace(winner, library=path.as_posix())

    def _library_of(self, winners: Iterable[Winner]) -> Library | None:
        """Open the first of their libraries that is on this machine."""
        for folder in dict.fromkeys(winner.library for winner in winners if winner.library):
            with suppress(LibraryError):
                return Library(self._folder / folder)
        return None

    def _rewrite(self, change: Callable[[tuple[Winner, ...]], Iterable[Winner]]) -> None:
        """Read, change and write under a lock, so that concurrent runs lose nothing. Readers need none."""
        from filelock import FileLock  # not in the base install

        path = self.path.resolve()  # a link stays a link
        _ = self.winners  # leave no lock beside a file that is not ours
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.vkiln.lock")):
            data = encode(change(_read(path) if path.exists() else ()))
            decode(data, path)  # never write what could not be read back
            write_if_changed(path, data)


def existing(path: FilePath | None) -> Tuning:
    """Open a file that was named as an input, where a misspelt name must not pass for an empty file."""
    if not (tuning := Tuning(path)).path.exists():
        raise TuningError(f"There is no tuning file {tuning.path}. `vkiln tune` writes one.")
    return tuning


def uses(winner: Winner, library: Library) -> bool:
    """Whether a winner runs any of a library's kernels."""
    return any(each.kernel in library for each in winner.dispatches)


def out_of_date(winner: Winner, library: Library) -> str | None:
    """Say how the library's shaders differ from those that a winner was measured with, if they do."""
    for each in winner.dispatches:
        try:
            shader = library.get(each.kernel, **each.variant)
        except VariantError:
            return f"{each.label} is not in the library"
        if shader.label != each.label:
            return f"{each.kernel} has other axes now"
        if shader.sha256 != each.sha256 or shader.entry not in (None, each.entry):
            return f"{each.label} has changed"
        if {str(key): value for key, value in shader.constants.items()} != each.manifest_constants:
            return f"the manifest's constants for {each.label} have changed"
    return None


def _opened(library: Library | FilePath) -> Library:
    return library if isinstance(library, Library) else Library(library)


def _closeness(tuned: TunedDevice, here: TunedDevice) -> int:
    """Return a position in MATCHES."""
    same_vendor = tuned.vendor_id == here.vendor_id
    return same_vendor + (same_vendor and tuned.device_id == here.device_id) + (tuned == here)


def _read(path: Path) -> tuple[Winner, ...]:
    with path.open("rb") as file:
        return decode(file.read(MAX_BYTES + 1), path)


@lru_cache(maxsize=8)
def _read_cached(path: Path, *_stamp: int) -> tuple[Winner, ...]:
    return _read(path)
