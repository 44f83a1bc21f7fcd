"""Mistakes in a manifest that show only once a kernel's variants are compiled."""

import zlib
from collections import defaultdict
from collections.abc import Iterator

from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.manifest.kernel import Kernel, Point
from vkiln.build_tools.variant import Variant
from vkiln.runtime.errors import ArgumentError


def check_constants(kernel: Kernel, variants: list[Variant]) -> None:
    """Refuse now the constants that `dev.kernel` would refuse by their names or types."""
    given = [(variant, variant.module) for variant in variants if variant.module and variant.plan.constants]
    if not given:
        return
    from vkiln.runtime.constant_values import pack_constants  # it imports NumPy
    from vkiln.runtime.reflection import reflect

    entries = {}
    for variant, module in given:
        if (key := (module.sha256, variant.plan.recipe.entry)) not in entries:
            entries[key] = reflect(zlib.decompress(module.compressed)).entry(variant.plan.recipe.entry)
        try:
            pack_constants(variant.label, entries[key], variant.plan.constants)
        except ArgumentError as error:
            raise ManifestError(f"{kernel.manifest}: {kernel.name}.constants: {error}") from None


def idle_axes(kernel: Kernel, variants: list[Variant]) -> Iterator[str]:
    """Yield a warning for each axis that changes nothing, which a misspelt macro often causes."""
    results = [(v.module and v.module.sha256, repr(v.plan.launch)) for v in variants]
    for i, axis in enumerate(kernel.axes):
        lines: dict[Point, set[object]] = defaultdict(set)  # variants that differ in this axis alone
        for variant, result in zip(variants, results, strict=True):
            lines[variant.point[:i] + variant.point[i + 1 :]].add(result)
        if len(lines) < len(variants) and all(len(line) == 1 for line in lines.values()):
            yield (
                f"warning: {kernel.manifest}: {kernel.name}.axes.{axis.name}: this axis changes no module. "
                "Check that the source uses it, or remove it."
            )
