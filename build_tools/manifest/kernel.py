"""A kernel as its manifest describes it, and the matrix of its variants."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from vkiln.build_tools.recipe import Defines, Recipe, fingerprint
from vkiln.runtime.library_format import AxisValue, label

Point = tuple[int, ...]  # the position of a value on each axis
Exclusion = dict[int, set[int]]  # for some of the axes, the positions that match


@dataclass(frozen=True)
class Axis:
    name: str
    values: list[AxisValue]
    defines: list[Defines]  # what each value defines


@dataclass(frozen=True)
class Kernel:
    name: str
    manifest: Path
    recipe: Recipe
    defines: Defines
    axes: list[Axis]
    exclusions: list[Exclusion]

    def points(self) -> Iterator[Point]:
        """Every point of the matrix, excluded or not, last axis fastest."""
        return product(*(range(len(axis.values)) for axis in self.axes))

    def included(self) -> Iterator[Point]:
        """The points that no exclusion matches."""
        # Rules over the same axes share one set, so a long list of them costs no more than a short one.
        matches: dict[tuple[int, ...], set[Point]] = defaultdict(set)
        for rule in self.exclusions:
            matches[tuple(rule)].update(product(*rule.values()))
        return (
            point
            for point in self.points()
            if not any(tuple(point[axis] for axis in axes) in match for axes, match in matches.items())
        )

    def defines_at(self, point: Point) -> Defines:
        """A variant's defines, sorted, so that reordering a manifest compiles nothing."""
        defines = dict(self.defines)
        for axis, position in zip(self.axes, point, strict=True):
            defines.update(axis.defines[position])
        return dict(sorted(defines.items()))

    def label(self, point: Point) -> str:
        return label(self.name, {axis.name: axis.values[i] for axis, i in zip(self.axes, point, strict=True)})

    def fingerprint(self, recipe_key: str) -> str:
        """Hash all that the manifest says about this kernel, without expanding the matrix."""
        axes = [(axis.name, axis.values, axis.defines) for axis in self.axes]
        exclusions = [
            sorted((axis, sorted(match)) for axis, match in rule.items()) for rule in self.exclusions
        ]
        return fingerprint(recipe_key, sorted(self.defines.items()), axes, exclusions)
