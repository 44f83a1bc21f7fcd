"""benchdnn's files through the commands: skips, layers' names, and networks' totals."""

import json
from types import SimpleNamespace

import pytest

from vkiln.bench.cli import main
from vkiln.bench.core import results
from vkiln.bench.ops.conv import networks
from vkiln.bench.ops.conv.batch import read_batch
from vkiln.runtime.errors import suggest

NETWORK = """
ic4ih6oc4kh3n"net:a*4"
ic4ih6oc4kh3n"net:b"
ic4ih6oc8kh1n"net:c*2"
ic4id6oc4kd3n"net:deep*3"
"""


def totals(tmp_path, text, *options):
    """The rows when a convolution takes a microsecond for each output channel, and twice that in f32."""
    (tmp_path / "file").write_text(text)
    timed = [
        SimpleNamespace(
            axes={"problem": spec.sizes, "dtype": spec.dtype, "post_ops": spec.post_ops},
            metadata=networks.as_metadata(layers),
            seconds=spec.problem.oc * (2e-6 if spec.dtype == "f32" else 1e-6),
        )
        for spec, layers in networks.layers_by_spec(
            read_batch([*options, f"--batch={tmp_path}/file"])
        ).items()
    ]
    keys = "network", "dtype", "layers", "total µs"
    return [tuple(row[key] for key in keys) for row in networks.totals(timed).rows]


def test_a_total_counts_repeats_and_admits_what_it_leaves_out(tmp_path):
    expected = [("net", "f32", "only 7 of 10", "72.0"), ("net", "f16", "only 7 of 10", "36.0")]
    assert totals(tmp_path, NETWORK, "--dt=f32,f16") == expected
    assert totals(tmp_path, f"{NETWORK} --dt=f16 {NETWORK}") == expected


def test_a_file_is_a_network_whose_layers_have_options_of_their_own(tmp_path):
    text = 'ic4ih6oc4kh3 ic4ih6oc4kh3 --dt=f16 --attr-post-ops=relu ic4ih6oc8kh1n"x*2&y*3"'
    assert totals(tmp_path, text) == [("file", "mixed", "7", "56.0")]


def test_a_benchmark_keeps_names_and_reports_the_total(tmp_path, capsys):
    (tmp_path / "file").write_text(NETWORK)
    quickly = ["--processes=1", "--samples=1", "--sample-time=0.001"]
    assert main([f"--batch={tmp_path}/file", *quickly, "-o", f"{tmp_path}/out.json"]) == 0
    printed = capsys.readouterr().out
    for text in "net:a*4, net:b", "only 7 of 10", "1 for 3-D convolution":
        assert text in printed
    stored = json.dumps([each.metadata.get("layers") for each in results.load(tmp_path / "out.json")])
    assert "net:c*2" in stored


@pytest.mark.parametrize("command", [[], ["verify"], ["verify", "--list"]])
def test_a_run_in_which_everything_is_skipped_fails(capsys, command):
    assert main([*command, "--dir=BWD_D,BWD_W", "ic4ih6oc4kh3"]) == 2
    assert "2 for the backward pass" in capsys.readouterr().err


def test_verify_runs_a_quantised_layer_and_counts_the_rest(capsys):
    scales, zero_points = "src:common:0.02+wei:per_oc+dst:common:0.05", "src:common:128+dst:common:10"
    words = ["--dt=u8:s8:u8,f64", f"--attr-scales={scales}", f"--attr-zero-points={zero_points}"]
    assert main(["verify", "-j1", "--impl=glsl", *words, 'ic4ih6oc8kh3ph1n"a"']) == 0
    printed = capsys.readouterr().out
    assert "1 for the type f64\n1 cases: 1 passed" in printed
    assert "proved little" not in printed


@pytest.mark.parametrize("word", ["gelu", "selu", "sigmoid", "relu6", "log2", "softplus", "--skip-impl"])
def test_only_spellings_are_suggested(word):
    assert "Did you mean" not in suggest(word, ["elu", "relu", "hardsigmoid", "log", "soft_relu", "--impl"])
