"""The source languages. Each module here is named after its `LANGUAGE`, and is found without being listed."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from vkiln.build_tools.languages.interface import Language
from vkiln.build_tools.recipe import TEMPLATE_SUFFIX
from vkiln.runtime.errors import ArgumentError


class _Languages(Mapping[str, Language]):
    """Imports each language on first use, as all together take longer than a build with nothing to do."""

    def __init__(self) -> None:
        self._names = [each.name for each in pkgutil.iter_modules(__path__) if each.name != "interface"]

    def __getitem__(self, name: str) -> Language:
        if name not in self._names:
            raise KeyError(name)
        language: Language = import_module(f"{__name__}.{name}").LANGUAGE
        return language

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@cache
def languages() -> Mapping[str, Language]:
    """Every language, by name."""
    return _Languages()


def language_of(source: Path) -> Language:
    for language in languages().values():
        if Path(source.name.lower().removesuffix(TEMPLATE_SUFFIX)).suffix in language.suffixes:
            return language
    endings = [f"{' or '.join(each.suffixes)} ({each.title})" for each in languages().values()]
    raise ArgumentError(f"{source.name} must end in {', or in '.join(endings)}. Or set `language`.")
