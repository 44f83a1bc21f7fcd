"""The README, the manual and the published reports quote what the stored results give."""

import re
from pathlib import Path
from statistics import geometric_mean

import pytest

from vkiln.bench.core.results import load_run, peers_of, select
from vkiln.bench.core.tables import figure, micros
from vkiln.bench.ops.conv.tables import ratios_by_set
from vkiln.bench.report.content import Report
from vkiln.bench.report.markdown import markdown

ROOT = Path(__file__).parents[3]
NAMES = ["h200", "lavapipe"]
NUMBER = r"(?<![\w.,])\d+(?:,\d{3})*(?:\.\d+)?(?![\w.])"


@pytest.fixture(scope="module")
def reports():
    paths = (ROOT / "results" / f"{name}.json" for name in NAMES)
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
    h200 = reports["h200"].results

    def beside(peer, suite, **axes):
        (ours,) = select(h200, suite, **axes)
        return ours, peers_of(ours, h200)[peer]

    def means(title, *layouts):
        ratios = ratios_by_set(h200)[title]
        names = (
            name for layout in layouts for name in ratios if re.match(rf"f16 {layout} \S+ vs cuDNN", name)
        )
        return [f"{geometric_mean(ratios[name]):.2f}" for name in names]

    linear = beside("cuBLAS", "linear", problem="linear:4096-4096:mb4096")
    timed = [
        beside("PyTorch", "mlp", op="adam", width=64, batch=16384, impl="matrix"),
        *(beside("slangpy", "dispatch", mode=mode, steps=0) for mode in ("sync", "stream")),
    ]
    builds = select(reports["lavapipe"].results, "build", job="glsl", variants=1020)
    assert [re.findall(NUMBER, " ".join(row[1:])) for row in rows(section("README.md", "Speed"))] == [
        means("the unseen set", "nhwc", "nchw"),
        means("the 5×5 set", "nhwc"),
        [micros(each.seconds) for each in beside("cuDNN", "resnet", batch=32, mode="graph")],
        [figure(each.flops / each.seconds / 1e12) for each in linear],
        *([micros(each.seconds) for each in pair] for pair in timed),
        [figure(each.seconds) for tool in ("vkiln", "ninja") for each in builds if each.has(tool=tool)],
    ]


@pytest.mark.parametrize(
    "title", ["Dispatch", "Convolution", "Linear", "Post-ops on their own", "MLP", "ResNet-18", "Start-up"]
)
def test_each_figure_in_the_manuals_tables_is_in_the_report(reports, title):
    tables = reports["h200"].tables(reports["h200"].merged)
    cells = (cell for table in tables for row in table.rows for cell in row.values())
    printed = set(re.findall(NUMBER, " ".join(map(str, cells))))
    table = rows(section("docs/performance.md", title))
    quoted = {
        number for row in table if "FMA" not in row[0] for number in re.findall(NUMBER, " ".join(row[1:]))
    }
    assert quoted and quoted <= printed


@pytest.mark.parametrize("name", NAMES)
def test_the_published_summary_is_current(reports, name):
    summary = markdown(reports[name])
    assert (ROOT / "results" / f"{name}.md").read_text("utf-8") == summary
    assert "auto" not in summary
