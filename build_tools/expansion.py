"""From a kernel to its variants, and from those, once compiled, to its record in a library."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.manifest.kernel import Kernel, Point
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Inputs, Sources
from vkiln.build_tools.store.packs import BuiltKernel
from vkiln.build_tools.variant import Variant
from vkiln.runtime.errors import suggest
from vkiln.runtime.library_format import KernelRecord, Launch, Paths

if TYPE_CHECKING:
    from vkiln.build_tools.template import Templates


class Expansion:
    """The files that one build reads, and those that it renders. Close it to remove the latter."""

    def __init__(self) -> None:
        self._sources: dict[tuple[Path, tuple[Path, ...]], Sources] = {}
        self._files: dict[Path, bytes | None] = {}
        self._templates: dict[Sources, Templates] = {}

    def close(self) -> None:
        if self._templates:
            self._scratch.cleanup()

    def sources(self, recipe: Recipe) -> Sources:
        """Variants with one source and one search path share what is read."""
        if (key := (recipe.source, recipe.include)) not in self._sources:
            self._sources[key] = Sources(recipe, self._files)
        return self._sources[key]

    def variant(self, kernel: Kernel, point: Point) -> Variant:
        plan = kernel.plan(point)
        variant, source = Variant(kernel, point, plan, self.sources(plan.recipe)), plan.recipe.source
        if variant.sources.read(variant.sources.main) is None:
            hint = suggest(source.name, (path.name for path in source.parent.glob(f"*{source.suffix}")))
            hint += f"\n  in the variant {variant.label}" if plan.paths else ""
            raise ManifestError(f"{kernel.manifest}: {kernel.name}.source: cannot read {source}.{hint}")
        if plan.recipe.is_template:
            self._render(variant)
        return variant

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="vkiln-", ignore_cleanup_errors=True)

    def _render(self, variant: Variant) -> None:
        from vkiln.build_tools.template import Rendered, Templates

        if variant.sources not in self._templates:
            self._templates[variant.sources] = Templates(variant.sources)
        templates = self._templates[variant.sources]
        try:
            variant.rendered = Rendered.of(variant.plan.recipe, templates, Path(self._scratch.name))
        except ManifestError as error:
            raise ManifestError(f"{error}\n  in the variant {variant.label}") from None
        variant.sources = self.sources(variant.rendered.recipe)


def built(kernel: Kernel, variants: list[Variant], recipe: str, compilers: dict[str, str]) -> BuiltKernel:
    first = variants[0].plan.recipe
    record = KernelRecord(
        language=first.language,
        entry=first.entry,
        axes={axis.name: axis.values for axis in kernel.axes},
        modules=[],
        recipe=recipe,
        reads=list(_reads(variants)),
    )
    by_point = {variant.point: variant for variant in variants}
    matrix = [by_point.get(point) for point in kernel.points()]
    launches = {variant.point: variant.plan.launch for variant in variants}
    if any(launch != Launch(first.entry, []) for launch in launches.values()):
        distinct = {repr(launch): launch for launch in launches.values()}
        rows = {text: row for row, text in enumerate(distinct)}
        record["launches"] = [launch.stored() for launch in distinct.values()]
        record["launch_rows"] = [rows[repr(launches[v.point])] if v else None for v in matrix]
    if len(kernel.languages) > 1:
        record["languages"] = list(kernel.languages)
    return BuiltKernel(record, [variant.module if variant else None for variant in matrix], compilers)


def _reads(variants: list[Variant]) -> Iterator[tuple[Paths, list[tuple[str, str]]]]:
    groups: dict[str, list[Variant]] = defaultdict(list)
    for variant in variants:
        groups[repr(variant.plan.paths)].append(variant)
    for group in groups.values():
        lists: set[Inputs] = {v.rendered.inputs(v.inputs) if v.rendered else v.inputs for v in group}
        yield group[0].plan.paths, sorted(set().union(*lists))
