"""The cache's second level: variants with the same preprocessed text share one compile, in any build.

Preprocessing comes first for all of them, so what is compiled does not depend on which worker is quicker.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages import languages
from vkiln.build_tools.recipe import Recipe, fingerprint
from vkiln.build_tools.service import Compilers, Request, Success
from vkiln.build_tools.sources import Inputs
from vkiln.build_tools.store.cache import Cache
from vkiln.build_tools.variant import Variant


def compile_distinct(
    variants: list[Variant],
    compilers: Compilers,
    cache: Cache,
    recipe_key: Callable[[Recipe], str],
    announce: Callable[[Variant], Request],
) -> Iterator[tuple[Variant, Success | CompileError]]:
    """Yield each variant with its outcome. `announce` is called for those that are really compiled."""
    recipes = {id(variant): variant.request()[0] for variant in variants}
    texts: dict[int, tuple[str, Inputs]] = {}
    asked = [variant for variant in variants if languages()[recipes[id(variant)].language].preprocesses]
    for variant, text in compilers.preprocess(asked, Variant.request):
        if text:
            texts[id(variant)] = fingerprint(recipe_key(recipes[id(variant)]), text.sha256), text.inputs

    alike: dict[str, list[Variant]] = defaultdict(list)
    first = [variant for variant in variants if id(variant) not in texts]
    for variant in variants:
        if id(variant) in texts:
            alike[texts[id(variant)][0]].append(variant)
    for key, group in alike.items():
        if module := cache.find_text(key):
            yield from ((each, Success(module, texts[id(each)][1], "", is_shared=True)) for each in group)
        else:
            first.append(group[0])

    first.sort(key=lambda variant: not languages()[recipes[id(variant)].language].is_slow)
    alone: list[Variant] = []
    for variant, outcome in compilers.compile(first, announce):
        yield variant, outcome
        key, inputs = texts.get(id(variant), ("", ()))
        others = alike[key][1:]
        # Messages name files and lines, which the text lacks. Other inputs mean that a file was just saved.
        if isinstance(outcome, CompileError) or outcome.warnings or outcome.inputs != inputs:
            alone += others
            continue
        with suppress(OSError):  # the build says so when it cannot store the variant itself
            cache.store_text(key, outcome.module)
        yield from ((each, replace(outcome, inputs=texts[id(each)][1], is_shared=True)) for each in others)
    yield from compilers.compile(alone, announce)
