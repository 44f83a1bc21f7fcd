"""Conv2d and MLP use the winners that were stored for their descriptors."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.bench.core.case import check
from vkiln.bench.ops.mlp import notation
from vkiln.bench.verify.sweep import Selection
from vkiln.kernels.conv.reference import conv2d
from vkiln.runtime.tuning import TuningWarning
from vkiln.runtime.tuning_device import winner_of

LAYER = "--dt=f16 --stag=nhwc mb2ic8ih9oc8kh3sh2ph1"
GLSL = {"impl": "glsl", "tile": "2x1w32x2d1"}
X = np.random.default_rng(0).integers(-3, 4, (2, 8, 9, 9)).astype(np.float16)
WEIGHTS = np.random.default_rng(1).integers(-2, 3, (8, 8, 3, 3)).astype(np.float16)


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.setenv("VKILN_TUNING", str(tmp_path / "tuning.json"))
    return tmp_path / "tuning.json"


def tuning_cases(words):
    return [each.case for each in Selection(tuple(words.split()), tuning=True).entries(None)]


def store(dev, words, config, change=lambda winner: winner):
    """Check one point of a problem's space, and store it as the winner."""
    (case,) = tuning_cases(words)
    assert case.allows(config)
    work = check(case.configured(config), dev).work
    vkiln.Tuning().record(change(winner_of(dev, case.name, config, work, 1e-3)))
    return case.name


def layer(dev, weights=WEIGHTS, **options):
    return vkiln.Conv2d(dev, weights, stride=2, padding=1, layout="nhwc", **options)


def run(conv, x=X):
    y = conv(conv.device.array(x.transpose(0, 2, 3, 1)))
    expected = conv2d(x, WEIGHTS, stride=(2, 2), padding=(1, 1, 1, 1))
    np.testing.assert_array_equal(np.asarray(y).transpose(0, 3, 1, 2), expected)
    return conv.choice


def test_a_convolution_uses_the_winner_for_that_input_alone(dev, own_file):
    rule = run(layer(dev))
    assert rule.winner is None and not own_file.exists()
    assert tuning_cases(LAYER)[0].default_config(dev) == {"impl": rule.impl, "tile": rule.tile}

    name, weights = store(dev, LAYER, GLSL), WEIGHTS.copy()
    conv = layer(dev, weights)
    weights[:] = 0
    assert run(conv) == (*GLSL.values(), name) and conv.impl == "glsl"
    assert run(conv, X[:1]).winner is None
    assert run(layer(dev, out_dtype="f32")).winner is None

    x = dev.array(X.transpose(0, 2, 3, 1))
    assert dev.graph([conv.bind(x, out=conv.empty_output(x))]).tuned == {name: "glsl 2x1w32x2d1"}


def test_a_winner_serves_any_scales_and_zero_points(dev):
    name = store(dev, LAYER.replace("f16", "u8:s8:s32"), GLSL)
    conv = layer(
        dev, WEIGHTS.astype("i1"), out_dtype="s32", input_zero_point=9, weight_scales=2, output_scale=2
    )
    y = conv(dev.array((X + 9).astype("u1").transpose(0, 2, 3, 1)))
    assert conv.choice == (*GLSL.values(), name)
    expected = conv2d(X, WEIGHTS, stride=(2, 2), padding=(1, 1, 1, 1))
    np.testing.assert_array_equal(np.asarray(y).transpose(0, 3, 1, 2), expected)


def test_the_callers_choice_comes_first(dev, own_file, monkeypatch):
    name = store(dev, LAYER, GLSL)
    assert run(layer(dev, impl="glsl")).winner == name
    assert run(layer(dev, impl="glsl", tile="4x1w32x2d1")) == ("glsl", "4x1w32x2d1", None)
    assert run(layer(dev, tuning=False)).winner is None

    shipped = own_file.rename(own_file.with_name("shipped.json"))
    assert run(layer(dev, tuning=shipped)).winner == name
    with pytest.raises(vkiln.Error, match="no tuning file"):
        layer(dev, tuning=own_file)
    monkeypatch.setenv("VKILN_TUNING", "off")
    assert run(layer(dev, tuning=shipped)).winner is None


def test_a_winner_among_one_impl_serves_only_that_impl(dev):
    name = store(dev, f"--impl=glsl {LAYER}", GLSL)
    assert run(layer(dev)).winner is None
    assert run(layer(dev, impl="glsl")).winner == name


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: replace(w, dispatches=(replace(w.dispatches[0], sha256="0" * 64),)), "out of date"),
        (lambda w: replace(w, config={"impl": "glsl", "tile": "9x9w9x9d9"}), "cannot run"),
        (lambda w: replace(w, config={"rows": 4}), "cannot run"),
    ],
)
def test_an_unusable_winner_gives_way_to_the_rule(dev, change, cause):
    store(dev, LAYER, GLSL, change)
    with pytest.warns(TuningWarning, match=cause):
        assert run(layer(dev)) == run(layer(dev, tuning=False))


def test_a_damaged_file_stops_no_program(dev, own_file):
    own_file.write_text("{")
    with pytest.warns(TuningWarning, match="damaged"):
        assert run(layer(dev)).winner is None


def test_another_devices_winner_is_not_used(dev):
    store(dev, LAYER, GLSL, lambda w: replace(w, device=replace(w.device, device_id=w.device.device_id + 1)))
    assert run(layer(dev)).winner is None


def test_a_chain_is_known_by_its_stages_and_operands(dev):
    name = store(dev, f"--attr-post-ops=mul:f16:per_oc+eltwise_relu {LAYER}", GLSL)
    conv, x = layer(dev, post_ops="mul+relu"), dev.array(X.transpose(0, 2, 3, 1))
    for shape, winner in ((1, 1, 1, 8), name), ((2, 5, 5, 8), None):
        conv(x, [dev.zeros(shape, np.float16)])
        assert conv.choice.winner == winner


def test_a_batch_file_gives_a_case_for_each_distinct_problem(tmp_path):
    (tmp_path / "layers").write_text("ic4ih8oc4kh3n_first ic4ih8oc4oh6kh3ph0n_again --dt=f16 ic4ih8oc4kh3")
    names = [case.name for case in tuning_cases(f"--batch={tmp_path / 'layers'} mlp:4-4:mb8")]
    assert names == [
        "conv nchw ic4oc4kh3ph0kw3pw0_mb2ih8iw8oh6ow6 f32:f32",
        "conv nchw ic4oc4kh3ph0kw3pw0_mb2ih8iw8oh6ow6 f16:f16",
        "mlp:4-4:identity:f32:mb8",
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("2x4x4x4", "nothing to tune"),
        ("--tile=2x1w32x2d1 ic4ih8oc4kh3", "nothing to tune"),
        ("--dt=f16 mlp:4-4:mb8", "--dt=f16 does not apply"),
        ("mlp:4-4", "number of samples"),
        ("mlp:4-4:mb8:f16:f32", "would be its type"),
        ("mlp:4-4:mb8:rleu", "relu"),
        ("mlp:4096-4096:mb999999", "up to"),
    ],
)
def test_what_cannot_be_tuned_is_refused(words, cause):
    with pytest.raises(vkiln.Error, match=cause):
        tuning_cases(words)


@given(
    st.lists(st.sampled_from(["4-8-2", "0-1", "mb3", "mb0", "f16", "khr", "bce", "tanh-tanh", "glsl", ""]))
)
def test_a_network_is_read_back_from_its_name(fields):
    try:
        problem = notation.parse(":".join(["mlp:4-8-2", *fields]))
    except vkiln.ArgumentError:
        return
    assert notation.parse(notation.case(problem, None).name) == problem


def test_a_network_has_a_winner_for_each_batch_and_job(dev):
    name = store(dev, "mlp:8-16-4:mb40:mse", {"impl": "glsl", "tile": "32x32"})
    tuned, plain = vkiln.MLP(dev, [8, 16, 4]), vkiln.MLP(dev, [8, 16, 4], tuning=False)
    x, target = np.random.default_rng(0).random((40, 8)), np.zeros((40, 4))
    assert tuned.train(x, target, 0.1) == pytest.approx(plain.train(x, target, 0.1))
    assert (tuned.choice, plain.choice.winner) == (("glsl", "32x32", name), None)
    np.testing.assert_allclose(tuned.predict(x), plain.predict(x), atol=1e-5)
    assert tuned.choice.winner is None
    assert not tuned.bind_train(x[:39], target[:39], 0.1).tuned


def test_no_winner_changes_a_networks_precision(dev):
    if vkiln.MLP(dev, [8, 8], dtype="f16").impl != "matrix":
        pytest.skip("the device has no cooperative matrices")
    assert tuning_cases("mlp:8-8:mb40:f16")[0].space["impl"] == ["matrix"]
    name, x = store(dev, "mlp:8-8:mb40:f16", {"impl": "matrix", "tile": "w2"}), np.ones((40, 8))
    for options, winner in ({"impl": "matrix"}, name), ({"impl": "glsl", "dtype": "f16"}, None):
        (net := vkiln.MLP(dev, [8, 8], **options)).predict(x)
        assert (net.impl, net.choice.winner) == (options["impl"], winner)

    vkiln.Tuning().record(replace(vkiln.Tuning().winners[0], config={"impl": "glsl", "tile": "64x64"}))
    with pytest.warns(TuningWarning, match="cannot run"):
        (net := vkiln.MLP(dev, [8, 8], dtype="f16")).predict(x)
    assert net.impl == "matrix"
