"""The README, the manual and the published reports quote what the stored results give."""

import re
from pathlib import Path

import pytest

from vkiln.bench.core.results import load_run, peers_of, select
from vkiln.bench.core.tables import figure, micros, times
from vkiln.bench.report.content import Report
from vkiln.bench.report.markdown import markdown

ROOT = Path(__file__).parents[3]
NUMBER = r"(?<![\w.,])\d+(?:,\d{3})*(?:\.\d+)?(?![\w.])"


@pytest.fixture(scope="module")
def reports():
    paths = (ROOT / "results" / f"{name}.json" for name in ("h200", "lavapipe"))
    return {path.stem: Report({path.name: load_run(path)}) for path in paths}


def section(page, title):
    return (ROOT / page).read_text("utf-8").partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def rows(text):
    """The cells of each row of the text's tables, less their headings."""
    tables = re.findall(r"^\|---.*\n((?:\|.*\n)+)", f"{text}\n", re.MULTILINE)
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for table in tables for line in table.splitlines()
    ]


def test_the_readmes_table(reports):
    h200 = reports["h200"]

    def beside(peer, suite, **axes):
        (ours,) = select(h200.results, suite, **axes)
        return ours, peers_of(ours, h200.results)[peer]

    conv = beside("cuDNN", "conv", problem="mb32ic64ih64oc64kh5ph2", layout="nhwc")
    timed = [
        beside("PyTorch", "mlp", op="train", width=64, batch=16384, impl="matrix"),
        *(beside("slangpy", "dispatch", mode=mode, steps=0) for mode in ("sync", "stream")),
    ]
    speeds = {each.job: each for each in h200.peer_comparisons if each.peer == "cuDNN"}
    means = [speeds[f"conv f16 {layout} matrix"] for layout in ("nhwc", "nchw")]
    builds = select(reports["lavapipe"].results, "build", job="glsl", variants=1020)
    table = rows(section("README.md", "Speed"))
    assert [re.findall(NUMBER, " ".join(row[1:])) for row in table] == [
        [figure(each.flops / each.seconds / 1e12) for each in conv],
        [f"{each.speed:.2f}" for each in means],
        *([micros(each.seconds) for each in pair] for pair in timed),
        [figure(each.seconds) for tool in ("vkiln", "ninja") for each in builds if each.has(tool=tool)],
    ]
    assert all(f"all {len(each.pairs)} " in table[1][0] for each in means)
    assert all(times(each.speed) in section("docs/performance.md", "Convolution") for each in means)


@pytest.mark.parametrize(
    "title", ["Dispatch", "Convolution", "Post-ops on their own", "MLP", "ResNet-18", "Start-up"]
)
def test_each_figure_in_the_manuals_tables_is_in_the_report(reports, title):
    report = reports["h200"]
    cells = (cell for table in report.tables(report.merged) for row in table.rows for cell in row.values())
    printed = set(re.findall(NUMBER, " ".join(map(str, cells))))
    table = rows(section("docs/performance.md", title))
    quoted = {
        number for row in table if "FMA" not in row[0] for number in re.findall(NUMBER, " ".join(row[1:]))
    }
    assert quoted and quoted <= printed


@pytest.mark.parametrize("name", ["h200", "lavapipe"])
def test_the_published_summary_is_current(reports, name):
    summary = markdown(reports[name])
    assert (ROOT / "results" / f"{name}.md").read_text("utf-8") == summary
    assert "auto" not in summary
