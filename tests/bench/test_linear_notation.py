import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.bench.core import options
from vkiln.bench.core.case import check
from vkiln.bench.ops.linear import notation
from vkiln.bench.verify import coverage
from vkiln.bench.verify.case_runner import Outcome
from vkiln.bench.verify.sweep import Selection
from vkiln.kernels.launch import open_library
from vkiln.runtime.tuning_device import winner_of


def test_a_word_gives_the_sizes_types_and_chain():
    spec, problem = notation.parse("Linear:50-30:GLSL:u8:mb14:s32:bias+relu+add:f32:per_oc")
    assert (problem.input_shape, problem.weights_shape) == ((14, 50), (30, 50))
    assert notation.written(spec) == "linear:50-30:mb14:u8:s32:bias:glsl+relu+add:f32:per_oc"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("linear:4x2:mb8", "inputs and the outputs"),
        ("linear:4:mb8", "inputs and the outputs"),
        ("linear:4-2:mb0", "one number of rows"),
        ("linear:4-2:mb8:relu", "follows a plus sign"),
        ("linear:4-2:mb8:s32", "Only its output"),
        ("linear:4-2:mb8+rellu", "relu"),
        ("--dt=f16 linear:4-2:mb8", "one word"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(vkiln.ArgumentError, match=message):
        notation.problems(line.split())


@given(st.lists(st.sampled_from([":mb3", ":f16", ":s8", ":bias", ":glsl", "+relu", ":", "+", "-", "7"])))
def test_any_word_is_refused_or_reads_back(parts):
    with contextlib.suppress(vkiln.ArgumentError):
        spec, _ = notation.parse("linear:4-2" + "".join(parts))
        assert notation.parse(notation.written(spec))[0] == spec


@pytest.mark.parametrize("chain", ["linear:2", "linear:1e-3:-1", "linear:0.5+relu"])
def test_the_post_op_of_the_same_name_is_no_layer(chain):
    assert "linear" not in options.parse(["--attr-post-ops", chain, "2x3x4x5"]).suites


def test_a_winner_serves_any_shape_with_its_rows(dev, tmp_path):
    config, path = {"impl": "glsl", "tile": "2x1w32x2d1"}, tmp_path / "tuning.json"
    (case,) = notation.tuning_cases(["linear:8-8:mb6+add:f32:per_tensor"], None)
    assert case.allows(config)
    work = check(case.configured(config), dev).work
    vkiln.Tuning(path).record(winner_of(dev, case.name, config, work, 1e-3))

    layer = vkiln.Linear(dev, np.eye(8, dtype="f4"), post_ops="add", tuning=path)
    for shape, winner in ((2, 3, 8), case.name), ((5, 8), None):
        x = dev.array(np.ones(shape, "f4"))
        assert (np.asarray(layer(x, [x])) == 2).all()
        assert layer.choice.winner == winner


def test_its_cases_need_not_reach_every_variant_of_the_convolution():
    library = open_library(None)
    ran = Outcome("passed", shaders=[library.get("conv_glsl", **library.variants("conv_glsl")[0]).label])
    for family, answers_for_them in ("conv", True), ("linear", False):
        entry = Selection((family,)).entries(None)[0]
        assert bool(coverage.touched([(entry, ran)], None)) == answers_for_them
