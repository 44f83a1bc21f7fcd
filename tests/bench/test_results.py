"""Stored results, and the figures that tables draw from them."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pyperf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.bench.core import results
from vkiln.bench.core.results import Result, ResultsError
from vkiln.bench.core.tables import all_tables, figure
from vkiln.bench.ops.conv.named_sets import DEEP, FIVE_BY_FIVE
from vkiln.bench.ops.conv.report import highlights
from vkiln.bench.ops.conv.tables import ratios_by_set
from vkiln.bench.ops.conv.unseen import UNSEEN

SAMPLE = Path(__file__).with_name("results-format-1.json")


def result(suite, axes, seconds, **metadata):
    metadata |= {"name": f"{suite} {axes} {metadata}", "suite": suite, "axes": json.dumps(axes)}
    return Result(pyperf.Benchmark([pyperf.Run([seconds], metadata=metadata, collect_metadata=False)]))


def test_format_1_still_opens_also_as_windows_saves_it(tmp_path):
    (copy := tmp_path / "copy.json").write_bytes(
        b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n")
    )
    for path in SAMPLE, copy:
        sync, graph = results.load(path)
        assert (sync.suite, sync.axes, list(sync.shaders)) == (
            "dispatch",
            {"mode": "sync", "steps": 0},
            ["probe_count"],
        )
        assert graph.seconds < sync.seconds


def test_a_newer_format_is_refused_by_name_and_kept(tmp_path):
    (path := tmp_path / "new.json").write_text(
        SAMPLE.read_text().replace('"vkiln_format":1', '"vkiln_format":2')
    )
    with pytest.raises(ResultsError, match="format 2"):
        results.save(results.load(SAMPLE), path)


def test_another_tools_results_open_but_are_not_replaced(tmp_path):
    path = tmp_path / "theirs.json"
    pyperf.Benchmark([pyperf.Run([2.0], metadata={"name": "theirs"}, collect_metadata=False)]).dump(str(path))
    assert [(each.name, each.seconds) for each in results.load(path)] == [("theirs", 2.0)]
    with pytest.raises(ResultsError, match="stays as it is"):
        results.save(results.load(SAMPLE), path)


@settings(max_examples=150)
@given(
    st.integers(0, 2000),
    st.integers(0, 20),
    st.sampled_from([b"", b"0", b"[]", b"null", b'"', b"\xff", b"-"]),
)
def test_a_damaged_file_is_refused_or_usable(tmp_path_factory, start, length, insert):
    data, path = SAMPLE.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.json"
    start %= len(data)
    path.write_bytes(data[:start] + insert + data[start + length :])
    with suppress(ResultsError):
        assert all(each.seconds > 0 for each in results.load(path))


def test_geometric_means_cover_the_5x5_set_and_pair_like_with_like():
    run = []
    for problem, peer_seconds in *zip(FIVE_BY_FIVE, [8, 0.5, 2, 2], strict=False), ("ic8ih8oc8kh3", 100):
        axes = {"problem": problem, "dtype": "f16", "bias": "none", "post_ops": "none", "layout": "nhwc"}
        run.append(result("conv", axes | {"impl": "auto"}, 1))
        run.append(result("conv", axes, peer_seconds, peer="cuDNN"))
        run.append(result("conv", axes | {"layout": "nchw"}, 1000, peer="cuDNN"))
    *_, means = all_tables(run)
    assert [list(row.values()) for row in means.rows] == [["f16 nhwc auto vs cuDNN", 4, "2.00×", "0.50×"]]


def test_a_set_has_one_mean_whichever_kernels_ran_it():
    run = []
    for problem in UNSEEN:
        axes = {"problem": problem, "dtype": "f16", "bias": "none", "post_ops": "none", "layout": "nhwc"}
        shaders = json.dumps({"conv_depthwise" if problem.startswith("g") else "conv_matrix": ""})
        run += [
            result("conv", axes | {"impl": "auto"}, 2, shaders=shaders),
            result("conv", axes, 1, peer="cuDNN"),
        ]
    assert list(highlights(run)) == [
        ("0.50", "×", "f16 nhwc depthwise/matrix vs cuDNN, over 28 unseen layers")
    ]


def test_s8_is_compared_with_f16_where_that_is_compute_bound():
    run = [
        result("ceilings", {"kind": "copy"}, 1, bytes=10),
        result("ceilings", {"kind": "fma"}, 1, flops=10),
    ]
    for problem, flops in zip(DEEP, [1, 1, 1, 1, 9, 9], strict=True):
        axes = {"problem": problem, "bias": "none", "post_ops": "none", "layout": "nhwc", "impl": "glsl"}
        run.append(result("conv", axes | {"dtype": "f16"}, flops, flops=flops, bytes=5, ceiling="fma"))
        run.append(result("conv", axes | {"dtype": "s8"}, 3))
    assert ratios_by_set(run)["the deep set"]["s8 nhwc glsl vs f16, where that is compute-bound"] == [3, 3]


@pytest.mark.parametrize(
    ("value", "text"), [(12345.6, "12,346"), (99.96, "100"), (2, "2.00"), (0.00123, "0.00123")]
)
def test_figures(value, text):
    assert figure(value) == text


def test_compressed_results_are_what_pyperf_reads(tmp_path):
    results.save(results.load(SAMPLE), path := tmp_path / "out.json.gz")
    assert [each.name for each in results.load(path)] == pyperf.BenchmarkSuite.load(
        str(path)
    ).get_benchmark_names()
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ResultsError, match="Cannot read"):
        results.load(path)


def test_a_path_that_cannot_be_written_is_refused_before_the_run():
    with pytest.raises(ResultsError, match="not a writable folder"):
        results.require_replaceable(SAMPLE / "below" / "out.json")


def test_tables_of_stored_results_need_no_vulkan():
    script = (
        "import sys; from vkiln.bench.core.discovery import modules; modules('suite'); print(*sys.modules)"
    )
    assert "vulkan" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


@pytest.mark.parametrize("timed", [0, 2])
def test_what_was_not_timed_is_stored_without_local_paths(tmp_path, timed):
    reason = f"{Path.cwd() / 'cases.py'} has no such kernel"
    outcomes = [*results.load(SAMPLE)[:timed], results.Untimed("µ", "failed", reason, 2)]
    results.save(outcomes, path := tmp_path / "out.json")
    run = results.load_run(path)
    assert len(run.results) == timed
    assert run.untimed == [results.Untimed("µ", "failed", "cases.py has no such kernel", 2)]
    assert len(pyperf.BenchmarkSuite.load(str(path))) == max(timed, 1)
    path.write_text(path.read_text().replace('"failed"', '"lost"'))
    with pytest.raises(ResultsError, match="damaged"):
        results.load(path)
