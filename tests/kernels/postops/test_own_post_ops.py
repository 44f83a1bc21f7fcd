import runpy
from pathlib import Path

import numpy as np
import pytest

import vkiln
from vkiln.cli import main
from vkiln.kernels.postops.reference import post_ops

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_post_ops"
BUILT_BY_0_1 = Path(__file__).with_name("dense_from_0_1_0")  # the example, with STAGES = [4]


@pytest.mark.parametrize("name", ["dense_glsl", "dense_opencl"])
def test_a_library_that_0_1_built_is_right_or_refused(dev, name):
    def run(text, *operands):
        chain, y = vkiln.Chain(text), dev.array(old)
        shader = chain.variant(vkiln.Library(BUILT_BY_0_1), name)
        fused = chain.fuse(shader, out=y, operands=[dev.array(operand) for operand in operands])
        own = {"x": dev.array(np.ones(1, "f4")), "weights": dev.array(x), "y": y, "inputs": 1, "outputs": 64}
        dev.run(dev.kernel(shader, constants=fused.constants).bind(own | fused.arguments, grid=64))
        return np.asarray(y)

    x, old, whole = np.random.default_rng(0).integers(-9, 9, (3, *[2] * 6)).astype("f4")
    text, operands = "relu6+add:f32:21+sum:2+mul", (whole[:, :1, :, :1, :, :1], whole)
    np.testing.assert_array_equal(run(text, *operands), post_ops(text, x, operands, old))
    for text, *operands in [("select", whole, whole.astype("i1")), ("add:f32:63:fedcba", whole)]:
        with pytest.raises(vkiln.Error, match="Build its library again"):
            run(text, *operands)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    built = tmp_path_factory.mktemp("dense")
    assert main(["build", str(EXAMPLE), "-o", str(built)]) == 0
    return built


def test_without_its_constants_one_opencl_kernel_runs_any_chain(dev, example):
    shader, x = vkiln.Library(example).get("dense_opencl", STAGES=4), np.arange(-32, 32, dtype="f4")
    kernel, y = dev.kernel(shader), dev.empty(64, "f4")
    own = {"x": dev.array(np.ones(1, "f4")), "weights": dev.array(x), "y": y, "inputs": 1, "outputs": 64}
    for text in ("", "relu", "abs+linear:2:-9:3+relu+square"):
        dev.run(kernel.bind(own | vkiln.Chain(text).fuse(shader, out=y).arguments, grid=64))
        np.testing.assert_array_equal(y, post_ops(text, x))


def test_the_example_fuses_a_chain_in_both_languages(example, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["main.py", str(example)])
    runpy.run_path(EXAMPLE / "main.py")
    assert capsys.readouterr().out.count("STAGES=4 agrees with NumPy") == 2
