"""How an operator uses the winners that `vkiln tune` stored. It never measures anything itself."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vkiln.runtime import paths
from vkiln.runtime.library import Library
from vkiln.runtime.work import Work

if TYPE_CHECKING:
    from vkiln.runtime.device import Device
    from vkiln.runtime.tuning import Tuning

TuningSource = bool | str | os.PathLike[str]  # True is the user's own file


class Choice(NamedTuple):
    """How an operator runs one call. `winner` names the stored problem, or is None if no winner was used."""

    impl: str
    tile: str | None = None
    winner: str | None = None

    def recorded_on(self, work: Work) -> Work:
        if self.winner:
            work.tuned = {self.winner: f"{self.impl} {self.tile}"}
        return work


def restricted(problem: str, impl: str | None) -> str:
    """The problem's name where only `impl` was searched. That winner must not pass for the best of all."""
    return f"{problem} impl={impl}" if impl else problem


class Winners:
    """The winners for one operator, whose problems' names all start with `prefix`. It is false without any.

    `impl` is the one that the caller asked for, if any.
    """

    def __init__(
        self, source: TuningSource, dev: "Device", library: Library, prefix: str, impl: str | None
    ) -> None:
        self._device, self._library, self._impl = dev, library, impl
        self._tuning = _opened(source)
        stored = self._tuning.winners if self._tuning else ()
        self._problems = {each.problem for each in stored if each.problem.startswith(prefix)}
        self._choices: dict[str, Choice | None] = {}

    def __bool__(self) -> bool:
        return bool(self._problems)

    def choice(self, problem: str, is_usable: Callable[[str, str], bool]) -> Choice | None:
        """The winner, if it is up to date and `is_usable(impl, tile)`."""
        if problem not in self._choices:
            names = dict.fromkeys([restricted(problem, self._impl), problem])
            found = (self._look_up(name, is_usable) for name in names if name in self._problems)
            self._choices[problem] = next(filter(None, found), None)
        return self._choices[problem]

    def _look_up(self, name: str, is_usable: Callable[[str, str], bool]) -> Choice | None:
        from vkiln.runtime.tuning_format import TuningError

        assert self._tuning
        try:
            # The rule is a better guess than another device's winner.
            config = self._tuning.best(self._device, name, self._library, at_least="same_device")
        except TuningError as error:
            _warn(str(error))
            return None
        impl, tile = str(config.get("impl")), str(config.get("tile"))
        if not config.winner or self._impl not in (None, impl):
            return None
        if not is_usable(impl, tile):
            _warn(
                f"{self._tuning.path}: {config.winner.label} has impl={impl} tile={tile}, which cannot run."
            )
            return None
        return Choice(impl, tile, name)


def _opened(source: TuningSource) -> "Tuning | None":
    """A file that the caller names must open. The user's own never stops a program."""
    if source is False or os.environ.get("VKILN_TUNING", "").lower() == "off":
        return None
    if source is True and not os.path.exists(paths.tuning()):  # noqa: PTH110  (it never raises)
        return None
    from vkiln.runtime.tuning import Tuning, existing  # only now, to keep start-up short
    from vkiln.runtime.tuning_format import TuningError

    if source is not True:
        return existing(Path(source))
    try:
        return tuning if (tuning := Tuning()).winners else None
    except TuningError as error:
        _warn(str(error))
        return None


def _warn(cause: str) -> None:
    from vkiln.runtime.tuning import TuningWarning

    warnings.warn(f"{cause} The untuned choice is used.", TuningWarning, stacklevel=2)
