"""The proof that a sweep ran every built variant."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vkiln.bench.case import Case
from vkiln.bench.verify.trial import Outcome
from vkiln.runtime.library import Library, Shader

if TYPE_CHECKING:
    from vkiln.runtime.device import Device


def variants(library: Library) -> list[Shader]:
    return [library.get(name, **variant) for name in library.kernels for variant in library.variants(name)]


def unreached(
    built: Sequence[Shader], done: Sequence[tuple[Case, Outcome]], dev: "Device"
) -> Iterator[tuple[Shader, Outcome]]:
    """Each variant that no case ran. It fails, unless the device cannot run it.

    One that a case names in its axes is left out if that case was skipped or failed, as it has said why.
    """
    ran = {label for _, outcome in done for label in outcome.shaders}
    explained = [case.axes.items() for case, outcome in done if outcome.status != "passed"]
    for shader in built:
        meant = {"kernel": shader.name, **shader.variant}.items()
        if shader.label in ran or any(meant <= axes for axes in explained):
            continue
        if missing := dev.missing(shader):
            yield shader, Outcome("skipped", f"The device lacks {', '.join(missing)}.")
        else:
            yield shader, Outcome("failed", "This variant is built, but no case ran it.")
