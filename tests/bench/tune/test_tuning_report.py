import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from matplotlib.figure import Figure

from vkiln.bench.report.output import ReportError
from vkiln.bench.tune import report, summary
from vkiln.bench.tune.measurement import Measurement, Tuned
from vkiln.bench.tune.page import chart


def candidate(rows, kind, **fields):
    return Measurement({"ROWS": rows, "kind": kind}, cost=0.5, **fields)


MEASURED = [
    candidate(1, "a", seconds=5e-3, final_samples=[4e-3, 4e-3, 9e-3]),
    candidate(2, "a", seconds=2.2e-3, final_samples=[2e-3] * 3),
    candidate(4, "a", seconds=1e-3, final_samples=[3e-3] * 3),  # lucky in the search
    candidate(1, "b", seconds=0.1, dropped_early=True),
    candidate(2, "b", status="wrong", reason="y[3] is 1,\nnot 2"),
    candidate(4, "b", status="wrong", reason="y[0] is NaN"),
    candidate(8, "b", status="timeout", reason="No answer in 5 s"),
]
TUNED = Tuned("blur", "GPU", "1.0", {"ROWS": [8, 4, 2, 1], "kind": ["a", "b"]}, MEASURED[0].config, MEASURED)


def test_the_text_has_the_gain_the_ranking_and_the_reasons():
    text = report.as_text(TUNED)
    assert "2.00× as fast as the default" in text
    assert "Tried 7 in 3.5 s, of which 3 failed." in text
    assert re.findall(r"% +(ROWS=\d kind=\w)", text) == [
        f"ROWS={rows} kind={kind}" for rows, kind in ["2a", "4a", "1a", "1b"]
    ]
    assert re.search(r"2 +gave a wrong result +ROWS=2 kind=b +y\[3\] is 1, not 2", text)
    assert re.search(r"1 +hung", text)
    assert re.search(r"1 +was too slow", text)


def test_the_default_is_shown_wherever_it_came():
    rows = summary.ranking(TUNED, 1).rows
    assert [(row["rank"], row["vs best"]) for row in rows] == [(1, "+0.0%"), (3, "+100.0%")]


def test_times_from_the_search_and_the_final_are_never_compared():
    tuned = replace(TUNED, measurements=[*MEASURED, candidate(8, "a", seconds=2.5e-3)])
    rows = summary.ranking(tuned, 4).rows
    assert [(row["configuration"][:6], row["vs best"]) for row in rows] == [
        ("ROWS=2", "+0.0%"),
        ("ROWS=4", "+50.0%"),
        ("ROWS=8", "+150.0%"),
        ("ROWS=1", "+100.0%"),
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"default_config": MEASURED[1].config}, "The default is the fastest"),
        ({"default_config": MEASURED[4].config}, "The default gave a wrong result."),
        ({"measurements": MEASURED[1:]}, "The winner takes"),
        ({"measurements": MEASURED[3:]}, "no winner yet"),
        ({"measurements": MEASURED[4:]}, "No candidate is right."),
        ({"measurements": []}, "No candidate is right."),
    ],
)
def test_every_outcome_is_reported_in_every_format(changes, words, tmp_path):
    tuned = replace(TUNED, **changes)
    assert words in report.as_text(tuned)
    for path in tmp_path / "a.md", tmp_path / "a.HTML":
        report.write(path, [tuned])
        assert words in path.read_text(encoding="utf-8")


def test_a_plot_has_the_best_time_of_each_value_in_numerical_order():
    axes = Figure().subplots()
    chart(TUNED, "ROWS").draw(axes)
    _, best, default, winner = (line.get_xydata().tolist() for line in axes.lines)
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["1", "2", "4"]
    assert (best, default, winner) == ([[0, 5e-3], [1, 2.2e-3], [2, 1e-3]], [[0, 5e-3]], [[1, 2.2e-3]])


def test_tuples_read_the_same_after_json():
    config = {"size": (8, 4), "flag": True}
    assert (
        summary.spelled(config) == summary.spelled(json.loads(json.dumps(config))) == "size=[8,4] flag=true"
    )


def test_users_text_stays_text(tmp_path):
    text = "<script>|$x^$\x1b[2J"
    measured = [
        Measurement({text: text}, seconds=1, final_samples=[1]),
        Measurement({text: None}, status="error", reason=text),
    ]
    tuned = Tuned(text, text, text, {text: [text, None]}, {text: None}, measured)
    assert "\x1b" not in report.as_text(tuned)

    report.write(tmp_path / "a.html", [tuned])
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert tags.count("svg") == 1
    assert "script" not in tags

    report.write(tmp_path / "a.md", [tuned])
    assert "<script>" not in re.sub("`.*?`", "", (tmp_path / "a.md").read_text(encoding="utf-8"))


def test_only_an_earlier_report_is_replaced(tmp_path):
    path = tmp_path / "notes.md"
    report.write(path, [TUNED])
    report.write(path, [TUNED])
    path.write_text("mine")
    with pytest.raises(ReportError, match="not an earlier report"):
        report.write(path, [TUNED])
    assert path.read_text() == "mine"
    with pytest.raises(ReportError, match=r"\.html or \.md"):
        report.check(tmp_path / "a.pdf")
