"""A report leads with what is wrong, and then with what is slowest."""

import re

import pytest

from vkiln.bench.cli import main
from vkiln.bench.core.results import Untimed, save
from vkiln.bench.gate import wording
from vkiln.bench.gate.comparison import compare
from vkiln.bench.report.content import Report
from vkiln.bench.report.markdown import markdown

UNTIMED = [
    Untimed("user case=absent", "skipped", "it needs f64"),
    Untimed("user case=crashes", "failed", "no such\nbinding", 2),
    Untimed("user case=theirs peer=other", "wrong", "the peer is off by one"),
    Untimed("user case=<i>off", "wrong", "3 of 8 values are wrong", 1),
]


@pytest.fixture
def kernels(made_up):
    """Makes the ceilings, and cases that take these seconds where 1 is the least possible."""

    def make(seed=0, **seconds):
        def result(suite, axis, value, time, **more):
            about = {"suite": suite, "axes": {axis: value}, "vkiln_format": 1, "seed": seed}
            return made_up(f"{suite} {axis}={value}", time, flops=1000, **about, **more)

        cases = (result("user", "case", name, time, ceiling="fma") for name, time in seconds.items())
        return [result("ceilings", "kind", "fma", 1), *cases]

    return make


@pytest.fixture
def reported(tmp_path):
    """Gives the page's body and the summary."""

    def report(new, old=()):
        save(new, tmp_path / "new.json")
        if old:
            save(old, tmp_path / "old.json")
        baseline = ["--baseline", str(tmp_path / "old.json")] if old else []
        assert main(["report", str(tmp_path / "new.json"), *baseline]) == 0
        page, summary = ((tmp_path / f"report.{kind}").read_text("utf-8") for kind in ("html", "md"))
        return page.partition("<body>")[2], summary

    return report


def test_the_order_of_findings(kernels, reported):
    new = [*kernels(slowed=4, impossible=0.5, idle=50), *UNTIMED]
    for text in reported(new, kernels(seed=1, slowed=2, impossible=0.5, idle=50)):
        order = [
            "1 wrong result, 1 failure, 1 regression, 1 bad measurement.",
            "3 of 8 values are wrong",
            "no such binding",
            "case=slowed",
            "No kernel can pass its ceiling",
            "2 skipped, or failed in a peer",
            "Furthest below a ceiling",
            "the fastest kernel, at 25%",
        ]
        places = [text.index(words) for words in order]
        assert places == sorted(places)
        assert re.search(r"case=(\w+)", text.partition("Furthest below a ceiling")[2])[1] == "idle"
        assert text.count("3 of 8 values are wrong") == 1


def test_a_report_is_as_unsure_as_the_terminal(made_up, reported):
    old, new = ([made_up("noisy", 1, between=0.05, seed=seed)] for seed in (1, 2))
    comparison = compare(old, new)
    assert comparison.outcome == "unsure"
    for text in reported(new, old):
        assert all(each in text for each in wording.summary(comparison).split(". "))
        assert all(each in text for each in wording.remarks(comparison))
        assert "1 undecided" in text and "No regression found" not in text and "✅" not in text


def test_a_run_in_which_nothing_was_timed(reported):
    page, summary = reported(UNTIMED)
    assert all("1 wrong result, 1 failure." in text and "it needs f64" in text for text in (page, summary))
    assert "<i>off" not in page and "`user case=<i>off`" in summary


def test_a_sound_run_raises_no_alarm(kernels, reported):
    page, summary = reported([*kernels(good=2), UNTIMED[0]])
    assert "banner" not in page and "❌" not in summary and "❔" not in summary


def test_the_last_file_decides_whether_a_case_failed(kernels):
    failed, timed = [Untimed("user case=a", "wrong", "off", 1)], kernels(a=0.5)
    assert Report({"1": timed, "2": failed}).headline == "1 wrong result."
    assert Report({"1": failed, "2": timed}).headline == "1 bad measurement."


def test_a_cut_table_keeps_the_worst_rows(kernels):
    summary = markdown(Report({"a": kernels(**{f"k{n}_": 2 * 1.01**n for n in range(300)})}))
    table = summary.partition("Each kernel against its ceiling")[2].partition("</details>")[0]
    kept = [int(number) for number in re.findall(r"case=k(\d+)_", table)]
    assert 299 in kept[:2] and min(kept) > 150
    assert f"has {300 - len(kept)} more: none further below its ceiling." in table


def test_a_cut_says_which_verdicts_it_left_out():
    untimed = [Untimed(f"case {n}", "failed" if n else "wrong", "why " * 50, 1) for n in range(500, -1, -1)]
    summary = markdown(Report({"a": untimed}))
    assert "| wrong | case 0 |" in summary
    assert f"more: {500 - summary.count('| failed |')} failed." in summary
