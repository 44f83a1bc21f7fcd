"""benchdnn's command line: problems, their options, and batch files. See docs/descriptors.md."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from vkiln.bench.ops.conv.descriptors import ConvDescriptor, DescriptorError, parse
from vkiln.runtime.errors import suggest

MAX_BYTES = 4 * 2**20  # Of batch files, counting one as often as it is read.
MAX_READS = 10_000
DEEPEST_NESTING = 16
MAX_SPECS = 100_000

Shape = tuple[int, int, int, int]


@dataclass(frozen=True)
class Spec:
    """A problem and the options in force. If the problem is a shape, only the post-op chain runs."""

    problem: ConvDescriptor | Shape
    dtype: str = "f32"
    out_dtype: str = "f32"
    layout: str = "nchw"
    post_ops: str = ""
    bias: str | None = "f32"
    impl: str | None = None
    tile: str | None = None

    def arguments(self) -> list[str]:
        """The words that `expand` reads as this spec."""
        types = self.dtype if self.dtype == self.out_dtype else f"{self.dtype}:{self.out_dtype}"
        options = {"impl": self.impl, "tile": self.tile, "dt": types, "stag": self.layout}
        options["bia-dt"] = None if self.bias == "f32" else self.bias or "undef"
        options["attr-post-ops"] = self.post_ops
        problem = (
            str(self.problem)
            if isinstance(self.problem, ConvDescriptor)
            else "x".join(map(str, self.problem))
        )
        return [*(f"--{name}={value}" for name, value in options.items() if value), problem]


def expand(words: Iterable[str], defaults: Mapping[str, Any] | None = None) -> list[Spec]:
    """Read descriptors and options. `defaults` replaces Spec's own, for the fields that it names."""
    reader, words = _Reader(defaults or {}), _in_order(words)
    for word in words:
        reader.read(word, ())
    if reader.unused:
        raise DescriptorError(
            f"No problem follows {reader.unused}: options apply to the problems after them."
        )
    if words and not reader.specs:
        raise DescriptorError(f"{' '.join(words)} names no problem.")
    return reader.specs


def _in_order(words: Iterable[str]) -> list[str]:
    """Allow what people type at other tools: a space for the equals sign, and all the options at the end."""
    rest = iter(words)
    joined = [f"{word}={next(rest, '')}" if word in (*_OPTIONS, "--batch") else word for word in rest]
    options = [word for word in joined if word.partition("=")[0] in _OPTIONS]
    first = len(joined) - len(options)
    return options + joined[:first] if joined[first:] == options else joined


def _choice(value: str, meanings: Mapping[str, Any] | Iterable[str]) -> Any:
    meanings = meanings if isinstance(meanings, Mapping) else {name: name for name in meanings}
    if value.lower() not in meanings:
        raise DescriptorError(f"{value!r} is not supported.{suggest(value, meanings)}")
    return meanings[value.lower()]


def _types(value: str) -> dict[str, Any]:
    names = [_choice(name, ("f32", "f16", "bf16", "s8", "u8", "s32")) for name in value.split(":")]
    weights = "s8" if names[0] == "u8" else names[0]
    if names[1:-1] not in ([], [weights]):
        raise DescriptorError(f"Expected IN, IN:OUT or IN:WEIGHTS:OUT; {names[0]} takes {weights} weights.")
    return {"dtype": names[0], "out_dtype": names[-1]}


def _batch_size(value: str) -> dict[str, Any]:
    if not re.fullmatch("[0-9]{1,9}", value):
        raise DescriptorError(f"{value!r} is not a batch size.")
    return {"mb": int(value)}


_LAYOUTS = dict.fromkeys(["nchw", "abx", "abcd", "any"], "nchw") | dict.fromkeys(
    ["nhwc", "axb", "acdb"], "nhwc"
)

# Each option's reader turns one value of its comma list into fields of a Spec.
_OPTIONS: dict[str, Callable[[str], dict[str, Any]]] = {
    "--dt": _types,
    "--stag": lambda value: {"layout": _choice(value, _LAYOUTS)},
    "--mb": _batch_size,
    "--attr-post-ops": lambda value: {"post_ops": value.lower()},
    "--dir": lambda value: {"bias": _choice(value, {"fwd_b": "f32", "fwd_d": None, "fwd_i": None})},
    "--bia-dt": lambda value: {"bias": _choice(value, {"f32": "f32", "s32": "s32", "undef": None})},
    "--impl": lambda value: {"impl": _choice(value, ("opencl", "glsl", "matrix"))},
    "--tile": lambda value: {"tile": value},
}
FLAGS = [*_OPTIONS, "--batch", "--reset", "--conv"]


class _Reader:
    def __init__(self, defaults: Mapping[str, Any]) -> None:
        self.defaults = defaults
        self.options: dict[str, list[dict[str, Any]]] = {}
        self.specs: list[Spec] = []
        self.unused = ""
        self.bytes_left, self.reads = MAX_BYTES, 0

    def read(self, word: str, within: tuple[Path, ...]) -> None:
        name, equals, values = word.partition("=")
        name, values = name.lower(), values.strip("'\"")
        if not word.startswith("-"):
            self._add(word)
        elif name == "--reset":
            self.options.clear()
        elif name == "--conv":
            pass  # benchdnn's name for its convolution driver, the only one here.
        elif name not in FLAGS:
            raise DescriptorError(f"Unknown option {name}.{suggest(name, FLAGS)}")
        elif not equals:
            raise DescriptorError(f"{name} needs a value, written {name}=VALUE.")
        elif name == "--batch":
            self._read_file(within[-1].parent / values if within else Path(values), within)
        else:
            self._set(name, values)
            self.unused = "" if within else word

    def _set(self, name: str, values: str) -> None:
        self.options.pop(name, None)
        try:
            if values or name == "--attr-post-ops":
                listed = [values] if name == "--tile" else values.split(",")
                self.options[name] = [_OPTIONS[name](value.strip("'\"")) for value in listed]
        except DescriptorError as error:
            raise DescriptorError(f"{name}: {error}") from None

    def _add(self, word: str) -> None:
        problem = _shape(word) if word[:1].isdigit() else parse(word)
        if len(self.specs) + prod(map(len, self.options.values())) > MAX_SPECS:
            raise DescriptorError(f"The problems and options multiply out to more than {MAX_SPECS:,} cases.")
        for choice in product(*self.options.values()):
            fields = {**self.defaults, **{key: value for option in choice for key, value in option.items()}}
            self.specs.append(Spec(_batched(problem, fields.pop("mb", 0)), **fields))
        self.unused = ""

    def _read_file(self, path: Path, within: tuple[Path, ...]) -> None:
        if len(within) >= DEEPEST_NESTING:
            cause = "includes itself" if path.resolve() in map(Path.resolve, within) else "is nested too deep"
            raise DescriptorError(f"{path} {cause}: the limit is {DEEPEST_NESTING} levels of batch files.")
        self.reads += 1
        if self.reads > MAX_READS:
            raise DescriptorError(f"The batch files include each other more than {MAX_READS:,} times.")
        try:
            with path.open("rb") as file:
                content = file.read(self.bytes_left + 1)
            self.bytes_left -= len(content)
            if self.bytes_left < 0:
                raise DescriptorError(f"With {path}, the batch files pass the limit of {MAX_BYTES:,} bytes.")
            text = content.decode("utf-8-sig")
        except (OSError, ValueError) as error:
            raise DescriptorError(f"Cannot read batch file {path} as UTF-8 text: {error}") from None
        for number, word in _words(text):
            try:
                self.read(word, (*within, path))
            except _LocatedError:
                raise
            except DescriptorError as error:
                raise _LocatedError(f"{path}:{number}: {error}") from None


class _LocatedError(DescriptorError):
    """An error whose message already has its file and line, so that outer batch files add none."""


def _words(text: str) -> Iterator[tuple[int, str]]:
    """Each word and its line. A word that ends in a backslash goes on in the next."""
    parts = []
    for number, line in enumerate(text.splitlines(), 1):
        for word in re.findall(r'#.*|(?:"[^"]*"|[^\s#])+', line):
            if not word.startswith("#"):
                parts.append(word.removesuffix("\\"))
                if not word.endswith("\\"):
                    yield number, "".join(parts)
                    parts.clear()
    if any(parts):
        yield number, "".join(parts)


def _shape(word: str) -> Shape:
    if not re.fullmatch("x".join(["[1-9][0-9]{0,8}"] * 4), word.lower()):
        raise DescriptorError(f"{word[:80]!r} is not a shape NxCxHxW, such as 2x16x8x8.")
    n, c, h, w = map(int, word.lower().split("x"))
    return n, c, h, w


def _batched(problem: ConvDescriptor | Shape, mb: int) -> ConvDescriptor | Shape:
    if isinstance(problem, ConvDescriptor):
        return replace(problem, mb=mb or problem.mb)
    return (mb or problem[0], *problem[1:])
