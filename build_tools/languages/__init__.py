"""The source languages. Each module here defines `LANGUAGE`, and is found without being listed."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from vkiln.build_tools.languages.interface import Language
from vkiln.build_tools.recipe import TEMPLATE_SUFFIX
from vkiln.runtime.errors import ArgumentError


@cache
def languages() -> dict[str, Language]:
    """Every language, by name."""
    modules = [each.name for each in pkgutil.iter_modules(__path__) if each.name != "interface"]
    found = [import_module(f"{__name__}.{module}").LANGUAGE for module in modules]
    return {language.name: language for language in found}


def language_of(source: Path) -> Language:
    for language in languages().values():
        if Path(source.name.lower().removesuffix(TEMPLATE_SUFFIX)).suffix in language.suffixes:
            return language
    endings = [f"{' or '.join(each.suffixes)} ({each.title})" for each in languages().values()]
    raise ArgumentError(f"{source.name} must end in {', or in '.join(endings)}. Or set `language`.")
