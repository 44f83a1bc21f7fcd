"""benchdnn's command line: problems, their options, and batch files. See docs/descriptors.md."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vkiln.bench.ops.conv import options
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, DescriptorError, read
from vkiln.bench.ops.conv.named_sets import SETS
from vkiln.bench.ops.conv.options import Fields, Form, Options
from vkiln.bench.ops.conv.spec import Shape, Spec
from vkiln.runtime.errors import suggest

__all__ = ["FLAGS", "Batch", "Line", "Shape", "Spec", "expand", "read_batch"]

MAX_BYTES = 32 * 2**20  # Of batch files, counting one as often as it is read.
MAX_READS = 10_000
DEEPEST_NESTING = 16
MAX_PROBLEMS = 5_000_000

FLAGS = [*options.NAMES, "--batch", "--reset", "--conv"]


class Line(NamedTuple):
    """A problem as it was written. It shares `variants` with its neighbours, which keeps a batch small."""

    problem: ConvDescriptor | Shape
    variants: list[Fields]  # empty if it is skipped, or left out by --match
    file: Path | None
    place: int  # of its word in the file

    def specs(self) -> Iterator[Spec]:
        return (Spec(self.problem, **fields) for fields in self.variants)


@dataclass
class Batch:
    """What a command line asks for. `skipped` counts problems by what vkiln lacks for them."""

    lines: list[Line] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def specs(self) -> Iterator[Spec]:
        return (spec for line in self.lines for spec in line.specs())


def read_batch(words: Iterable[str]) -> Batch:
    reader, words = _Reader(), _in_order(words)
    for word in words:
        reader.read(word, (), 0)
    batch = reader.batch
    if words and not batch.lines:
        raise DescriptorError(f"{' '.join(words)} names no problem.")
    if reader.unused:
        raise _unused(reader.unused)
    if words and not batch.skipped and not any(line.variants for line in batch.lines):
        raise DescriptorError("--match leaves no problem.")
    return batch


def expand(words: Iterable[str]) -> list[Spec]:
    """The problems among `words` that vkiln has, in each of their variants."""
    return list(read_batch(words).specs())


def _in_order(words: Iterable[str]) -> list[str]:
    """Allow what people type at other tools: a space for the equals sign, and all the options at the end."""
    rest = iter(words)
    joined = [f"{word}={next(rest, '')}" if word in (*options.NAMES, "--batch") else word for word in rest]
    given = [word for word in joined if word.partition("=")[0].lower() in options.NAMES]
    first = len(joined) - len(given)
    return given + joined[:first] if joined[first:] == given else joined


def _unused(option: str) -> DescriptorError:
    return _LocatedError(f"No problem follows {option}: options apply to the problems after them.")


class _Reader:
    def __init__(self) -> None:
        self.options, self.batch = Options(), Batch()
        self.problem = cache(_problem)  # harnesses read the same shapes many times
        self.unused = ""  # the latest option, until a problem follows it
        self.bytes_left, self.reads, self.problems = MAX_BYTES, 0, 0

    def read(self, word: str, within: tuple[Path, ...], place: int) -> None:
        if not word.startswith("-"):
            for text in _members(word):
                self._add(self.problem(text), within[-1] if within else None, place)
            return
        name, equals, values = word.partition("=")
        name, values = name.lower(), values.strip("'\"")
        if name == "--reset":
            self.options.reset()
        elif name == "--conv" or re.fullmatch("-v[0-9]+", name):
            pass  # benchdnn's name for its convolution driver, the only one here, and how much it prints.
        elif name not in FLAGS:
            raise DescriptorError(f"Unknown option {name[:80]}.{suggest(name[:80], FLAGS)}")
        elif not equals:
            raise DescriptorError(f"{name} needs a value, written {name}=VALUE.")
        elif name == "--batch":
            self._read_file(within[-1].parent / values if within else Path(values), within)
        else:
            self.options.set(name, values)
            if values or not within:  # files often end by restoring a default
                self.unused = f"{word} in {within[-1]}" if within else word

    def _add(self, written: ConvDescriptor | Shape, file: Path | None, place: int) -> None:
        self.unused = ""
        if isinstance(written, ConvDescriptor):
            variants = self.options.variants(Form(len(written.axes), written.grouped))
        else:
            variants = self.options.variants(Form())
        count = len(variants.fields) + variants.skipped.total()
        self.problems += count * len(self.options.batch_sizes)
        if self.problems > MAX_PROBLEMS:
            raise DescriptorError(f"The problems and options multiply out to more than {MAX_PROBLEMS:,}.")
        for mb in self.options.batch_sizes:
            problem, fields = _batched(written, mb), []
            if self._matches(problem):
                self.batch.skipped.update(variants.skipped)
                if not (isinstance(problem, ConvDescriptor) and problem.lacking):
                    fields = variants.fields
                elif variants.fields:
                    self.batch.skipped[problem.lacking] += len(variants.fields)
            self.batch.lines.append(Line(problem, fields, file, place))

    def _matches(self, problem: ConvDescriptor | Shape) -> bool:
        if not (pattern := self.options.pattern).pattern:
            return True
        text = problem.as_benchdnn_prints() if isinstance(problem, ConvDescriptor) else Spec(problem).sizes
        return bool(pattern.search(text))

    def _read_file(self, path: Path, within: tuple[Path, ...]) -> None:
        if len(within) >= DEEPEST_NESTING:
            cause = "includes itself" if path.resolve() in map(Path.resolve, within) else "is nested too deep"
            raise DescriptorError(f"{path} {cause}: the limit is {DEEPEST_NESTING} levels of batch files.")
        within, number, last_problem = (*within, path), 0, -1
        for place, (number, word) in enumerate(_words(self._text(path))):
            try:
                self.read(word, within, place)
            except _LocatedError:
                raise
            except DescriptorError as error:
                raise _LocatedError(f"{path}:{number}: {error}") from None
            if not word.startswith("-"):
                last_problem = number
        if self.unused and number == last_problem:  # on that line, it is not meant for the next file
            raise _unused(self.unused)

    def _text(self, path: Path) -> str:
        self.reads += 1
        if self.reads > MAX_READS:
            raise DescriptorError(f"The batch files include each other more than {MAX_READS:,} times.")
        try:
            with path.open("rb") as file:
                content = file.read(self.bytes_left + 1)
            self.bytes_left -= len(content)
            if self.bytes_left < 0:
                raise DescriptorError(f"With {path}, the batch files pass the limit of {MAX_BYTES:,} bytes.")
            return content.decode("utf-8-sig")
        except (OSError, ValueError) as error:
            raise DescriptorError(f"Cannot read batch file {path} as UTF-8 text: {error}") from None


class _LocatedError(DescriptorError):
    """An error whose message already says where it is, so that outer batch files add nothing."""


_WORD = re.compile(r'#.*|(?:[^\s#"]+|"[^"]*"|")+')
_WHOLE_WORD = re.compile(r"(?i)-|set:|(?=.*ic[0-9])(?=.*oc[0-9])|([0-9]+x)+[0-9]+$")


def _words(text: str) -> Iterator[tuple[int, str]]:
    """Each word and its line.

    A backslash joins the words around it, as in benchdnn. One that stands apart may also be a shell's, so it
    does not join an option or a whole problem to the word before.
    """
    parts: list[str] = []
    start, attached, apart = 0, False, False
    for number, line in enumerate(text.splitlines(), 1):
        for word in _WORD.findall(line):
            if word == "\\":
                apart = True
            elif not word.startswith("#"):
                if parts and not (attached or (apart and not _WHOLE_WORD.match(word))):
                    yield start, "".join(parts)
                    parts.clear()
                start = start if parts else number
                parts.append(word.removesuffix("\\"))
                attached, apart = word.endswith("\\"), False
    if parts:
        yield start, "".join(parts)


def _members(word: str) -> list[str]:
    """The problems of `set:NAME`. Any other word stands for itself."""
    if (name := word.lower().removeprefix("set:")) == word.lower():
        return [word]
    if name not in SETS:
        raise DescriptorError(f"There is no set {name[:80]!r}.{suggest(name[:80], SETS)}")
    return SETS[name]


def _problem(word: str) -> ConvDescriptor | Shape:
    if not word[:1].isdigit():
        return read(word)
    if not re.fullmatch("[1-9][0-9]{0,8}(x[1-9][0-9]{0,8}){0,5}", word.lower()):
        raise DescriptorError(f"{word[:80]!r} is not a shape of one to six sizes, such as 2x16x8x8.")
    return tuple(map(int, word.lower().split("x")))


def _batched(problem: ConvDescriptor | Shape, mb: int) -> ConvDescriptor | Shape:
    if not mb:
        return problem
    return replace(problem, mb=mb) if isinstance(problem, ConvDescriptor) else (mb, *problem[1:])
