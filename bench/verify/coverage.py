"""Checks that a sweep ran every built variant."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vkiln.bench.verify.case_runner import Outcome
from vkiln.bench.verify.sweep import DESCRIPTORS, FAMILIES, Entry
from vkiln.kernels.launch import BY_WORDS, LibrarySource, open_library, storage_bindings
from vkiln.runtime import paths
from vkiln.runtime.library import Library, Shader

if TYPE_CHECKING:
    from vkiln.runtime.device import Device


Done = Sequence[tuple[Entry, Outcome]]


def variants(source: LibrarySource) -> list[Shader]:
    library = open_library(source)
    return [library.get(name, **variant) for name in library.kernels for variant in library.variants(name)]


def labels_run(done: Done) -> set[str]:
    return {label for _, outcome in done for label in outcome.shaders}


def touched(done: Done, library: Library | None) -> list[Shader]:
    """Every variant of each kernel that a family or a case file ran."""
    done = [(entry, outcome) for entry, outcome in done if not _borrows_kernels(entry.source)]
    sources = {
        library or e.case.library for e, _ in done if library or e.case.library or e.source in FAMILIES
    }
    built, ran = [shader for source in sources for shader in variants(source)], labels_run(done)
    kernels = {shader.name for shader in built if shader.label in ran}
    return [shader for shader in built if shader.name in kernels]


def _borrows_kernels(source: str) -> bool:
    """Whether other cases answer for the variants, as for descriptors and an operator with no shaders."""
    has_manifest = (paths.KERNEL_SOURCES / source / "kernel.toml").exists()
    return source == DESCRIPTORS or (source in FAMILIES and not has_manifest)


def unreached(built: Sequence[Shader], done: Done, dev: "Device") -> Iterator[tuple[Shader, Outcome]]:
    """Each variant that no case ran. It fails, unless the device cannot run it.

    A variant is left out if the case meant for it was skipped or failed, as that case reports the reason.
    """
    ran = labels_run(done)
    explained = [entry.axes.items() for entry, outcome in done if outcome.status != "passed"]
    by_words = [
        entry.case.axes.items()
        for entry, outcome in done
        if any(label.startswith(f"{entry.case.axes.get('kernel')}{BY_WORDS} ") for label in outcome.shaders)
    ]
    for shader in built:
        meant = {"kernel": shader.name, **shader.variant}.items()
        if shader.label in ran or any(meant <= axes for axes in explained):
            continue
        if missing := dev.missing(shader):
            yield shader, Outcome("skipped", f"The device lacks {', '.join(missing)}.")
        elif any(meant <= axes for axes in by_words):
            yield shader, Outcome("skipped", f"The device runs {shader.name}{BY_WORDS} in its place.")
        elif storage_bindings(shader) > dev.info.limits.max_per_stage_descriptor_storage_buffers:
            yield shader, Outcome("skipped", "It exceeds the device's maxPerStageDescriptorStorageBuffers.")
        else:
            yield shader, Outcome("failed", "This variant is built, but no case ran it.")
