"""Tuning files: what they hold, what they refuse, and which winner a device gets."""

import codecs
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.cli import main
from vkiln.runtime import tuning_format
from vkiln.runtime.tuning_device import winner_of
from vkiln.runtime.tuning_format import TunedDevice, TunedDispatch, Winner, decode, encode

SOURCE = """#version 460
#extension GL_KHR_shader_subgroup_basic : require
layout(constant_id = 4) const uint THREADS = 1;
layout(local_size_x_id = 4) in;
layout(binding = 0) buffer X { uint x[]; };
void main() { x[0] = VALUE; }
"""
MANIFEST = """[k]
source = "k.comp"
axes.way = { plain = { VALUE = 1 }, subgroups = { VALUE = "gl_SubgroupSize" } }
"""
DISPATCH = TunedDispatch("k", {"N": 1}, "ab", "main", {}, ((0, 64),), 0, 0, False, (64, 1, 1), (2, 1, 1))
WINNER = Winner(
    "p", TunedDevice("GPU", "1.0", 1, 2, 3), {"N": 1}, 0.5, "2030-01-31T12:00:00Z", "", (DISPATCH,)
)
FILE = Path("tuning.json")

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | texts
winners = st.builds(
    replace,
    st.just(WINNER),
    problem=st.sampled_from("pq") | texts,
    config=st.dictionaries(texts, scalars | st.tuples(scalars, scalars), max_size=2),
    date=st.sampled_from(["2030-01-31T12:00:00Z", "2031-01-01T00:00:00Z"]),
)


def build(folder, source=SOURCE, manifest=MANIFEST):
    (folder / "k.comp").write_text(source)
    (folder / "kernel.toml").write_text(manifest)
    assert main(["build", str(folder), "-o", str(folder / "out"), "-j", "1"]) == 0


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    build(folder := tmp_path_factory.mktemp("tuned"))
    return folder


@pytest.fixture
def tuning(built, tmp_path):
    return vkiln.Tuning(shutil.copytree(built, tmp_path / "project") / "tuning.json")


@pytest.fixture
def store(dev, tuning):
    """Records a winner as if it had been measured on a device that differs from this one in `device`."""

    def record(threads, way="plain", dispatch=None, **device):
        library = vkiln.Library(tuning.path.parent / "out")
        kernel = dev.kernel(library.get("k", way=way), {"THREADS": threads})
        call = kernel.bind(x=dev.array(np.zeros(1, np.uint32)), groups=3)
        winner = winner_of(dev, "p", {"THREADS": threads}, call, 1e-3)
        dispatches = (replace(winner.dispatches[0], **dispatch or {}),)
        tuning.record(replace(winner, device=replace(winner.device, **device), dispatches=dispatches))

    return record


def test_the_closest_winner_is_chosen_and_says_how_close_it_is(dev, tuning, store):
    nothing = tuning.best(dev, "p", default={"THREADS": 7})
    assert (nothing, nothing.match, nothing.winner) == ({"THREADS": 7}, "none", None)
    steps = {
        "other_vendor": {"vendor_id": 1},
        "same_vendor": {"device_id": 99},
        "same_device": {"driver_version": 12345},
        "exact": {},
    }
    for threads, (match, device) in enumerate(steps.items(), 1):
        assert tuning.best(dev, "p", at_least=match).match == "none"
        store(threads, **device)
        config = tuning.best(dev, "p")
        assert (config, config.match) == ({"THREADS": threads}, match)
    [dispatch] = config.winner.dispatches
    assert (dispatch.constants, dispatch.workgroup_size, dispatch.groups) == (((4, 4),), (4, 1, 1), (3, 1, 1))
    with pytest.raises(KeyError, match="No winner gives 'THREADS'"):
        tuning.best(dev, "unknown")["THREADS"]


@pytest.mark.parametrize(
    ("dispatch", "reason"),
    [
        ({"constants": ((4, 1 << 20),)}, "maxComputeWorkGroup"),
        ({"subgroup_size": 256}, "needs subgroups of 256"),
        ({"assumed_subgroup_size": 256}, "checked only with subgroups of 256"),
    ],
)
def test_a_winner_that_does_not_suit_the_device_is_passed_over(dev, tuning, store, dispatch, reason):
    store(1, vendor_id=1)
    store(2, dispatch=dispatch, device_id=99)
    config = tuning.best(dev, "p")
    assert config == {"THREADS": 1} and reason in config.skipped[0]


def test_only_a_shader_with_subgroups_assumes_their_size(dev, tuning, store):
    for way, size in ("plain", 0), ("subgroups", dev.info.subgroup_size):
        store(1, way)
        assert [winner.dispatches[0].assumed_subgroup_size for winner in tuning.winners] == [size]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"source": SOURCE.replace("x[0]", "x[1]")}, "k way=plain has changed"),
        ({"manifest": f"{MANIFEST}constants.THREADS = 2"}, "manifest's constants"),
        ({"manifest": MANIFEST.replace("plain", "simple")}, "is not in the library"),
        ({"manifest": f"{MANIFEST}axes.UNUSED = [1]"}, "other axes"),
    ],
)
def test_a_winner_for_a_changed_shader_is_out_of_date(dev, tuning, store, edit, reason):
    store(8)
    tuning.record(replace(WINNER, dispatches=(replace(DISPATCH, kernel="of_another_library"),), problem="q"))
    build(tuning.path.parent, **edit)
    with pytest.warns(vkiln.TuningWarning, match=f"out of date: .*{reason}"):
        assert tuning.best(dev, "p").match == "none"
    tuning.prune(vkiln.Library(tuning.path.parent / "out"))
    assert [winner.problem for winner in tuning.winners] == ["q"]


@pytest.mark.filterwarnings("error")
def test_the_library_is_found_after_a_merge_or_a_move(dev, tuning, store, tmp_path):
    store(8)
    (merged := vkiln.Tuning(tmp_path / "elsewhere" / "all.json")).merge(tuning.path)
    assert merged.best(dev, "p") == {"THREADS": 8}
    moved = tuning.path.parent.rename(tmp_path / "moved")
    assert vkiln.Tuning(moved / "tuning.json").best(dev, "p") == {"THREADS": 8}
    with pytest.warns(vkiln.TuningWarning, match="cannot be checked"):
        assert merged.best(dev, "p") == {"THREADS": 8}
    assert merged.best(dev, "p", moved / "out") == {"THREADS": 8}
    with pytest.raises(vkiln.TuningError, match="There is no tuning file"):
        merged.merge(tmp_path / "misspelt.json")


def test_concurrent_runs_lose_nothing_and_reading_needs_only_the_base_install(tmp_path):
    (path := tmp_path / "tuning.json").write_bytes(encode([WINNER]))
    program = f"""
import dataclasses, sys, vkiln
tuning = vkiln.Tuning({str(path)!r})
winner = tuning.winners[0]
assert not {{"filelock", "jinja2", "rich", "scipy", "vulkan"}} & sys.modules.keys()
for i in range(15):
    tuning.record(dataclasses.replace(winner, problem=f"{{sys.argv[1]}}{{i}}"))
"""
    runs = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "abc"]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert len(vkiln.Tuning(path).winners) == 46


@settings(max_examples=50)
@given(st.lists(winners, max_size=4))
def test_winners_come_back_in_any_order_and_however_the_file_was_saved(some):
    data = encode(some)
    assert encode(reversed(some)) == data == encode(decode(data, FILE))
    assert set(map(repr, decode(data, FILE))) <= set(map(repr, some))
    newest = {w.problem: w.date for w in sorted(some, key=lambda w: w.date)}
    assert {w.problem: w.date for w in decode(data, FILE)} == newest
    for saved in codecs.BOM_UTF8 + data, data.replace(b"\n", b"\r\n\r\n"), data.decode().encode("utf-16"):
        assert decode(saved, FILE) == decode(data, FILE)


@given(st.data(), st.recursive(scalars | st.floats() | st.integers(), st.lists) | st.just({}))
def test_any_value_in_any_place_is_read_or_refused(data, value):
    holder = file = json.loads(encode([WINNER]))
    while True:
        key = data.draw(st.sampled_from(list(holder if isinstance(holder, dict) else range(len(holder)))))
        if not (holder[key] and isinstance(holder[key], dict | list) and data.draw(st.integers(0, 4))):
            break
        holder = holder[key]
    holder[key] = value
    try:
        found = decode(json.dumps(file).encode(), FILE)
    except vkiln.TuningError as error:
        assert "tuning.json" in str(error)
    else:
        assert decode(encode(found), FILE) == found


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"benchmarks": []}', "not a tuning file"),
        (b"\xff\xfe\x00\xd8 not text", "damaged"),
        (b"[" * 3000, "nested too deeply|damaged"),
        (b" " * 5001, "the limit for a tuning file"),
        (encode([WINNER])[:-9], "damaged"),
        (encode([WINNER]).replace(b'"version": 1', b'"version": 2'), "Upgrade vkiln"),
        (encode([WINNER]).replace(b'"seconds"', b'"note": 1, "seconds"'), "unknown key 'note'"),
        (encode([WINNER]).replace(b'"seconds"', b'"date": "", "seconds"'), "'date' is repeated"),
        (encode([WINNER]).replace(b'    "config"', b'<<<<<<< HEAD\n    "config"'), "conflict markers"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_and_never_overwritten(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(tuning_format, "MAX_BYTES", 5000)
    (path := tmp_path / "tuning.json").write_bytes(data)
    with pytest.raises(vkiln.TuningError, match=message):
        vkiln.Tuning(path).record(WINNER)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [data]


@pytest.mark.parametrize("data", [b"", b"\r\n", codecs.BOM_UTF8])
def test_an_empty_file_has_no_winners(data):
    assert decode(data, FILE) == ()
