"""`python -m bench report`: its Markdown, its picture and where they go."""

import html
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from vkiln.bench.cli import main
from vkiln.bench.gate.comparison import compare
from vkiln.bench.report.content import Report
from vkiln.bench.report.markdown import markdown, text

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_the_summary_leads_with_the_verdict(written):
    summary = (written.folder / "report.md").read_text()
    assert re.search(
        r"\*\*Regression at a threshold of 5%: 1 slower(?s:.*?)\| slower .*\+2[45]\.\d%", summary
    )
    assert all(f"<summary>{title}" in summary for title in ["Shaders", "Dispatch", "Variant", "Speed beside"])
    rendered = GITHUB.render(summary)
    assert written.odd in html.unescape(rendered)
    assert not re.search("<b |<em>|<a |@me", re.sub("<code>.*?</code>", "", rendered))


@given(st.text("ab1 _*`|\\<>&#@:[]()!~$.-/w=", min_size=1).map(str.strip).filter(bool))
def test_any_text_stays_text_in_a_cell(words):
    rendered = GITHUB.render(f"| a | b |\n|---|---|\n| {text(words, in_table=True)} | end |")
    first, second = re.findall("<td>(?:<code>)?(.*?)(?:</code>)?</td>", rendered)
    assert ("<" in first, html.unescape(first), second) == (False, words, "end")


def test_a_summary_of_thousands_fits_a_comment(made_up):
    old, new = (
        [made_up(f"{'long ' * 20}{n}", time, shaders={f"s{n}": time}) for n in range(1000)] for time in (1, 2)
    )
    summary = markdown(Report({"new": new}, compare(old, new)))
    assert len(summary) < 65_536
    assert "1000 slower" in summary and "more." in summary


def test_the_picture(written, tmp_path):
    assert ElementTree.parse(written.folder / "best.svg").getroot().tag.endswith("svg")
    options = ["-o", str(tmp_path), "--picture", str(tmp_path / "best.png"), "--chart", "roofline"]
    for _ in "written", "replaced":
        assert main(["report", written.files[1], *options]) == 0
    assert (tmp_path / "best.png").read_bytes().startswith(b"\x89PNG")


def test_another_tools_results(made_up, stored, tmp_path):
    assert main(["report", stored("timeit.json", [made_up("json_loads", 2e-5, suite="conv")])]) == 0
    for name in "report.html", "report.md":
        assert re.search("json_loads.*20.0 µs", (tmp_path / name).read_text())


def test_the_stored_sample(tmp_path):
    sample = Path(__file__).parent.parent / "results-format-1.json"
    assert main(["report", str(sample), "-o", str(tmp_path / "page.html")]) == 0
    assert "software device" in (tmp_path / "page.md").read_text()


def test_nothing_of_anothers_is_replaced(made_up, stored, tmp_path, capsys):
    (tmp_path / "README.md").write_text("mine")
    assert main(["report", stored("a.json", [made_up("a", 1)]), "-o", str(tmp_path / "README.html")]) == 2
    assert "README.md is not an earlier report" in capsys.readouterr().err
    assert ((tmp_path / "README.md").read_text(), (tmp_path / "README.html").exists()) == ("mine", False)


@pytest.mark.parametrize(
    ("metadata", "options", "message"),
    [
        ({"device": "other"}, [], "different devices"),
        ({"vkiln_format": 1, "suite": "conv"}, [], "metadata is damaged"),
        ({}, ["--picture", "a.gif"], ".svg or .png"),
        ({}, ["--picture", "a.svg"], "allow are: none"),
        ({}, ["--baseline", "absent.json"], "Cannot read absent.json"),
    ],
)
def test_unusable_input(made_up, stored, tmp_path, capsys, metadata, options, message):
    files = stored("a.json", [made_up("a", 1, device="one")]), stored("b.json", [made_up("b", 1, **metadata)])
    assert main(["report", *files, *options]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("report.*"))
