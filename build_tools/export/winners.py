"""Chooses the winners that an export holds, and the variants that it must keep for them."""

import sys
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from math import prod
from pathlib import Path

from vkiln.build_tools.export.pipeline import describe
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Library, Shader, Variant
from vkiln.runtime.library_format import label, listed, spell
from vkiln.runtime.tuning import existing, out_of_date, uses
from vkiln.runtime.tuning_format import TuningError, Winner, merged

# What Vulkan promises of every device.
_LEAST_INVOCATIONS, _LEAST_SHARED_BYTES = 128, 16384


def to_ship(
    files: Iterable[Path], library: Library, kernels: Collection[str], *, skip_outdated: bool = False
) -> list[Winner]:
    """Return the files' winners for these kernels, by problem and newest first. Report the others."""
    shipped, outdated, foreign = [], [], []
    for winner in merged(winner for file in files for winner in existing(file).winners):
        names = {dispatch.kernel for dispatch in winner.dispatches}
        if not uses(winner, library) or any(name in library and name not in kernels for name in names):
            foreign.append(winner.problem)
        elif change := out_of_date(winner, library):
            outdated.append(f"{winner.label} is out of date: {change}.")
        else:
            shipped.append(winner)
    if outdated and not skip_outdated:
        advice = "Tune again, or leave such winners out with --skip-outdated (SKIP_OUTDATED in CMake)."
        raise TuningError("\n".join([*outdated, advice]))
    for line in outdated:
        print(f"Left out: {line}", file=sys.stderr)
    if foreign:
        problems = listed([*dict.fromkeys(foreign)])
        print(f"Left out, as their kernels are not exported: the winners for {problems}.", file=sys.stderr)
    shipped.sort(key=lambda winner: winner.date, reverse=True)
    return sorted(shipped, key=lambda winner: winner.problem.encode())  # as strcmp orders them


def losers(library: Library, kernels: list[str], winners: Sequence[Winner], keep: Iterable[str]) -> set[str]:
    """Return the labels of the tuned kernels' variants that are no winner or fallback, and report them."""
    dispatches = [dispatch for winner in winners for dispatch in winner.dispatches]
    wanted, tuned = {each.label for each in dispatches}, {each.kernel for each in dispatches}
    built = {name: {label(name, variant): variant for variant in library.variants(name)} for name in kernels}
    for pattern in keep:
        if not (matches := [each for name in kernels for each in built[name] if fnmatchcase(each, pattern)]):
            raise ArgumentError(f"No variant matches {pattern!r}. `vkiln list --variants` has their names.")
        wanted.update(matches)
    left_out: set[str] = set()
    for name, variants in built.items():
        if name not in tuned:
            print(f"{name}: kept all {len(variants)} variants, as it has no winner")
            continue
        wanted |= {next(iter(variants)), min(library.shaders(name), key=_demands).label}
        left_out |= variants.keys() - wanted
        kept = [variant for each, variant in variants.items() if each in wanted]
        remaining = _axis_values(kept)
        gone = listed([pair for pair in _axis_values(variants.values()) if pair not in remaining])
        print(f"{name}: kept {len(kept)} of {len(variants)} variants{gone and f'; none has {gone}'}")
    return left_out


def _demands(shader: Shader) -> tuple[int, ...]:
    """Sorts first the variant that an unknown device is likeliest to run."""
    pipeline = describe(shader, shader.spirv)
    invocations, shared_bytes = prod(pipeline.workgroup_size), pipeline.shared_memory_size
    return (
        len(pipeline.features),
        max(invocations, _LEAST_INVOCATIONS),
        max(shared_bytes, _LEAST_SHARED_BYTES),
    )


def _axis_values(variants: Iterable[Variant]) -> dict[str, None]:
    return dict.fromkeys(f"{axis}={spell(value)}" for variant in variants for axis, value in variant.items())
