"""A kernel as its manifest describes it, and the matrix of its variants."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.manifest import settings
from vkiln.build_tools.manifest.fields import Field
from vkiln.build_tools.manifest.matrix import Axis, Exclusion
from vkiln.build_tools.manifest.settings import PATH_KEYS, RECIPE_KEYS, SUBGROUP_KEYS, Settings
from vkiln.build_tools.recipe import Defines, Recipe, fingerprint
from vkiln.runtime.library_format import AxisValue, Constants, Launch, Paths, label

Point = tuple[int, ...]  # the position of a value on each axis


class Rule(NamedTuple):
    condition: Field
    settings: Settings


class Plan(NamedTuple):
    """All that a manifest says about one variant."""

    recipe: Recipe
    defines: Defines  # sorted, so that reordering a manifest compiles nothing
    constants: Constants
    paths: Paths
    subgroup_size: int | None
    full_subgroups: bool

    @property
    def launch(self) -> Launch:
        constants = list(self.constants.items())
        return Launch(self.recipe.entry, constants, self.subgroup_size, self.full_subgroups)


@dataclass(frozen=True)
class Kernel:
    name: str
    manifest: Path
    settings: Settings
    rules: list[Rule]
    axes: list[Axis]
    exclusions: list[Exclusion]
    where: Field | None
    languages: tuple[str, ...]  # all that its variants may be written in
    # From the build's options.
    debug: bool = False
    include: tuple[Path, ...] = ()
    # An expression is evaluated once for each combination of the axes that it names.
    _results: dict[tuple[str, bool], tuple[list[int], dict[Point, Any]]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    _recipes: dict[str, tuple[Recipe, Paths]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def points(self) -> Iterator[Point]:
        """Every point of the matrix, excluded or not, last axis fastest."""
        return product(*(range(len(axis.values)) for axis in self.axes))

    def not_excluded(self) -> Iterator[Point]:
        # Rules over the same axes share one set, so a long list of them costs no more than a short one.
        matches: dict[tuple[int, ...], set[Point]] = defaultdict(set)
        for rule in self.exclusions:
            matches[tuple(rule)].update(product(*rule.values()))
        return (
            point
            for point in self.points()
            if not any(tuple(point[axis] for axis in axes) in match for axes, match in matches.items())
        )

    def included(self) -> list[Point]:
        """The points that no exclusion matches, and for which `where` holds."""
        points = [point for point in self.not_excluded() if not self.where or self._holds(self.where, point)]
        if self.where and not points:
            raise self.where.error(f"it holds for no variant of {self.name}.")
        return points

    def values(self, point: Point) -> dict[str, AxisValue]:
        return {axis.name: axis.values[i] for axis, i in zip(self.axes, point, strict=True)}

    def label(self, point: Point) -> str:
        return label(self.name, self.values(point))

    def plan(self, point: Point) -> Plan:
        try:
            return self._plan(point)
        except ManifestError as error:
            raise self._in_variant(error, point) from None

    @cached_property
    def recipe(self) -> Recipe:
        """The first variant's."""
        return self.plan(self.included()[0]).recipe

    def files(self, paths: Paths) -> Recipe:
        """Where a variant's files are, given its plan's `paths`. No expression is evaluated."""
        given = {key: Field(self.manifest, f"{self.name}.{key}", value) for key, value in paths.items()}
        return self._with_options(settings.parse_paths({**self.settings, **given}))

    def possible_files(self) -> tuple[list[Recipe], set[str]]:
        """Where the variants' files may be, and the defines and flags, which may name a header.

        The matrix is expanded only if an expression decides such a name.
        """
        paths = [each[key] for each in self._layers for key in PATH_KEYS if key in each]
        tables = [each[key] for each in self._layers for key in ("defines", "flags") if key in each]
        tables += [table for axis in self.axes for table in axis.defines]
        words = {text for table in tables for text in settings.texts(table)}
        headers = [text for text in words if re.search('["<]', re.sub(r"\$\{.*?\}", "", text))]
        if any(map(paths[0].computes, [*headers, *(t for path in paths for t in settings.texts(path))])):
            plans = [self.plan(point) for point in self.included()]
            words = {word for plan in plans for word in [*plan.defines.values(), *plan.recipe.flags]}
            return [self.files(each) for each in {repr(p.paths): p.paths for p in plans}.values()], words
        folders = [folder for each in self._layers if "include" in each for folder in each["include"].value]
        sources = [each["source"].value for each in self._layers if "source" in each]
        return [self.files({"source": s, "include": folders}) for s in sources], words

    def fingerprint(self, compilers: list[str]) -> str:
        """Hash all that the manifest says about this kernel, without expanding the matrix.

        Paths that all variants share are left out, so that a library does not depend on where it is built.
        """
        layers = [{key: each[key].value for key in sorted(each)} for each in self._layers]
        if "source" not in self._varying_paths:
            layers[0]["source"] = Path(layers[0]["source"]).name
        if "include" not in self._varying_paths:
            layers[0]["include"] = len(layers[0].get("include", []))
        axes = [(axis.name, axis.values, [table.value for table in axis.defines]) for axis in self.axes]
        exclusions = [
            sorted((axis, sorted(match)) for axis, match in rule.items()) for rule in self.exclusions
        ]
        conditions = [self.where and self.where.value, *(rule.condition.value for rule in self.rules)]
        versions = {each.version for layer in self._layers for each in layer.values()}
        options = self.debug, len(self.include), sorted(versions)
        return fingerprint(compilers, layers, axes, exclusions, conditions, options)

    @property
    def _layers(self) -> list[Settings]:
        return [self.settings, *(rule.settings for rule in self.rules)]

    @cached_property
    def _varying_paths(self) -> list[str]:
        def varies(key: str) -> bool:
            own = self.settings.get(key)
            is_computed = own is not None and any(map(own.computes, settings.texts(own)))
            return is_computed or any(key in rule.settings for rule in self.rules)

        return list(filter(varies, PATH_KEYS))

    def _plan(self, point: Point) -> Plan:
        matched = [rule.settings for rule in self.rules if self._holds(rule.condition, point)]
        of_axes = [{"defines": axis.defines[i]} for axis, i in zip(self.axes, point, strict=True)]
        layers = [self.settings, *of_axes, *matched]
        defines = {
            settings.macro_name(value, name): settings.macro_text(settings.scalar(value))
            for name, value in self._entries(layers, "defines", point)
        }
        constants = {
            settings.constant_name(value, name): settings.constant_value(value)
            for name, value in self._entries(layers, "constants", point)
        }
        chosen = {key: layer[key] for layer in layers for key in layer if key in RECIPE_KEYS}
        recipe, paths = self._recipe({key: self._computed(each, point) for key, each in chosen.items()})
        if recipe.is_template:
            recipe = replace(recipe, values=tuple(self.values(point).items()))
        last = {key: layer[key] for layer in layers for key in SUBGROUP_KEYS if key in layer}
        size, full = map(last.get, SUBGROUP_KEYS)
        subgroup_size = settings.subgroup_size(self._computed(size, point)) if size else None
        return Plan(
            recipe, dict(sorted(defines.items())), constants, paths, subgroup_size, bool(full and full.value)
        )

    def _recipe(self, chosen: Settings) -> tuple[Recipe, Paths]:
        key = repr([(name, each.value) for name, each in chosen.items()])
        if key not in self._recipes:
            if "source" not in chosen:
                raise ManifestError(f"{self.manifest}: {self.name}: no `when` rule gives it a source.")
            paths = {name: chosen[name].value for name in self._varying_paths if name in chosen}
            self._recipes[key] = self._with_options(settings.parse_recipe(chosen)), paths
        return self._recipes[key]

    def _with_options(self, recipe: Recipe) -> Recipe:
        return replace(recipe, debug=self.debug, include=recipe.include + self.include)

    def _entries(self, layers: list[Settings], key: str, point: Point) -> Iterator[tuple[str, Field]]:
        """The names and values of one table of each layer. A value that is overridden is not evaluated."""
        entries = {
            self._evaluate(value, name, point) if value.computes(name) else name: value
            for layer in layers
            if key in layer
            for name, value in layer[key].items()
        }
        return ((name, self._computed(value, point)) for name, value in entries.items() if name)

    def _computed(self, given: Field, point: Point) -> Field:
        """A setting with its expressions replaced by their values. A list loses those that are empty."""
        if isinstance(given.value, list) and any(map(given.computes, given.value)):
            items = [self._computed(item, point).value for item in given.elements()]
            return Field(given.file, given.key, [item for item in items if item])
        if given.computes(given.value):
            return Field(given.file, given.key, self._evaluate(given, given.value, point))
        return given

    def _holds(self, condition: Field, point: Point) -> bool:
        try:
            return bool(self._evaluate(condition, condition.value, point, is_condition=True))
        except ManifestError as error:
            raise (self._in_variant(error, point) if condition is self.where else error) from None

    def _evaluate(self, given: Field, text: str, point: Point, *, is_condition: bool = False) -> Any:
        if (text, is_condition) not in self._results:
            words = set(re.findall(r"\w+", text))
            self._results[text, is_condition] = [i for i, a in enumerate(self.axes) if a.name in words], {}
        named, results = self._results[text, is_condition]
        if (key := tuple(point[i] for i in named)) not in results:
            from vkiln.build_tools.manifest import sandbox

            evaluate = sandbox.holds if is_condition else sandbox.substitute
            results[key] = given.check(lambda text: evaluate(text, self.values(point)), text)
        return results[key]

    def _in_variant(self, error: ManifestError, point: Point) -> ManifestError:
        return ManifestError(f"{error}\n  in the variant {self.label(point)}")
