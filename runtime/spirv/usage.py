"""Finds which variables an entry point touches and writes, by following pointers through its code."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from vkiln.runtime.spirv.binary import Binary, Decoration, Op, truncated

# By opcode, the operands that are pointers. Access chains, copies, casts, selects and phis make new ones.
_DERIVED_FROM = dict.fromkeys([65, 66, 67, 70, 83, 124], slice(2, 3)) | {
    169: slice(3, 5),
    245: slice(2, None, 2),
}
# Texel pointers, loads, array lengths, atomic loads, matrix loads, comparisons, and a copy's source.
_READS = dict.fromkeys([60, 61, 68, 227, 4457], slice(2, 3)) | dict.fromkeys([401, 402, 403], slice(2, 4))
_READS |= dict.fromkeys([63, 64], slice(1, 2))
# Stores, atomics and library calls such as modf. A pointer that is itself stored, returned or made an
# integer can no longer be followed, so it counts as written.
_WRITES = dict.fromkeys([63, 64, 228, 254], slice(0, 1)) | dict.fromkeys([117, *range(229, 243)], slice(2, 3))
_WRITES |= {62: slice(0, 2), Op.EXT_INST: slice(4, None)}
# Atomics, subgroup rotations and clocks, whose operands decide which feature they need.
_OPTIONAL = {*range(227, 243), 5614, 5615, 6035, 4431, 5056}
_TEXEL_POINTER, _LOAD, _ARRAY_LENGTH, _SAMPLED_IMAGE = 60, 61, 68, 86
_FIRST_EXTENSION_OPCODE = 4096  # what an unknown extension does with a pointer counts as writing


@dataclass
class _Function:
    parameters: list[int] = field(default_factory=list)
    calls: list[tuple[int, Sequence[int]]] = field(default_factory=list)
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)


class Usage:
    """The pointer accesses of every function. Building it walks all the code, and so detects truncation."""

    def __init__(self, binary: Binary) -> None:
        self.trailer: list[Sequence[int]] = []  # extended instructions outside any function
        self.optional: list[tuple[int, Sequence[int]]] = []  # the instructions in _OPTIONAL
        self.pointer_types = {variable[1]: variable[0] for variable in binary.declarations(Op.VARIABLE)}
        self._functions: dict[int, _Function] = {}
        self._sources: defaultdict[int, list[int]] = defaultdict(list)
        self._loaded_from: dict[int, list[int]] = {}
        self._sampled: list[tuple[int, int]] = []
        self._atomic: set[int] = set()
        function, has_images = None, bool(binary.declarations(Op.TYPE_IMAGE))
        for opcode, operands in binary.code():
            if opcode == Op.FUNCTION:
                function = self._functions[operands[1]] = _Function()
            elif opcode == Op.FUNCTION_END:
                function = None
            elif function is not None:
                self._visit(function, opcode, operands)
                if has_images:
                    self._visit_for_images(opcode, operands)
            elif opcode == Op.EXT_INST:
                self.trailer.append(operands)
        calls = [call for caller in self._functions.values() for call in caller.calls]
        needed = {callee for callee, _ in calls} | {entry[1] for entry in binary.declarations(Op.ENTRY_POINT)}
        if function is not None or not needed <= self._functions.keys():
            raise truncated()

    def _visit(self, function: _Function, opcode: int, operands: Sequence[int]) -> None:
        if opcode in _DERIVED_FROM:
            self._sources[operands[1]] += operands[_DERIVED_FROM[opcode]]
            self.pointer_types[operands[1]] = operands[0]
            function.read.add(operands[1])
        elif opcode == Op.FUNCTION_PARAMETER:
            function.parameters.append(operands[1])
            self.pointer_types[operands[1]] = operands[0]
        elif opcode == Op.FUNCTION_CALL:
            function.calls.append((operands[2], operands[3:]))
            function.read.update(operands[3:])
        elif opcode in _OPTIONAL:
            self.optional.append((opcode, operands))
        if opcode in _READS:
            function.read.update(operands[_READS[opcode]])
        elif opcode >= _FIRST_EXTENSION_OPCODE:
            function.written.update(operands)
        if opcode in _WRITES:
            function.written.update(operands[_WRITES[opcode]])

    def _visit_for_images(self, opcode: int, operands: Sequence[int]) -> None:
        if opcode == _LOAD:
            self._loaded_from[operands[1]] = [operands[2]]
        elif opcode == _SAMPLED_IMAGE:
            self._sampled.append((operands[2], operands[3]))
        elif opcode == _TEXEL_POINTER:
            self._atomic.add(operands[2])
            self.pointer_types[operands[1]] = operands[0]

    def of(self, entry: int) -> tuple[set[int], set[int]]:
        """Return the ids that an entry point and its callees may touch, and those they may write."""
        reached, sources = self._reach(entry)
        written = _origins(set().union(*(function.written for function in reached)), sources)
        return written | _origins(set().union(*(function.read for function in reached)), sources), written

    def of_images(self, entry: int) -> tuple[set[int], list[tuple[set[int], set[int]]]]:
        """Return the ids that atomics may reach, and for each sampling what its image and sampler may be."""
        sources = self._reach(entry)[1] | self._loaded_from
        pairs = [
            (_origins({image}, sources), _origins({sampler}, sources)) for image, sampler in self._sampled
        ]
        return _origins(self._atomic, sources), pairs

    def _reach(self, entry: int) -> tuple[list[_Function], dict[int, list[int]]]:
        """Return the functions that an entry point runs, and what each pointer in them is made from."""
        arguments: defaultdict[int, list[int]] = defaultdict(list)
        reached, pending = {entry}, [entry]
        while pending:
            for callee, passed in self._functions[pending.pop()].calls:
                for parameter, argument in zip(self._functions[callee].parameters, passed, strict=True):
                    arguments[parameter].append(argument)
                if callee not in reached:
                    reached.add(callee)
                    pending.append(callee)
        return [self._functions[function] for function in reached], {**arguments, **self._sources}


def _origins(pointers: set[int], sources: dict[int, list[int]]) -> set[int]:
    found, pending = set(pointers), list(pointers)
    while pending:
        fresh = set(sources.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def reads_length(binary: Binary, descriptor_set: int, binding: int) -> bool:
    """Whether the code may call length() on a binding. A buffer that is reached indirectly counts for all."""
    decorations = binary.decorations
    buffers = (operands[2] for opcode, operands in binary.code() if opcode == _ARRAY_LENGTH)
    return any(
        decorations.get((buffer, Decoration.DESCRIPTOR_SET), descriptor_set) == descriptor_set
        and decorations.get((buffer, Decoration.BINDING), binding) == binding
        for buffer in buffers
    )
