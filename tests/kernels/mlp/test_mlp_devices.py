"""The MLP on devices unlike the usual one. These tests hold on any driver, and skip what it cannot show."""

import itertools
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import vkiln
from vkiln.kernels.mlp import fused
from vkiln.kernels.mlp.fused_shader import FusedShader, read_report
from vkiln.kernels.mlp.reference import ACTIVATIONS, Reference
from vkiln.runtime.driver.info import MatrixShape

HERE = Path(__file__).parent
each_impl = pytest.mark.parametrize("impl", ["opencl", "glsl", "matrix"])
SMALLEST = {
    "max_compute_work_group_invocations": 128,
    "max_compute_work_group_size": (128, 128, 64),
    "max_compute_shared_memory_size": 16384,
}


def pretend(monkeypatch, dev, limits=(), **info):
    lowered = SimpleNamespace(**vars(dev.info.limits) | dict(limits))
    monkeypatch.setattr(dev, "info", replace(dev.info, limits=lowered, **info))


def offers(*shapes):
    return tuple(MatrixShape(*shape, "f16", "f16", "f32", "f32") for shape in shapes)


def network(dev, sizes, activations=None, loss="mse", impl=None):
    if impl == "matrix" and not dev.info.matrix_shapes_for("f16", "f32"):
        pytest.skip(f"{dev.info.name} has no cooperative matrices")
    return vkiln.MLP(dev, sizes, activations, loss, impl)


def assert_predicts(net):
    x = np.random.default_rng(0).normal(size=(70, net.sizes[0])).astype(np.float16)
    expected = Reference(net.weights, net.biases, net.activations, stored=np.float16).outputs(x)[-1]
    np.testing.assert_allclose(net.predict(x), expected, rtol=0, atol=4e-3 * abs(expected).max())


def assert_predicts_and_trains(net, batch):
    rng, half = np.random.default_rng(0), net.impl == "matrix"
    net.biases = [rng.normal(0, 0.5, n) for n in net.sizes[1:]]
    reference = Reference(net.weights, net.biases, net.activations, net.loss, np.float16 if half else float)
    x = rng.normal(size=(batch, net.sizes[0])).astype(np.float16).astype(np.float32)
    target = rng.random((batch, net.sizes[-1]), np.float32)
    loss, gradients = reference.train(x, target)
    found = [net.predict(x), net.gradients(x, target).input]
    assert net.train(x, target, lr=2**20) == pytest.approx(loss, rel=1e-3)
    before, after = reference.weights + reference.biases, net.weights + net.biases
    found += [(old - new) / 2**20 for old, new in zip(before, after, strict=True)]
    expected = [reference.outputs(x)[-1], gradients.input, *gradients.weights, *gradients.biases]
    for value, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(value, wanted, rtol=0, atol=(4e-3 if half else 1e-5) * abs(wanted).max())


def test_the_glsl_pipelines_compile_promptly():
    # SwiftShader's compile time can be exponential in the nesting of branches, and cannot be interrupted.
    program = """if True:
        import vkiln
        net = vkiln.MLP(vkiln.Device(pipeline_cache=False), [1, 1], impl="glsl")
        net.weights = [[[2]]]
        assert net.train([[3]], [[4]], lr=0.1) == 4
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=40)


@each_impl
def test_the_smallest_workgroups_that_vulkan_allows(dev, monkeypatch, impl):
    pretend(monkeypatch, dev, SMALLEST)
    assert_predicts_and_trains(network(dev, [37, 70, 5], ["tanh", "identity"], impl=impl), 150)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"matrix_shapes": offers((4, 4, 4), (64, 64, 16))}, "needs cooperative matrices"),
        ({"matrix_shapes": offers((16, 16, 16)), "subgroup_size": 256}, "maxComputeWorkGroupInvocations"),
    ],
)
def test_the_default_falls_back_where_matrix_is_refused(dev, monkeypatch, changes, cause):
    network(dev, [4, 4], impl="matrix")
    pretend(monkeypatch, dev, SMALLEST, kind="discrete", **changes)
    with pytest.raises(vkiln.UnsupportedError, match=cause):
        vkiln.MLP(dev, [4, 4], impl="matrix")
    assert vkiln.MLP(dev, [4, 4], dtype="f16").impl == "glsl"


def test_saved_values_in_private_memory_as_on_nvidia(dev, monkeypatch):
    pretend(monkeypatch, dev, driver="NVIDIA")
    assert_predicts_and_trains(network(dev, [3, 20, 9, 4], ["gelu", "tanh", "identity"], impl="matrix"), 70)


def test_a_narrow_network_loads_its_layers_apart_as_on_nvidia(dev, monkeypatch):
    pretend(monkeypatch, dev, driver="NVIDIA")
    assert_predicts_and_trains(network(dev, [5, 12, 12, 3], impl="matrix"), 700)


@pytest.mark.parametrize("sizes", [[5, 12, 3], [7] * 10], ids=["unrolled", "looped"])
def test_a_larger_network_hands_over_in_registers_as_on_nvidia(dev, monkeypatch, sizes):
    pretend(monkeypatch, dev, driver="NVIDIA")
    net, compile_kernel = network(dev, sizes, impl="matrix"), dev.kernel
    # As on a GPU: a software device leaves the inner loops of such a network rolled.
    monkeypatch.setattr(
        dev, "kernel", lambda shader, given, **more: compile_kernel(shader, given | {"UNROLL": True}, **more)
    )
    assert_predicts(net)


def test_a_batch_that_outgrows_the_records(dev, monkeypatch):
    monkeypatch.setattr(fused, "_MAX_SCRATCH_BYTES", 300_000)  # the records need 800 kB or more
    assert_predicts_and_trains(network(dev, [70, 70, 4], ["tanh", "identity"], impl="matrix"), 700)


def test_a_pipeline_with_a_layout_of_its_own_takes_the_portable_path(dev, monkeypatch):
    """The network measures a layout that its pipelines do not have, so the weights by lane are wrong."""
    measure, calls = FusedShader._reported_places, itertools.count()
    monkeypatch.setattr(
        FusedShader, "_reported_places", lambda *given: measure(*given)[:: 1 if next(calls) else -1]
    )
    assert_predicts(network(dev, [5, 8, 3], impl="matrix"))


def test_which_reports_allow_the_paths_by_lane():
    rows, columns = np.arange(64), np.arange(64).reshape(8, 8).T.ravel()
    assert read_report(np.float16([columns, rows, rows])) == tuple(columns)
    for refused in (
        [rows, rows, columns],
        [rows // 2, rows, rows],
        [rows, rows // 2, rows // 2],
        [0 * rows] * 3,
    ):
        assert read_report(np.float16(refused)) == ()


@pytest.mark.parametrize("n", [8, 16])
def test_matrices_that_are_not_square(dev, monkeypatch, tmp_path, n):
    """The real kernels and host run Intel's 8×n×16. Only the matrix operations are emulated."""
    if dev.info.subgroup_size != 8 or "shaderFloat16" not in dev.info.features:
        pytest.skip("the emulation needs f16 and subgroups of 8, as lavapipe has")
    sources = shutil.copytree(HERE.parents[2] / "kernels/mlp", tmp_path / "sources")
    for source in [*sources.glob("*.glsl"), *sources.glob("fused*.comp")]:
        text = re.sub(r"\b(MatrixA|MatrixB|Accumulator|HalfAccumulator)\(", r"to_\1(", source.read_text())
        for operators, calls in {
            r"(deltas) \* (float_of.*)\);": r"times(\1, \2));",
            r"(totals\[k\]|bias_total) \+ (\S+) \* scale": r"plus(\1, times(\2, scale))",
            r"(column_sums\[i\]) \* scale": r"times(\1, scale)",
            r"earlier \+ total": "plus(earlier, total)",
        }.items():
            text = re.sub(operators, calls, text)
        source.write_text(text)
    shutil.copy(HERE / "emulated_matrices.glsl", sources / "matrices.glsl")
    (sources / "kernel.toml").write_text(
        "".join(
            f'[{name}]\nsource = "{source}"\ntarget = "vulkan1.3"\ndefines = {{ NV = 0, EMULATED_N = {n} }}\n'
            for name, source in [("mlp_matrix", "fused.comp"), ("mlp_gradient_matrix", "fused_gradient.comp")]
        )
    )
    subprocess.run([sys.executable, "-m", "vkiln", "build", sources, "-o", tmp_path / "built"], check=True)
    pretend(monkeypatch, dev, {"max_compute_work_group_invocations": 64}, matrix_shapes=offers((8, n, 16)))
    for sizes, loss in ([13, 16, 10], "cross_entropy"), ([19, 50, 27], "mse"):  # unrolled, and not
        net = vkiln.MLP(dev, sizes, ["tanh", "identity"], loss, "matrix", library=tmp_path / "built")
        assert_predicts_and_trains(net, 150)


@pytest.mark.parametrize("width", [64, 80, 128])
def test_no_registers_spill(monkeypatch, width):
    """This submits nothing, so it also works on AMD's compiler with no GPU."""
    with vkiln.Device(pipeline_cache=False) as dev:
        if "radv" not in dev.info.driver or not dev.info.matrix_shapes:
            pytest.skip("needs RADV, on a card with cooperative matrices")
        compile_kernel, kernels = dev.kernel, set()

        def recording(*arguments, **options):
            kernels.add(kernel := compile_kernel(*arguments, **options))
            return kernel

        monkeypatch.setattr(dev, "kernel", recording)
        monkeypatch.setattr(dev, "run", lambda work: None)
        monkeypatch.setattr(vkiln.Array, "write", lambda array, data: None)
        for size, activations, loss, dtype in [
            (width, ["relu"] * 4, "mse", "f16"),
            (width - 1, [*ACTIVATIONS], "cross_entropy", "f32"),
            (width, [*ACTIVATIONS, *ACTIVATIONS, "sigmoid"], "bce", "f16"),
        ]:
            net = vkiln.MLP(dev, [size] * (len(activations) + 1), activations, loss, "matrix")
            x = dev.empty((4096, size), dtype)
            net.predict(x), net.predict(x, keep=True), net.bind_train(x, x, 0.1)
        adam = vkiln.MLP(dev, [width] * 5, impl="matrix", optimizer="adam")
        x = dev.empty((4096, width), "f16")
        adam.bind_train(x, x, input_gradient=dev.empty(x.shape))
        spills = [kernel.statistics()["Spilled VGPRs"] for kernel in kernels]
        assert len(spills) == (18 if width == 64 else 20)
        assert not any(spills)


@each_impl
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_and_their_derivatives_at_special_values(dev, impl, name):
    z, function = np.array([np.nan, np.inf, -np.inf, 1e4, -1e4, 100, -100]), ACTIVATIONS[name]
    net = network(dev, [1, len(z)], [name], impl=impl)
    net.weights, net.biases = [np.zeros((len(z), 1))], [z]
    with np.errstate(all="ignore"):
        values, slopes = function.value(z), function.derivative(z)
    np.testing.assert_allclose(net.predict([[1]])[0], values, rtol=1e-3, atol=1e-30)
    net.follow([[1]], np.ones((1, len(z))), lr=1)
    np.testing.assert_allclose(-net.weights[0][:, 0], slopes, rtol=1e-3, atol=1e-30)


@each_impl
@pytest.mark.parametrize(
    ("loss", "y", "expected", "gradient"),
    [
        ("mse", [np.nan, 1], np.nan, [np.nan, 0]),
        ("mse", [np.inf, 1], np.inf, [np.inf, 0]),
        ("bce", [np.nan, 0], np.nan, [np.nan, -0.25]),
        ("bce", [1e30, -1e30], 1e30, [0.5, -0.5]),
        ("cross_entropy", [np.nan, 0], np.nan, [np.nan, np.nan]),
        ("cross_entropy", [np.inf, 0], np.nan, [np.nan, np.nan]),
        ("cross_entropy", [-np.inf, 0], 0, [0, 0]),
        ("cross_entropy", [0, -np.inf], np.inf, [1, -1]),
        ("cross_entropy", [1e30, -1e30], 2e30, [1, -1]),
    ],
)
def test_losses_at_special_values(dev, impl, loss, y, expected, gradient):
    net = network(dev, [1, 2], loss=loss, impl=impl)
    net.weights, net.biases = [np.zeros((2, 1))], [y]
    target = [1] if loss == "cross_entropy" else [[0, 1]]
    assert net.train([[1]], target, lr=1) == pytest.approx(expected, rel=1e-5, nan_ok=True)
    np.testing.assert_allclose(-net.weights[0][:, 0], gradient, atol=1e-3)
