"""Gives a function one exit, and each loop one entry, as clspv's structurizer needs."""

import re
from collections.abc import Iterator

from vkiln.build_tools.languages.opencl.ir.module import Function
from vkiln.build_tools.languages.opencl.ir.syntax import NAME

TARGET = re.compile(rf"label (%{NAME})")

Graph = dict[str, list[str]]


def normalize(function: Function) -> None:
    _join_exits(function)
    if next(_loops_with_several_entries(_graph(function)), None):
        _keep_values_in_memory(function)
        while found := next(_loops_with_several_entries(_graph(function)), None):
            _add_header(function, *found)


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


def _loops_with_several_entries(graph: Graph) -> Iterator[tuple[set[str], list[str]]]:
    """Each with its entries. A loop is a strongly connected component, and may hold more inside."""
    pending = [list(graph)]
    sources: Graph = {label: [] for label in graph}
    for label, targets in graph.items():
        for target in targets:
            sources[target].append(label)
    while pending:
        for loop in _components(pending.pop(), graph, sources):
            inside = set(loop)
            entries = [label for label in loop if not inside.issuperset(sources[label])]
            if len(entries) > 1:
                yield inside, entries
            elif entries and len(loop) > 1:
                pending.append([label for label in loop if label not in entries])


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
    module = function.module
    code = {label: [module.parse(line) for line in lines] for label, lines in function.blocks.items()}
    homes = {it.name: label for label, block in list(code.items())[1:] for it in block if it.name}
    slots = {name: module.new_name() for name in homes}
    phis = [it for block in code.values() for it in block if it.op == "phi"]
    inboxes = {it.name: module.new_name() for it in phis}
    allocas = []
    for label, block in code.items():
        lines: list[str] = []

        def fetch(name: str, type: object) -> str:
            if homes.get(name, label) == label:  # noqa: B023 - called at once
                return name
            lines.append(f"{(loaded := module.new_name())} = load {type}, ptr {slots[name]}")  # noqa: B023
            return loaded

        for it in block:
            if it is block[-1]:
                for phi in (each for each in phis if label in each.labels):
                    text = fetch(phi.operands[phi.labels.index(label)].text, phi.type)
                    lines.append(f"store {phi.type} {text}, ptr {inboxes[phi.name]}")
            if it.op == "phi":
                allocas.append(f"{inboxes[it.name]} = alloca {it.type}")
                lines.append(f"{it.name} = load {it.type}, ptr {inboxes[it.name]}")
            else:
                line = it.line
                for type, name in dict.fromkeys(it.operands):
                    if (loaded := fetch(name, type)) != name:
                        line = re.sub(rf"{re.escape(name)}(?![-\w$.])", loaded, line)
                lines.append(line)
            if it.name in slots and it.type.kind != "pointer":
                allocas.append(f"{slots[it.name]} = alloca {it.type}")
                lines.append(f"store {it.result}, ptr {slots[it.name]}")
        function.blocks[label] = lines
    function.entry[:0] = allocas


def _add_header(function: Function, loop: set[str], entries: list[str]) -> None:
    """Send every branch to one of the entries through a new block, which goes on to the one meant."""
    new_name = function.module.new_name
    header, latch, meant, loaded = (new_name() for _ in range(4))
    for label, targets in _graph(function).items():
        # Each branch gets a block of its own. One that was shared would be another entry to the loop.
        for entry in (each for each in entries if each in targets):
            detour, lines = new_name(), function.blocks[label]
            function.blocks[detour] = [
                f"store i32 {entries.index(entry)}, ptr {meant}",
                f"br label {latch if label in loop else header}",
            ]
            lines[-1] = re.sub(rf"label {re.escape(entry)}(?![-\w$.])", f"label {detour}", lines[-1])
    arms = " ".join(f"i32 {number}, label {entry}" for number, entry in enumerate(entries) if number)
    function.blocks[header] = [
        f"{loaded} = load i32, ptr {meant}",
        f"switch i32 {loaded}, label {entries[0]} [ {arms} ]",
    ]
    function.blocks[latch] = [f"br label {header}"]
    function.entry.insert(0, f"{meant} = alloca i32")
