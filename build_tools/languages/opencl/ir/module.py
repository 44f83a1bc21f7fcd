"""A module of LLVM IR, kept as text. Only the lines that a step asks for are parsed, which keeps it quick."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from vkiln.build_tools.languages.opencl.ir import types
from vkiln.build_tools.languages.opencl.ir.syntax import CASTS, NAME, Instruction, Reader, UnsupportedError
from vkiln.build_tools.languages.opencl.ir.types import Type, Value

DEFINITION = re.compile(r"(?m)^(define .*)\n((?:(?!}).*\n)*)}\n")
DECLARATION = re.compile(rf"(?m)^declare [^@\n]*(@{NAME})\(.*\n")
GLOBAL = re.compile(rf"(?m)^(@{NAME}) = .*\n")
LABEL = re.compile(rf"({NAME}):")
INNERMOST_EXPRESSION = re.compile(
    rf"\b((?:getelementptr|add|sub|xor|{'|'.join(sorted(CASTS))})(?: inbounds| nu?[su]w)*)"
    r" \(((?:addrspace\(\d+\)|[^()])*)\)"
)


class Module:
    def __init__(self, text: str) -> None:
        self._pointer_width = 32 if "-p:32:32" in text else 64
        self._type_texts = dict(re.findall(rf"(?m)^(%{NAME}) = type (.*)", text))
        self._types: dict[str, Type] = {}
        self._parsed: dict[str, Instruction] = {}
        self._numbers = count(1 + max(map(int, re.findall(r"%\.(\d+)", text)), default=0))
        self.functions = [Function(self, *parts) for parts in DEFINITION.findall(text)]
        text = DEFINITION.sub("", text)
        self.declarations = {match[1]: match[0] for match in DECLARATION.finditer(text)}
        self.globals = {match[1]: match[0] for match in GLOBAL.finditer(text)}
        self._rest = GLOBAL.sub("", DECLARATION.sub("", text))

    def __str__(self) -> str:
        code = "".join(map(str, self.functions))
        called = set(re.findall(rf"@{NAME}", code + "".join(self.globals.values())))
        declarations = [line for name, line in self.declarations.items() if name in called]
        return "".join([self._rest, *self.globals.values(), *declarations, code])

    def reader(self, text: str) -> Reader:
        return Reader(text, self._named_type, self._pointer_width)

    def parse(self, line: str) -> Instruction:
        if line not in self._parsed:
            self._parsed[line] = self.reader(line).instruction()
        return self._parsed[line]

    def members(self, constant: Value) -> list[Value]:
        return self.reader(constant.text).members(constant.type)

    def new_name(self) -> str:
        return f"%.{next(self._numbers)}"

    def find_type(self, name: str) -> Type | None:
        return self._named_type(name) if name in self._type_texts else None

    def metadata(self, owner: str, key: str) -> str:
        """The node that a line attaches under `key`, or that a node has as its field `key`."""
        reference = re.search(rf"{key}:? (!\d+)", owner)
        node = reference and re.search(rf"(?m)^{reference[1]} = (.*)", self._rest)
        return node[1] if node else ""

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Add the file and line to an UnsupportedError. For one in a built-in function, it is the call's."""
        try:
            yield
        except UnsupportedError as error:
            lines = [line for function in self.functions for line in (function.header, *function.lines())]
            # An instruction that clspv made has no line of its own. The one before it is the best guess.
            before = lines[: lines.index(error.place)] if error.place in lines else []
            node = next(
                filter(None, (self.metadata(line, "!dbg") for line in [error.place, *before[::-1]])), ""
            )
            while node and not error.location:
                scope = node
                while scope and " file: " not in scope:
                    scope = self.metadata(scope, "scope")
                file = re.search(r'filename: "(?:\./)?((?:dir\d|/)[^"]*)"', self.metadata(scope, "file"))
                if file and (line := re.search(r"line: ([1-9]\d*)", node)):
                    error.location = f"{file[1]}:{line[1]}"
                node = self.metadata(node, "inlinedAt")
            raise

    def _named_type(self, name: str) -> Type:
        if name not in self._types:
            body = self.reader(self._type_texts[name]).type()
            self._types[name] = types.struct(body.members, body.packed, name)
        return self._types[name]


class Function:
    def __init__(self, module: Module, header: str, body: str) -> None:
        self.module, self.header = module, header
        self.name, rest = re.split(rf"(@{NAME})\(", header, maxsplit=1)[1:]
        reader = module.reader(rest)
        self.parameters = [] if "..." in rest else reader.listed(reader.operand, ")")
        # An entry block with no label has the first number that no parameter took.
        label = f"%{sum(parameter.text[1:].isdigit() for parameter in self.parameters)}"
        self.blocks: dict[str, list[str]] = {}
        for line in re.sub(r"\n    (?!#)|\n  (?=\])", " ", body).splitlines():  # a switch spans lines
            if line.startswith("  "):
                if not line.startswith("    #dbg"):
                    self.blocks.setdefault(label, []).append(line[2:])
            elif match := LABEL.match(line):
                label = f"%{match[1]}"

    def __str__(self) -> str:
        blocks = ["\n  ".join([f"{label[1:]}:", *lines]) for label, lines in self.blocks.items()]
        return "\n".join([self.header, *blocks, "}\n"])

    @property
    def entry(self) -> list[str]:
        return next(iter(self.blocks.values()))

    def lines(self) -> Iterator[str]:
        return (line for lines in self.blocks.values() for line in lines)

    def find(self, wanted: Callable[[str], object]) -> list[Instruction]:
        return [self.module.parse(line) for line in self.lines() if wanted(line)]

    def name_constant_expressions(self) -> None:
        """Compute every constant expression on entry, so that an operand is a name or a plain constant."""
        names: dict[str, str] = {}

        def name(match: re.Match[str]) -> str:
            op, operands = match.groups()
            if op.split()[0] in ("add", "sub", "xor"):
                operands = re.sub(r", i\d+ ", ", ", operands)
            return names.setdefault(f"{op} {operands}", self.module.new_name())

        for lines in self.blocks.values():
            for index, line in enumerate(lines):
                while " (" in line and (simpler := INNERMOST_EXPRESSION.sub(name, line)) != line:
                    lines[index] = line = simpler
        self.entry[:0] = [f"{name} = {expression}" for expression, name in names.items()]
