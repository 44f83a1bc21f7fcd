"""Reads types, values and instructions from the text that LLVM prints."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from vkiln.build_tools.languages.opencl.ir import types
from vkiln.build_tools.languages.opencl.ir.types import BOOL, FLOATS, VOID, Type, Value

T = TypeVar("T")

NAME = r'(?:"[^"]*"|[-\w$.]+)'
TOKEN = re.compile(rf'[%@]{NAME}|c?"[^"]*"|[-+\w.#!]+|\S')
TYPE_START = re.compile(r"i\d+$|(?:half|float|double|ptr|void|label|metadata|target)$|[<\[{%]")
VALUE_START = re.compile(
    r'[-\d%@<\[{]|c"|(?:true|false|null|undef|poison|zeroinitializer|splat|getelementptr|\w*cast|\w+to\w+)$'
)
CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp", "bitcast"}
CASTS |= {"ptrtoint", "inttoptr", "addrspacecast"}
BINARY = {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"}
BINARY |= {"fadd", "fsub", "fmul", "fdiv", "frem", "icmp", "fcmp"}


class UnsupportedError(Exception):
    """Code that cannot be compiled rightly. `place` is the instruction or definition that it was found in."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(reason)
        self.place = place
        self.location = ""  # "file:line", if the module has debug information


@dataclass
class Instruction:
    line: str
    name: str  # of its result, if it has one
    op: str
    words: list[str] = field(default_factory=list)  # flags, then a comparison's predicate
    type: Type = VOID  # of its result
    operands: list[Value] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # where a phi's operands come from, or a branch goes
    indices: list[int] = field(default_factory=list)  # of extractvalue and insertvalue
    pointee: Type = VOID  # of alloca and getelementptr
    callee: str = ""
    alignments: list[int] = field(default_factory=list)  # one for each operand

    @property
    def result(self) -> Value:
        return Value(self.type, self.name)


class Reader:
    """A cursor over the tokens of one line."""

    def __init__(self, text: str, named_type: Callable[[str], Type], pointer_width: int) -> None:
        self._text, self._named_type, self._pointer_width = text, named_type, pointer_width
        self._tokens: list[str] = [*TOKEN.findall(text), ""]
        self._at = 0

    def peek(self) -> str:
        return self._tokens[self._at]

    def take(self) -> str:
        if not self.peek():
            raise UnsupportedError(f"vkiln cannot read what clspv made of this: {self._text}", self._text)
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self._at += found
        return found

    def group(self) -> str:
        """One token, or a bracket with all that it encloses."""
        parts = [self.take()]
        if closing := CLOSING.get(parts[0]):
            while self.peek() != closing:
                parts.append(self.group())
            parts.append(self.take())
        return " ".join(parts)

    def listed(self, read: Callable[[], T], closing: str) -> list[T]:
        items = []
        while not self.accept(closing):
            items.append(read())
            self.accept(",")
        return items

    def words_until(self, start: re.Pattern[str]) -> list[str]:
        """Flags and attributes."""
        words: list[str] = []
        while self.peek() not in ("", ",", ")") and (words[-1:] == ["align"] or not start.match(self.peek())):
            words.append(self.group())
        return words

    def type(self) -> Type:
        token = self.take()
        if token[0] == "i":
            return types.integer(int(token[1:]))
        if token == "ptr":
            space = int(self.group()[1:-1]) if self.accept("addrspace") else 0
            return types.pointer(space, self._pointer_width)
        if token == "{":
            return types.struct(tuple(self.listed(self.type, "}")))
        if token == "<" and self.accept("{"):
            members = tuple(self.listed(self.type, "}"))
            self.take()
            return types.struct(members, True)
        if token in ("<", "["):
            count, _, member, _ = int(self.take()), self.take(), self.type(), self.take()
            return (types.vector if token == "<" else types.array)(member, count)
        if token[0] == "%":
            return self._named_type(token)
        return FLOATS.get(token) or types.opaque(token + (self.group() if token == "target" else ""))

    def value(self, type: Type) -> Value:
        text = self.group()
        return Value(type, f"{text} {self.group()}" if text == "splat" else text)

    def operand(self) -> Value:
        return self.argument()[0]

    def argument(self) -> tuple[Value, int]:
        """A typed value, and the alignment that its attributes promise."""
        type, words = self.type(), self.words_until(VALUE_START)
        return self.value(type), int(words[words.index("align") + 1]) if "align" in words else 1

    def members(self, type: Type) -> list[Value]:
        """The members of a constant vector, array or struct."""
        first = self.take()
        if first in ("zeroinitializer", "undef", "poison"):
            return [zero(type.member(index)) for index in range(type.count)]
        if first == "splat":
            self.take()
            return [self.operand()] * type.count
        if first.startswith('c"'):
            characters = re.findall(r"\\\\|\\\w\w|.", first[2:-1])
            return [Value(types.I8, str(int(c[1:], 16) if len(c) == 3 else ord(c[0]))) for c in characters]
        return self.listed(self.operand, CLOSING[self.take() if type.packed else first])

    def instruction(self) -> Instruction:
        name = self.take() if self.peek()[0] == "%" else ""
        self.accept("=")
        _ = self.accept("tail") or self.accept("notail")
        it = Instruction(self._text, name, self.take())
        it.words = self.words_until(TYPE_START)
        if it.op == "call":
            self._call(it)
        elif it.op == "phi":
            it.type = self.type()
            while self.accept("["):
                value, _, label, _ = self.value(it.type), self.take(), self.take(), self.take()
                it.operands.append(value)
                it.labels.append(label)
                self.accept(",")
        elif it.op in ("br", "switch"):
            while TYPE_START.match(self.peek()):
                value = self.operand()
                it.labels.append(value.text) if value.type.text == "label" else it.operands.append(value)
                _ = self.accept(",") or self.accept("[")
        elif it.op not in ("ret", "unreachable", "fence"):
            self._computation(it)
        return it

    def _call(self, it: Instruction) -> None:
        it.type = self.type()
        if self.peek() == "(":  # the signature of a function such as printf
            self.group()
        it.callee, _ = self.take(), self.take()
        arguments = self.listed(self.argument, ")")
        it.operands, it.alignments = [value for value, _ in arguments], [each for _, each in arguments]

    def _computation(self, it: Instruction) -> None:
        if it.op in ("load", "alloca", "getelementptr"):
            it.type = it.pointee = self.type()
        else:
            it.operands.append(self.operand())
            it.type = it.operands[0].type
        if it.op in BINARY:
            self.take()
            it.operands.append(self.value(it.type))
        elif it.op in CASTS:
            _, it.type = self.take(), self.type()
        while self.accept(","):
            if self.peek().isdigit():
                it.indices.append(int(self.take()))
            elif TYPE_START.match(self.peek()):
                it.operands.append(self.operand())
        alignment = re.search(r", align (\d+)", it.line)
        it.alignments = [int(alignment[1]) if alignment else 1] * len(it.operands)
        it.type = types.pointer(0, self._pointer_width) if it.op == "alloca" else _result_type(it)


def zero(type: Type) -> Value:
    return Value(type, {"int": "0", "pointer": "null"}.get(type.kind, "zeroinitializer"))


def _result_type(it: Instruction) -> Type:
    match it.op:
        case "icmp" | "fcmp":
            return it.type.with_scalar(BOOL)
        case "select" | "atomicrmw":
            return it.operands[1].type
        case "cmpxchg":
            return types.struct((it.operands[1].type, BOOL))
        case "getelementptr":
            return it.operands[0].type
        case "extractelement":
            return it.type.scalar
        case "shufflevector":
            return types.vector(it.type.scalar, it.operands[2].type.count)
        case "extractvalue":
            type = it.type
            for index in it.indices:
                type = type.member(index)
            return type
    return VOID if it.op == "store" else it.type
