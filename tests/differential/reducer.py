"""Shrinks a random program by deleting lines and blocks, for as long as it fails in the same way."""

import re
from dataclasses import replace

from tests.differential.program import without_half


def reduce(sample, judge):
    """Return the smaller sample and its verdict. Only random programs shrink."""
    ((_, verdict),) = judge.verdicts([sample])
    if verdict.status == "right" or not sample.kind.startswith("program"):
        return sample, verdict
    lines = sample.kernel.source.splitlines()
    for start in reversed(range(len(lines))):  # uses go before declarations
        for shorter in _without(lines, start):
            kernel = replace(sample.kernel, source="\n".join([*shorter, ""]))
            smaller = replace(sample, kernel=kernel, reference=without_half(kernel))
            ((_, now),) = judge.verdicts([smaller])
            if _symptom(now) == _symptom(verdict):
                sample, verdict, lines = smaller, now, shorter
                break
    return sample, verdict


def _without(lines, start):
    """Yield the lines less the statement that begins at `start`, and then less only its braces."""
    if lines[start].lstrip().startswith(("}", "#", "kernel", "int id")):
        return
    depth = 0
    for end in range(start, len(lines)):
        depth += lines[end].count("{") - lines[end].count("}")
        if depth == 0:
            break
    declared = re.findall(r"^\s*(?:\w+ )+\*?(\w+\d)\b", lines[start])
    rest = lines[:start] + lines[end + 1 :]
    if not any(re.search(rf"\b{name}\b", line) for name in declared for line in rest):
        yield rest
    if end > start + 1:
        yield lines[:start] + lines[start + 1 : end] + lines[end + 1 :]


def _symptom(verdict):
    return verdict.status, re.sub(r"\d+", "", verdict.detail)[:60] if verdict.status == "refused" else ""
