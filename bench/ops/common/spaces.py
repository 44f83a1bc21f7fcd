"""The space that `vkiln tune` searches for a built-in operator."""

from collections.abc import Sequence
from dataclasses import replace

from vkiln.bench.core.case import Case


def with_space(case: Case, ways: Sequence[tuple[str, str | None]]) -> Case:
    """`ways` are the pairs of impl and tile, the untuned choice first. `case.bind` must take a config."""
    impls, tiles = (list(dict.fromkeys(column)) for column in zip(*ways, strict=True))
    allowed = set(ways)
    return replace(
        case,
        space={"impl": impls, "tile": tiles},
        allowed=lambda config: (config["impl"], config["tile"]) in allowed,
        default={"impl": impls[0], "tile": tiles[0]},
    )
