"""Jinja's sandbox, with limits on time and size. Jinja is slow to import, so import this module late."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from typing import Any, TypeVar

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, UndefinedError, nodes
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from vkiln.runtime.errors import ArgumentError, suggest

T = TypeVar("T")

MAX_SECONDS = 5
MAX_LENGTH = 4 << 20  # of a text or a list
MAX_BITS = 4096
# These make a result as long as a number says, so the number is checked first.
PADDERS = {"center", "ljust", "rjust", "zfill", "expandtabs", "to_bytes", "indent", "batch", "slice", "round"}
FORMAT_WIDTH = re.compile(r"[%:][^\s%{}]{0,4}?\d{8}")

_deadline: ContextVar[float] = ContextVar("deadline")


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, **options: Any) -> None:
        super().__init__(undefined=StrictUndefined, finalize=_as_code, keep_trailing_newline=True, **options)
        del self.filters["random"], self.globals["lipsum"]  # a build gives the same bytes every time
        self.filters = {name: _limited(name, function) for name, function in self.filters.items()}
        self.filters |= {"_timed": _timed, "_sized": _sized}

    def limit(self, tree: nodes.Template) -> nodes.Template:
        """Make every loop watch the clock, and every `~` its length. The sandbox has no hook for either."""

        def through(name: str, node: nodes.Node) -> nodes.Filter:
            return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno, environment=self)

        for loop in list(tree.find_all(nodes.For)):
            loop.iter = through("_timed", loop.iter)
        for concat in list(tree.find_all(nodes.Concat)):
            concat.nodes = [through("_sized", nodes.Concat(concat.nodes, environment=self))]
        return tree

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            _check_bits((abs(left).bit_length() - 1) * right)
        elif operator == "*":
            for items, times in (left, right), (right, left):
                if isinstance(items, Sized) and isinstance(times, int):
                    _check_length(_length(items) * times)
        elif operator == "%" and isinstance(left, str):
            _check_call("format", [left])
        return _sized(super().call_binop(context, operator, left, right))

    def call(self, context: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(owner, str | int):
            _check_call(function.__name__, [owner, *arguments, *keywords.values()])
        _check_time()
        result = super().call(context, function, *arguments, **keywords)
        if isinstance(owner, list):
            _check_length(len(owner))  # `extend` returns nothing
        return _sized(result)

    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        """Jinja joins the output of a template, a macro or a block with this."""
        kept, length = [], 0
        for part in parts:
            kept.append(part)
            _check_length(length := length + len(part))
        return "".join(kept)


def run(job: Callable[[], T], names: Iterable[str]) -> T:
    """Run some Jinja within the limits. Whatever goes wrong in it is the user's ArgumentError."""
    _deadline.set(time.monotonic() + MAX_SECONDS)
    try:
        return job()
    except ArgumentError:
        raise
    except UndefinedError as error:
        name = re.match(r"'(\w+)' is undefined", str(error))
        raise ArgumentError(f"{error}.{suggest(name[1], names) if name else ''}") from error
    except TemplateSyntaxError as error:
        raise ArgumentError(f"{str(error.message).rstrip('.')}.") from error
    except RecursionError as error:
        raise ArgumentError("it nests or recurses too deeply.") from error
    except Exception as error:
        raise ArgumentError(f"{str(error).rstrip('.') or type(error).__name__}.") from error


def substitute(text: str, values: Mapping[str, object]) -> str:
    """Replace each `${…}` in `text`."""
    return run(lambda: _text(text).render(values), values)


def holds(condition: str, values: Mapping[str, object]) -> bool:
    return run(lambda: bool(_condition(condition).render(values)), values)


@cache
def _inline() -> Sandbox:
    # No manifest's text holds a NUL, so `{%` and `{#` stay text.
    unused = {"block_start_string": "\0%", "comment_start_string": "\0#"}
    return Sandbox(variable_start_string="${", variable_end_string="}", **unused)


@lru_cache(maxsize=4096)
def _text(text: str) -> Template:
    return _inline().from_string(_inline().limit(_inline().parse(text)))


@lru_cache(maxsize=4096)
def _condition(text: str) -> Template:
    """A template that is empty unless the condition holds."""
    if "${" in text:
        raise ArgumentError("a condition is an expression already. Leave out the ${ and }.")
    parser = Parser(Sandbox() if "}" in text else _inline(), text, state="variable")
    test = parser.parse_expression()
    if not parser.stream.eos:
        raise ArgumentError(f"unexpected {parser.stream.current.value!r}. Use ==, and, or, not and in.")
    tree = nodes.Template([nodes.If(test, [nodes.Output([nodes.TemplateData("1")])], [], [])])
    tree.set_lineno(1).set_environment(_inline())
    return _inline().from_string(_inline().limit(tree))


def _as_code(value: object) -> object:
    """true and false become 1 and 0, as in a define."""
    if callable(value) and not isinstance(value, Undefined):
        raise ArgumentError("the result is a function. Call it, with ().")
    return int(value) if isinstance(value, bool) else _sized(value)


def _limited(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def limited(*arguments: Any, **keywords: Any) -> Any:
        _check_time()
        own = arguments[hasattr(function, "jinja_pass_arg") :]  # some filters get Jinja's context first
        _check_call(name, [*own, *keywords.values()])
        return _sized(function(*arguments, **keywords))

    return limited


def _check_call(name: str, arguments: list[Any]) -> None:
    """Refuse a filter or method whose result would be too long, before it is made."""
    if name in PADDERS:
        _check_length(max((abs(n) for n in arguments[1:] if isinstance(n, int)), default=0))
    elif name == "format" and FORMAT_WIDTH.search(str(arguments[0])):
        _check_length(MAX_LENGTH + 1)
    elif name == "replace" and len(arguments) > 2:
        text, old, new = map(str, arguments[:3])
        _check_length(text.count(old) * len(new))
    elif name == "join" and len(arguments) > 1 and all(isinstance(each, Sized) for each in arguments[:2]):
        _check_length(len(arguments[0]) * len(arguments[1]))


def _timed(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        _check_time()
        yield item


def _sized(value: T) -> T:
    if isinstance(value, int):
        _check_bits(value.bit_length())
    elif isinstance(value, str | list | tuple | dict):
        _check_length(_length(value))
    return value


def _length(value: object) -> int:
    """A list's length includes that of its items, as printing it would."""
    if isinstance(value, list | tuple | dict):
        _check_time()
        return sum(map(_length, value.items() if isinstance(value, dict) else value)) or 1
    return len(value) or 1 if isinstance(value, str) else 1


def _check_time() -> None:
    if time.monotonic() > _deadline.get():
        raise ArgumentError(f"it ran for over the limit of {MAX_SECONDS} s.")


def _check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise ArgumentError(f"it makes a text or list over the limit of {MAX_LENGTH:,} characters or items.")


def _check_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise ArgumentError(f"it makes a number over the limit of {MAX_BITS:,} bits.")
