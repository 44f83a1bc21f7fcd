"""What git knows of a commit, and the order of commits when git is no longer at hand."""

import heapq
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

ABBREVIATION = 12
ANCESTORS = 50  # enough to bridge the commits of one push, which may all bear the same time


@dataclass(frozen=True)
class Commit:
    name: str  # as in results: a hash, perhaps with "-dirty"; "unknown"; or the user's own label
    time: float  # when it was committed or, if git does not know it, measured
    subject: str = ""
    ancestors: tuple[str, ...] = ()  # abbreviated

    @property
    def is_clean(self) -> bool:
        return self.name != "unknown" and not self.name.endswith("-dirty")

    @property
    def short(self) -> str:
        return re.sub(r"^([0-9a-f]{8})[0-9a-f]{32,}", r"\1", self.name)


def look_up(name: str) -> Commit | None:
    """The commit of that name in the current folder's repository."""
    clean = name.removesuffix("-dirty")
    full = _git("rev-parse", "--verify", "--end-of-options", f"{clean}^{{commit}}").strip()
    header, _, message = _git("cat-file", "commit", full).partition("\n\n")
    if not (time := re.search(r"^committer .* (\d+) \S+$", header, re.MULTILINE)):
        return None
    # A shallow clone hides the parents from rev-list, but the commit itself still names them.
    ancestors = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
    ancestors += _git("rev-list", "--first-parent", f"--max-count={ANCESTORS}", full, "--").split()
    name = full + name.removeprefix(clean)
    short = dict.fromkeys(each[:ABBREVIATION] for each in ancestors if each != name)
    return Commit(name, int(time[1]), message.partition("\n")[0], tuple(short))


def in_order(commits: Iterable[Commit]) -> list[Commit]:
    """Each commit once: after its ancestors, and otherwise by time."""
    # One job may have known less than another, from a shallow clone or none.
    best = {each.name: each for each in sorted(commits, key=lambda each: (len(each.ancestors), -each.time))}
    known = {name[:ABBREVIATION]: name for name, each in best.items() if each.is_clean}
    waits = {
        name: {known[short] for short in each.ancestors if short in known} for name, each in best.items()
    }
    descendants = defaultdict(list)
    for name, ancestors in waits.items():
        for ancestor in ancestors:
            descendants[ancestor].append(name)

    ready = sorted((best[name].time, name) for name, ancestors in waits.items() if not ancestors)
    ordered = []
    while ready:
        _, name = heapq.heappop(ready)
        ordered.append(best.pop(name))
        for descendant in descendants[name]:
            waits[descendant].remove(name)
            if not waits[descendant]:
                heapq.heappush(ready, (best[descendant].time, descendant))
    return ordered + sorted(best.values(), key=lambda each: each.time)  # only edited files form a cycle


def _git(*words: str) -> str:
    try:
        done = subprocess.run(["git", *words], capture_output=True, encoding="utf-8", errors="replace")
    except (OSError, ValueError):
        return ""
    return "" if done.returncode else done.stdout
