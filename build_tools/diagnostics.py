"""Compiler messages, grouped so that one mistake is reported once however many variants it breaks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from textwrap import indent

from vkiln.build_tools.report import command
from vkiln.build_tools.variant import Variant

MAX_GROUPS, MAX_LINES = 10, 30
PLACE = r"(?m)^(.+?:\d+):(?:\d+:)? (?:fatal )?"


def describe(messages: list[tuple[Variant, str]], verb: str, timeout: float) -> Iterator[str]:
    """Yield a paragraph for each group. `verb` is what its variants did, such as "failed"."""
    groups: dict[str, list[tuple[Variant, str]]] = defaultdict(list)
    for variant, message in sorted(messages, key=lambda item: (item[0].kernel.name, item[0].point)):
        message = variant.rendered.explain(message) if variant.rendered else message
        groups[_group_key(variant, message)].append((variant, message))
    for group in list(groups.values())[:MAX_GROUPS]:
        first, message = group[0]
        others = f", and {len(group) - 1} more alike{_in_common([v for v, _ in group])}" if group[1:] else ""
        lines = message.splitlines()
        lines[MAX_LINES:] = [f"… and {len(lines) - MAX_LINES} more lines"] if lines[MAX_LINES:] else []
        if "${" in message:
            lines.append(
                "note: if ${…} is meant as an expression, write version = 2 at the top of the manifest."
            )
        yield "\n".join(
            [
                f"{first.label} {verb}{others}:",
                *lines,
                indent(f"To reproduce: {command(first.plan.recipe, first.plan.defines, timeout)}\n", "  "),
            ]
        )
    if len(groups) > MAX_GROUPS:
        hidden = sum(map(len, list(groups.values())[MAX_GROUPS:]))
        yield f"{hidden} more variants {verb} in {len(groups) - MAX_GROUPS} other ways.\n"


def _group_key(variant: Variant, message: str) -> str:
    """Messages are alike if they begin at the same line. The words may differ, as they quote defines."""
    if place := re.search(PLACE + ("error" if "error:" in message else "warning"), message):
        return place[1]
    return variant.kernel.name + re.sub(r"\d+", "", message)


def _in_common(variants: list[Variant]) -> str:
    """The axis values that all of a group share, which are often the cause."""
    shared = set.intersection(*(set(variant.label.split(" ")[1:]) for variant in variants))
    words = [word for word in variants[0].label.split(" ") if word in shared]
    kernels = sorted({variant.kernel.name for variant in variants})
    facts = [f"in {', '.join(kernels)}"] if kernels[1:] else []
    facts += [f"all with {' '.join(words)}"] if words else []
    return f" ({'; '.join(facts)})" if facts else ""
