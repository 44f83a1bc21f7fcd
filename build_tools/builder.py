"""A build: from kernels to a library, compiling only what neither the library nor the cache holds."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from vkiln.build_tools import checks, diagnostics, expansion, report
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages import languages
from vkiln.build_tools.languages.interface import REVISION
from vkiln.build_tools.manifest.kernel import Kernel
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.options import Options, matching
from vkiln.build_tools.recipe import Defines, Recipe, fingerprint
from vkiln.build_tools.report import Summary
from vkiln.build_tools.sources import THE_SOURCE, Inputs, Sources
from vkiln.build_tools.store import ownership, packs
from vkiln.build_tools.store.cache import Cache
from vkiln.build_tools.variant import Variant
from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Library
from vkiln.runtime.library_format import KernelRecord, LibraryError, listed


class Build:
    def __init__(self, places: Iterable[Path], output: Path, options: Options) -> None:
        self.output, self.options = output, options
        if files := [path for path in (output, *output.parents) if path.is_file()]:
            raise ArgumentError(f"A library is a folder, but {files[0]} is a file. Choose another output.")
        self._declared = declared = load_kernels(places, full=options.matrix == "full")
        selected = _select(declared, options)
        self.kernels = [replace(kernel, debug=options.debug, include=options.include) for kernel in selected]
        self._expansion = expansion.Expansion()
        # Building some kernels by name leaves the others as the library has them.
        self._kept = {k.name for k in declared} - {k.name for k in self.kernels} if options.kernels else set()

    def run(self) -> Summary:
        """Build, and print any compiler messages. The library is replaced only if every variant is good."""
        with closing(self._expansion):
            return self._run()

    def is_up_to_date(self) -> bool:
        return self._up_to_date() is not None

    def reads(self, kernel: Kernel, record: KernelRecord) -> Iterator[tuple[Sources, list[tuple[str, str]]]]:
        """The files that a kernel was built from, given a record of this very manifest."""
        return ((self._expansion.sources(kernel.files(paths)), inputs) for paths, inputs in record["reads"])

    def _run(self) -> Summary:
        if not self.options.shard and (library := self._up_to_date()):
            ownership.note_origins(self.output, library.kernels, self._declared)
            records = [library.index["kernels"][kernel.name] for kernel in self.kernels]
            return Summary(cached=sum(row is not None for record in records for row in record["modules"]))

        if not self.options.shard:
            self._kernels_to_keep()  # fail before compiling, if the library may not be replaced
        variants = {k.name: [self._expansion.variant(k, p) for p in k.included()] for k in self.kernels}
        shard, shards = self.options.shard or (1, 1)
        ours = [variant for group in variants.values() for variant in group][shard - 1 :: shards]
        cache = Cache(paths.compile_cache())
        missing = self._fill_from(cache, ours)
        compiled, failed = self._compile(missing, cache) if missing else (0, 0)
        if not failed and not self.options.shard:
            self._write({kernel.name: self._built(kernel, variants[kernel.name]) for kernel in self.kernels})
        return Summary(compiled, len(ours) - compiled - failed, failed)

    @cached_property
    def _compilers(self) -> dict[str, str]:
        names = {name for kernel in self.kernels for name in kernel.languages}
        return {name: languages()[name].identity() for name in sorted(names)}

    def _recipe_key(self, recipe: Recipe) -> str:
        return languages()[recipe.language].recipe_key(recipe, self._compilers[recipe.language])

    def _fingerprint(self, kernel: Kernel) -> str:
        return kernel.fingerprint([str(REVISION), *(self._compilers[name] for name in kernel.languages)])

    def _existing(self) -> Library | None:
        try:
            library = Library(self.output)
            library.verify()
        except LibraryError:
            return None
        return library

    def _up_to_date(self) -> Library | None:
        """The library, if it is undamaged and was made from exactly these inputs. No matrix is expanded."""
        try:
            library = Library(self.output)
        except LibraryError:
            return None
        if set(library.kernels) - self._kept != {kernel.name for kernel in self.kernels}:
            return None
        for kernel in self.kernels:
            record = library.index["kernels"][kernel.name]
            if record["recipe"] != self._fingerprint(kernel):
                return None
            if not all(sources.satisfy(inputs) for sources, inputs in self.reads(kernel, record)):
                return None
        is_clean = not packs.leftovers(self.output, library.index)
        return library if is_clean and packs.is_whole(self.output, library.index) else None

    def _fill_from(self, cache: Cache, variants: list[Variant]) -> list[Variant]:
        """Give each variant its key, and its module if the cache has it. Return those left without."""
        recipe_key = lru_cache(maxsize=None)(self._recipe_key)
        for variant in variants:
            (recipe, defines), sources = variant.request(), variant.sources
            variant.key = fingerprint(recipe_key(recipe), sources.state(THE_SOURCE), defines)
            variant.module, variant.inputs = cache.find(variant.key, sources) or (None, ())
        return [variant for variant in variants if not variant.module]

    def _compile(self, variants: list[Variant], cache: Cache) -> tuple[int, int]:
        """Compile into the variants and the cache. Return how many took a compile, and how many failed."""
        from vkiln.build_tools import service, sharing  # slow to import, for a build with nothing to do

        jobs, timeout = self.options.jobs, self.options.timeout
        errors, warnings = [], []
        shared_inputs: dict[Inputs, Inputs] = {}
        cache_error = None
        compiled, recipe_key = 0, lru_cache(maxsize=None)(self._recipe_key)
        with service.compilers(jobs, timeout) as workers, report.progress(len(variants)) as advance:
            outcomes = sharing.compile_distinct(variants, workers, cache, recipe_key, self._announce)
            for variant, outcome in outcomes:
                advance()
                if isinstance(outcome, CompileError):
                    errors.append((variant, str(outcome)))
                    continue
                compiled += not outcome.is_shared
                variant.module = outcome.module
                variant.inputs = shared_inputs.setdefault(outcome.inputs, outcome.inputs)
                warnings += [(variant, outcome.warnings)] if outcome.warnings else []
                try:
                    cache.store(variant.key, outcome.module, outcome.inputs)
                except OSError as error:
                    cache_error = f"Cannot write to the compile cache {cache.folder}: {error.strerror}."
                    if self.options.shard:
                        raise ArgumentError(f"{cache_error} A shard's only output is that cache.") from None
        for messages, verb in (warnings, "has warnings"), (errors, "failed"):
            for paragraph in diagnostics.describe(messages, verb, timeout):
                print(paragraph, file=sys.stderr)
        if cache_error:
            print(f"warning: {cache_error} Set VKILN_CACHE to move it.", file=sys.stderr)
        return compiled, len(errors)

    def _announce(self, variant: Variant) -> tuple[Recipe, Defines]:
        if self.options.verbose:
            print(report.command(variant.plan.recipe, variant.plan.defines, self.options.timeout))
        return variant.request()

    def _built(self, kernel: Kernel, variants: list[Variant]) -> packs.BuiltKernel:
        checks.check_constants(kernel, variants)
        for warning in checks.idle_axes(kernel, variants):
            print(warning, file=sys.stderr)
        compilers = {name: self._compilers[name] for name in kernel.languages}
        return expansion.built(kernel, variants, self._fingerprint(kernel), compilers)

    def _kernels_to_keep(self) -> dict[str, packs.BuiltKernel]:
        """What stays of the library in the output folder. Raise if a build would lose more than was asked."""
        foreign = [] if self.options.replace else ownership.foreign_kernels(self.output, self._declared)
        if foreign:
            raise ArgumentError(
                f"{self.output} holds a library of other kernels ({listed(foreign)}), which this build would "
                "destroy. Build into another folder, or replace it with --replace (in SCons, replace=1)."
            )
        if not self._kept or not packs.holds_library(self.output):
            return {}
        if old := self._existing():
            return {name: packs.BuiltKernel.from_library(old, name) for name in self._kept if name in old}
        raise ArgumentError(
            f"The library in {self.output} is damaged, so building only some kernels would lose the others. "
            "Build them all to repair it."
        )

    def _write(self, built: dict[str, packs.BuiltKernel]) -> None:
        try:
            with packs.locked(self.output):
                built = self._kernels_to_keep() | built
                packs.write_library(self.output, built)
                ownership.note_origins(self.output, list(built), self._declared)
        except OSError as error:
            raise ArgumentError(f"Cannot write the library to {self.output}: {error.strerror}.") from None


def _select(kernels: list[Kernel], options: Options) -> list[Kernel]:
    names = set(matching([kernel.name for kernel in kernels], options.kernels))
    selected = [k for k in kernels if k.name in names and set(k.languages) <= set(options.languages)]
    if not selected:
        raise ArgumentError(f"None of the kernels is written in {' or '.join(options.languages)}.")
    return selected
