"""Mistakes in a manifest that show only once a kernel's variants are compiled."""

from collections import defaultdict
from collections.abc import Iterator

from vkiln.build_tools.manifest.kernel import Kernel, Point
from vkiln.build_tools.variant import Variant


def idle_axes(kernel: Kernel, variants: list[Variant]) -> Iterator[str]:
    """Yield a warning for each axis that changes nothing, which a misspelt macro often causes."""
    results = [(v.module and v.module.sha256, v.plan.recipe.entry, repr(v.plan.constants)) for v in variants]
    for i, axis in enumerate(kernel.axes):
        lines: dict[Point, set[object]] = defaultdict(set)  # variants that differ in this axis alone
        for variant, result in zip(variants, results, strict=True):
            lines[variant.point[:i] + variant.point[i + 1 :]].add(result)
        if len(lines) < len(variants) and all(len(line) == 1 for line in lines.values()):
            yield (
                f"warning: {kernel.manifest}: {kernel.name}.axes.{axis.name}: this axis changes no module. "
                "Check that the source uses it, or remove it."
            )
