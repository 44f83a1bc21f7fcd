"""Figures, files and verdicts, which need no driver."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.bench.stats import results, summary
from vkiln.bench.stats.comparison import compare
from vkiln.bench.stats.figures import common_figures
from vkiln.bench.stats.results import PipelineStats, Stats, StatsError, Subject

BASELINES = sorted((Path(__file__).parents[3] / "results" / "stats").glob("*.json"))
SKIPPED, FAILED = Subject("skipped", "It needs more."), Subject("failed", "It crashed.")


def compiled(label="a", **figures):
    return Subject(pipelines={label: PipelineStats({"registers": 100, "spills": 0} | figures)})


def stats(device="GPU", driver="1", robust=True, **subjects):
    return Stats(device, driver, robust, {name: each for name, each in subjects.items() if each})


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        (compiled(), compiled(), 0),
        (compiled(), compiled(registers=110), 0),
        (compiled(), compiled(registers=111), 1),
        (compiled(), compiled(registers=50), 0),
        (compiled(), compiled(spills=1), 1),
        (compiled(spills=9), compiled(spills=9), 0),
        (compiled(spills=9), compiled(spills=10), 1),
        (compiled(scratch=0), compiled(), 1),
        (compiled(), SKIPPED, 1),
        (compiled(), FAILED, 1),
        (compiled(), compiled("another variant"), 0),
        (compiled(), compiled("another variant", spills=1), 1),
        (compiled(), None, 0),
        (SKIPPED, FAILED, 1),
        (FAILED, FAILED, 0),
        (FAILED, compiled(), 0),
        (None, compiled(), 0),
        (None, compiled(scratch=4), 1),
        (None, SKIPPED, 0),
        (None, FAILED, 1),
    ],
)
def test_verdicts(before, after, status):
    old, new = stats(a=before, steady=compiled()), stats(a=after, steady=compiled())
    assert summary.verdict(new, compare(old, new, 0.1))[0] == status


def test_doing_nothing_is_no_pass():
    new = stats(b=compiled())
    assert summary.verdict(new, compare(stats(a=compiled()), new, 0.1))[0] == 2
    assert summary.verdict(stats(a=SKIPPED), None)[0] == 2


@pytest.mark.parametrize("other", [{"device": "another"}, {"robust": False}])
def test_another_device_is_not_compared(other):
    with pytest.raises(StatsError, match="Nothing was compared"):
        compare(stats(a=compiled()), stats(a=compiled(), **other), 0.1)


@pytest.mark.parametrize("show", [summary.as_text, summary.as_markdown])
def test_another_driver_is_named_and_still_fails(show):
    new = stats(driver="Mesa 26", a=compiled(spills=2))
    shown = show(new, compare(stats(driver="Mesa 25", a=compiled(), b=compiled()), new, 0.1))
    for words in [
        "from Mesa 25, and this run from Mesa 26",
        "spills 0 → 2",
        "1 regression ",
        "has them: 1 (b)",
    ]:
        assert words in shown


def test_markdown_keeps_names_as_text_and_fits_a_comment():
    many = stats(**{f"<b>|@all {i}": FAILED for i in range(5000)})
    shown = summary.as_markdown(many, None)
    assert r"| `<b>\|@all 0` | failed |" in shown
    assert len(shown) < 65_536
    assert f"And {5000 - shown.count('| failed |')} more" in shown


def test_names_of_other_drivers():
    nvidia = {"Register Count": 32, "Binary Size": 640, "Local Memory Size": (1 << 36) + 16, "Stack Size": 0}
    assert common_figures(nvidia) == {"registers": 32, "code_size": 640, "scratch": 16}
    assert common_figures({"Spill Count": 3, "Cycle Count": 9}) == {"spills": 3}


def test_committed_baselines_read_back_however_they_were_saved():
    assert len(BASELINES) == 3
    for path in BASELINES:
        text = path.read_text(encoding="utf-8")
        for saved in [text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")]:
            assert results.decode(saved).encode() == text.encode()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"vkiln_stats": 1', '"vkiln_stats": 2', "format is 2"),
        ('"registers": 100', '"registers": NaN', "'registers' = nan"),
        ('"registers": 100', '"Registers": 100', "'Registers'"),
        ('"registers": 100', '"spills": 5', "'spills' twice"),
        ('"compiled"', '"skipped"', "status 'skipped' and 1 pipelines"),
        ('"raw": {}', '"raw": ' + "[" * 100_000, "recursion"),
    ],
    ids=range(6),
)
def test_a_damaged_file_is_refused(tmp_path, old, new, cause):
    (path := tmp_path / "stats.json").write_text(stats(a=compiled()).encode().decode().replace(old, new))
    with pytest.raises(StatsError, match=cause):
        results.read(path)


@given(
    st.data(), st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just({}) | st.just([])
)
def test_any_value_anywhere_is_refused_or_usable(data, value):
    good = stats(a=compiled(), b=SKIPPED)
    parent = document = json.loads(good.encode())
    while isinstance(child := parent[key := data.draw(st.sampled_from(sorted(parent)))], dict) and child:
        if data.draw(st.booleans()):
            break
        parent = child
    parent[key] = value
    try:
        read = results.decode(json.dumps(document).encode())
    except ValueError:
        return
    with suppress(StatsError):
        assert "GPU" in summary.as_text(good, compare(read, good, 0.1))
