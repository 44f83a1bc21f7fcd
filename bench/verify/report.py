"""What a sweep found: for people, and as JUnit XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from vkiln.bench.verify.case_runner import Outcome

_HEADINGS = {"passed": "ok", "failed": "FAILED", "error": "ERROR", "skipped": "skipped"}
_VARIANT = re.compile(r"^(\S+)(?: \S+=\S+)+ needs")  # variants of one kernel share their reason
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class CaseResult:
    source: str
    name: str
    outcome: Outcome
    command: str

    @property
    def bad(self) -> bool:
        return self.outcome.status in ("failed", "error")

    def __str__(self) -> str:
        lines = [f"{_HEADINGS[self.outcome.status]} {self.source}: {self.name}", self.outcome.message]
        return "\n  ".join(filter(None, [*lines, self.command * self.bad]))


def summary(results: Sequence[CaseResult]) -> Iterator[str]:
    """The cases that were skipped, or passed but proved little, grouped by the reason."""
    groups = defaultdict(list)
    for result in results:
        if result.outcome.message and not result.bad:
            reason = _VARIANT.sub(r"\1 needs", result.outcome.message)
            groups[result.outcome.status, reason].append(result.name)
    for (status, reason), names in groups.items():
        yield f"{len(names)} {'skipped' if status == 'skipped' else 'passed, but proved little'}: {reason}"
        yield from (f"  {name}" for name in names[:3])
        if len(names) > 3:
            yield f"  and {len(names) - 3} more (--verbose lists them)"


def tally(results: Sequence[CaseResult]) -> str:
    counts = Counter(result.outcome.status for result in results)
    line = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    return f"{len(results)} cases: {line}" + f", {counts['error']} unusable" * bool(counts["error"])


def replaceable(path: Path) -> bool:
    """Whether a report can go here without destroying anything but an older one."""
    try:
        if not path.is_file():
            return not path.exists()
        with path.open("rb") as file:
            start = file.read(200)
    except OSError:
        return False
    return not start or (start.startswith(b"<") and b"<testsuite" in start)


def junit(results: Sequence[CaseResult], device: str) -> bytes:
    counts = Counter(result.outcome.status for result in results)
    totals = {
        "tests": len(results),
        "failures": counts["failed"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
        "time": round(sum(result.outcome.seconds for result in results), 3),
    }
    root = ElementTree.Element("testsuites")
    suite = _element(root, "testsuite", name="vkiln verify", **totals)
    _element(_element(suite, "properties"), "property", name="device", value=device)
    for result in results:
        outcome = result.outcome
        case = _element(
            suite, "testcase", classname=result.source, name=result.name, time=round(outcome.seconds, 3)
        )
        if outcome.status != "passed":
            tag = "failure" if outcome.status == "failed" else outcome.status
            _element(case, tag, message=outcome.message).text = _NOT_XML.sub("?", result.command)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {k: _NOT_XML.sub("?", str(v)) for k, v in attributes.items()})
