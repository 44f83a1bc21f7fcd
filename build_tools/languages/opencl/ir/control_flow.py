"""Gives a function one exit, and each loop one entry, one back edge and one place that it exits to.

LLVM's structurizer needs this, and clspv does not see to it: a `return` inside two loops ended both at once.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import NAME

TARGET = re.compile(rf"label (%{NAME})")

Graph = dict[str, list[str]]


class Loop(NamedTuple):
    blocks: set[str]
    entries: list[str]  # its blocks that are reached from outside
    exits: list[str]  # the blocks outside that it leads to


def normalize(function: Function) -> None:
    _join_exits(function)
    if next(_tangled_loops(_graph(function)), None):
        _keep_values_in_memory(function)
        while loop := next(_tangled_loops(_graph(function)), None):
            _untangle(function, loop)


def _graph(function: Function) -> Graph:
    return {label: TARGET.findall(lines[-1]) for label, lines in function.blocks.items()}


def _join_exits(function: Function) -> None:
    blocks = function.blocks
    dead = {label for label, lines in blocks.items() if lines[0].startswith("unreachable")}
    for lines in blocks.values():
        if lines[-1].startswith("switch") and (it := function.module.parse(lines[-1])).labels[0] in dead:
            # Its cases are complete, so the last one can be the default.
            cases = zip(it.operands[1:-1], it.labels[1:-1], strict=True)
            arms = " ".join(f"{case}, label {label}" for case, label in cases)
            lines[-1] = f"switch {it.operands[0]}, label {it.labels[-1]} [ {arms} ]"
    for label in dead.difference(list(blocks)[:1], *_graph(function).values()):
        del blocks[label]
    exits = [lines for lines in blocks.values() if lines[-1].startswith(("unreachable", "ret void"))]
    if len(exits) > 1 or any(lines[-1].startswith("unreachable") for lines in exits):
        label = function.module.new_name()
        blocks[label] = ["ret void"]
        for lines in exits:
            lines[-1] = f"br label {label}"


def _tangled_loops(graph: Graph) -> Iterator[Loop]:
    """A loop is a strongly connected component. Without its entry, it falls apart into its inner loops."""
    pending = [list(graph)]
    sources: Graph = {label: [] for label in graph}
    for label, targets in graph.items():
        for target in targets:
            sources[target].append(label)
    while pending:
        for labels in _components(pending.pop(), graph, sources):
            inside = set(labels)
            entries = [label for label in labels if not inside.issuperset(sources[label])]
            if back_edges := sum(source in inside for entry in entries for source in sources[entry]):
                exits = dict.fromkeys(each for label in labels for each in graph[label] if each not in inside)
                if back_edges > 1 or len(exits) > 1:
                    yield Loop(inside, entries, list(exits))
                pending.append([label for label in labels if label not in entries])


def _components(labels: list[str], graph: Graph, sources: Graph) -> Iterator[list[str]]:
    """Kosaraju's algorithm."""
    unseen = set(labels)
    order = [each for label in labels for each in _postorder(label, graph, unseen)]
    unseen = set(labels)
    return (_postorder(label, sources, unseen) for label in reversed(order) if label in unseen)


def _postorder(start: str, graph: Graph, unseen: set[str]) -> list[str]:
    order, stack = [], [("", iter([start]))]
    while stack:
        if label := next((each for each in stack[-1][1] if each in unseen), None):
            unseen.remove(label)
            stack.append((label, iter(graph[label])))
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def _keep_values_in_memory(function: Function) -> None:
    """Pass values between blocks through variables, so that edges can move. clspv promotes them again."""
    module, allocas = function.module, []
    code = {label: [module.parse(line) for line in lines] for label, lines in function.blocks.items()}
    # A phi becomes a load of what its predecessor stored.
    for block in code.values():
        for index, it in enumerate(block[:-1]):
            if it.op == "phi":
                allocas.append(f"{(slot := module.new_name())} = alloca {it.type}")
                block[index] = module.parse(f"{it.name} = load {it.type}, ptr {slot}")
                for value, label in zip(it.operands, it.labels, strict=True):
                    code[label].insert(-1, module.parse(f"store {value}, ptr {slot}"))
    homes = {it.name: label for label, block in list(code.items())[1:] for it in block if it.name}
    used = ((label, each.text) for label, block in code.items() for it in block for each in it.operands)
    slots = {name: module.new_name() for label, name in used if homes.get(name, label) != label}
    for label, block in code.items():
        lines = function.blocks[label] = []
        for it in block:
            line = it.line
            for type, name in dict.fromkeys(it.operands):
                if homes.get(name, label) != label:
                    lines.append(f"{(loaded := module.new_name())} = load {type}, ptr {slots[name]}")
                    line = _renamed(line, name, loaded)
            lines.append(line)
            if it.name in slots:
                allocas.append(f"{slots[it.name]} = alloca {it.type}")
                lines.append(f"store {it.result}, ptr {slots[it.name]}")
    function.entry[:0] = allocas


def _untangle(function: Function, loop: Loop) -> None:
    """Make it a do-while loop. Each branch to an entry or exit notes its target, and takes a detour."""
    blocks, new_name = function.blocks, function.module.new_name
    header, latch, after, noted = (new_name() for _ in range(4))
    places = [*loop.entries, *loop.exits]
    for label, targets in _graph(function).items():
        is_inside = label in loop.blocks
        for target in (each for each in (places if is_inside else loop.entries) if each in targets):
            note = f"store i32 {places.index(target)}, ptr {noted}"
            blocks[detour := new_name()] = [note, f"br label {latch if is_inside else header}"]
            blocks[label][-1] = _renamed(blocks[label][-1], target, detour)
    for label, targets in ((header, loop.entries), (after, loop.exits)):
        if targets:
            arms = " ".join(f"i32 {places.index(each)}, label {each}" for each in targets[1:])
            value = new_name()
            branch = (
                f"switch i32 {value}, label {targets[0]} [ {arms} ]" if arms else f"br label {targets[0]}"
            )
            blocks[label] = [f"{value} = load i32, ptr {noted}", branch]
    value, repeats = new_name(), new_name()
    blocks[latch] = [
        f"{value} = load i32, ptr {noted}",
        f"{repeats} = icmp ult i32 {value}, {len(loop.entries)}",
        f"br i1 {repeats}, label {header}, label {after}" if loop.exits else f"br label {header}",
    ]
    function.entry.insert(0, f"{noted} = alloca i32")


def _renamed(line: str, old: str, new: str) -> str:
    return re.sub(rf"{re.escape(old)}(?![-\w$.])", new, line)
