"""A `.j2` source, rendered to a temporary file that the cache and every language take as an ordinary one."""

import hashlib
import re
import traceback
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jinja2 import BaseLoader, Environment, Template, TemplateNotFound, nodes

from vkiln.build_tools.errors import CompileError, ManifestError
from vkiln.build_tools.manifest import sandbox
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import THE_SOURCE, UNKNOWN, Inputs, Sources
from vkiln.runtime.errors import ArgumentError

MARK = re.compile("\0([0-9]+:[0-9]+)\0")  # the number of a template, and a line in it


class Templates(BaseLoader):
    """One source and the templates that it includes or imports, each compiled once."""

    def __init__(self, sources: Sources, *, marked: bool = False) -> None:
        self.sources, self._marked = sources, marked
        self.looked_at: set[str] = set()
        self._loaded: list[str] = []
        self._environment = sandbox.Sandbox(loader=self)

    def render(self, recipe: Recipe) -> str:
        values = dict(recipe.values)
        try:
            return sandbox.run(lambda: self._environment.get_template(THE_SOURCE).render(values), values)
        except ArgumentError as error:
            # Jinja rewrites a traceback so that it names the templates' lines.
            frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
            places = [f"{f.filename}:{f.lineno}" for f in frames if f.filename in self._loaded]
            raise ManifestError(f"{places[-1] if places else recipe.source}: error: {error}") from None

    def places(self, recipe: Recipe) -> list[str]:
        """The template's `file:line` for each line of its output, found by rendering it with marks."""
        places, place = [], f"{recipe.source}:1"
        for line in self._with_marks.render(recipe).split("\n"):
            if mark := MARK.search(line):
                file, number = mark[1].split(":")
                place = f"{self._with_marks._loaded[int(file)]}:{number}"
            places.append(place)
        return places

    def load(
        self, environment: Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> Template:
        path, text = self._find(name)
        self._loaded.append(path)
        tree = self._environment.limit(environment.parse(text, name, path))
        if self._marked:
            _mark(tree, len(self._loaded) - 1)
        code = environment.compile(tree.set_environment(environment), name, path)  # type: ignore[call-overload]
        return Template.from_code(environment, code, globals or {})

    @cached_property
    def _with_marks(self) -> "Templates":
        return Templates(self.sources, marked=True)

    def _find(self, name: str) -> tuple[str, str]:
        for candidate in self.sources.candidates(name, None) if name else [self.sources.main]:
            self.looked_at.add(candidate)
            if (data := self.sources.read(candidate)) is not None:
                return str(self.sources.locate(candidate)), data.decode(errors="surrogateescape")
        raise TemplateNotFound(name, f"cannot find {name or self.sources.locate(self.sources.main)}")


@dataclass(frozen=True)
class Rendered:
    template: Recipe
    templates: Templates
    recipe: Recipe  # compiles the output, with the template's folder next on the search path

    @classmethod
    def of(cls, recipe: Recipe, templates: Templates, scratch: Path) -> "Rendered":
        text = templates.render(recipe).encode(errors="surrogateescape")
        # The output lies as deep as the template, so that an #include of "../x.h" stays inside `scratch`.
        folder = scratch.joinpath(*"_" * len(recipe.source.parents), hashlib.sha256(text).hexdigest()[:32])
        if not (path := folder / recipe.source.stem).exists():
            folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
        include = (recipe.source.parent, *recipe.include)
        return cls(recipe, templates, replace(recipe, source=path, include=include, values=()))

    def inputs(self, compiled: Inputs) -> Inputs:
        """What a compile of the output read, under the names that the template's Sources use."""
        states = {}
        for name, state in compiled:
            if folder := re.match(r"dir([1-9][0-9]*)/", name):
                states[f"dir{int(folder[1]) - 1}/{name[folder.end() :]}"] = state
            elif name != THE_SOURCE and not name.startswith("dir0/"):
                states[name] = state
        states |= self.templates.sources.inputs(self.templates.looked_at)
        return UNKNOWN if compiled == UNKNOWN else tuple(sorted(states.items()))

    def explain(self, messages: str) -> str:
        """Make a compiler's messages point into the template."""
        output = str(self.recipe.source.parent)
        if output not in messages:
            return messages
        try:
            places = self.templates.places(self.template)
        except ManifestError:  # a template that computes with its own output can trip over the marks
            places = [str(self.template.source)]

        def place(match: re.Match[str]) -> str:
            return places[min(int(match[1]), len(places)) - 1] if match[1] else str(self.template.source)

        name = re.escape(self.recipe.source.name)
        messages = re.sub(rf"{re.escape(output)}[/\\]{name}(?::([0-9]+))?", place, messages)
        return messages.replace(f"{output}, ", "")  # from a list of the folders that were searched


def compile_template(recipe: Recipe, compile_: Callable[[Recipe], tuple[bytes, str]]) -> tuple[bytes, str]:
    """Compile one variant outside a build. Return the module and its warnings."""
    with TemporaryDirectory(prefix="vkiln-") as scratch:
        rendered = Rendered.of(recipe, Templates(Sources(recipe)), Path(scratch))
        try:
            spirv, warnings = compile_(rendered.recipe)
        except CompileError as error:
            raise CompileError(rendered.explain(str(error))) from None
        return spirv, rendered.explain(warnings)


def _mark(tree: nodes.Template, file: int) -> None:
    """Put a mark before each expression, and before the first word of each line of text."""
    for output in list(tree.find_all(nodes.Output)):
        marked: list[nodes.Expr] = []
        for node in output.nodes:
            if isinstance(node, nodes.TemplateData):
                lines = enumerate(node.data.split("\n"), node.lineno)
                node.data = "\n".join(re.sub(r"(?=\S)", f"\0{file}:{n}\0", s, count=1) for n, s in lines)
            else:
                marked.append(nodes.TemplateData(f"\0{file}:{node.lineno}\0", lineno=node.lineno))
            marked.append(node)
        output.nodes = marked
