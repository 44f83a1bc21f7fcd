"""Each kernel is held against a ceiling that it can use."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pytest

import vkiln
from vkiln.bench.core.benchmark import Session
from vkiln.bench.core.ceilings import matrix_shapes
from vkiln.bench.core.results import Result
from vkiln.bench.core.roofline import share_of_ceiling
from vkiln.bench.core.tables import all_tables
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import parse
from vkiln.bench.ops.conv.suite import convolution
from vkiln.bench.ops.probes.cases import cases
from vkiln.bench.suites.user.suite import _trial
from vkiln.kernels.conv.base import _ALGORITHMS


@pytest.fixture
def exact(made_up):
    return lambda suite, seconds, axes, **more: made_up(
        " ".join([suite, *(f"{axis}={value}" for axis, value in axes.items())]),
        seconds,
        between=0,
        within=0,
        suite=suite,
        axes=axes,
        **more,
    )


@pytest.fixture
def ceilings(exact):
    """As on a software device, which emulates matrices, and more slowly than it does FMA."""
    rates = {"copy": {"bytes": 1000}, "fma": {"flops": 1000}, "matrix-f16": {"flops": 100}}
    return [exact("ceilings", 1, {"kind": kind}, **rate) for kind, rate in rates.items()]


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ({"flops": 2000, "bytes": 1000, "ceiling": "fma"}, "50% fma"),
        ({"flops": 2000, "bytes": 3000, "ceiling": "fma"}, "75% copy"),
        ({"flops": 2000, "bytes": 3000, "ceiling": "matrix-s8"}, None),
        ({"flops": 100, "bytes": 200, "ceiling": "fma", "cache": "cold"}, "5% copy"),
        ({"flops": 120, "bytes": 200, "ceiling": "fma", "cache": "warm"}, "3% fma"),
        ({"bytes": 200, "ceiling": "copy", "cache": "warm"}, None),
        ({"bytes": 400, "ceiling": "copy", "cache": "warm"}, "10% copy"),
        ({"flops": 200, "ceiling": "fma", "matrices": "matrix-f16"}, "50% matrix-f16"),
    ],
)
def test_the_ceiling_that_binds(exact, ceilings, work, expected):
    bound = share_of_ceiling(exact("user", 4, {"case": "a"}, **work), ceilings)
    assert (bound and f"{bound.percent} {bound.ceiling}") == expected


def depthwise(exact, dtype="f16", flops=237) -> Result:
    """As version 0.1.0 stored it."""
    axes = {"problem": "g8mb1ic8ih8oc8kh3", "dtype": dtype, "bias": "none", "post_ops": "none"}
    shaders = {f"conv_depthwise dtype={dtype} layout=nhwc STAGES=0": "0"}
    more = {"flops": flops, "bytes": 10, "ceiling": "matrix-f16", "shaders": shaders, "cache": "cold"}
    return exact("conv", 1, axes | {"layout": "nhwc", "impl": "auto"}, **more)


def printed(results):
    return "\n".join(f"{table.title}\n{table.text()}" for table in all_tables(results))


def test_a_stored_depthwise_kernel_is_not_held_against_matrices(exact, ceilings):
    text = printed([*ceilings, depthwise(exact)])
    assert "24% fma" in text and "impl=depthwise" in text
    assert "237%" not in text and "auto" not in text and "Bad" not in text
    assert "1% copy" in printed([*ceilings, depthwise(exact, "s8")])


def test_the_terminal_calls_out_an_impossible_figure(exact, ceilings):
    text = printed([*ceilings, depthwise(exact, flops=2370)])
    assert "237% fma (bad measurement)" in text
    assert "impl=depthwise" in text.partition("Bad measurements")[2]
    assert "Bad" not in printed([*ceilings, depthwise(exact, flops=1004)])  # shown as 100%


@pytest.fixture(scope="module")
def session():
    with vkiln.Device() as dev:
        session = Session(dev, Namespace(library=None), Path())
        if "f16" not in matrix_shapes(session):
            pytest.skip(f"{dev.info.name} has no cooperative matrices of f16.")
        yield session


@pytest.mark.parametrize(
    ("problem", "kernel", "ceiling"),
    [
        ("mb1ic8ih8oc8kh3", "conv_matrix", "matrix-f16"),
        ("g8mb1ic8ih8oc8kh3", "conv_depthwise", "fma"),
        ("g2mb1ic32ih8oc4kh3", "conv_glsl", "fma"),
    ],
)
def test_auto_gets_the_ceiling_of_the_kernel_that_runs(session, problem, kernel, ceiling, monkeypatch):
    monkeypatch.setattr("vkiln.kernels.conv.base._ON_SOFTWARE", _ALGORITHMS)  # choose as on a GPU
    benchmark = convolution(session, Spec(parse(problem), "f16", "f16"))
    assert (benchmark.prepare().work.shaders[0].name, benchmark.ceiling) == (kernel, ceiling)
    assert benchmark.name.endswith("impl=auto")


def test_pixels_that_a_stride_steps_over_are_not_counted(session):
    benchmark = convolution(session, Spec(parse("mb1ic4ih8oc2kh1sh2"), "f32", "f32", bias=None))
    assert benchmark.bytes == 4 * (4 * 16 + 2 * 4 + 2 * 16)


@pytest.mark.parametrize(("name", "matrices"), [("matrix-f16", "matrix-f16"), ("fma", None)])
def test_a_users_kernel_records_its_matrices(session, name, matrices):
    case = next(replace(each, flops=1) for each in cases(session.library) if each.name == name)
    assert _trial(session, case, session.library).metadata.get("matrices") == matrices
