"""Cases with images, addresses, indirect launches and subgroup sizes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import vkiln
from vkiln.bench.core.case import Case, WrongResultError, check, load_cases
from vkiln.bench.core.images import as_seen, as_stored
from vkiln.bench.core.interval import Interval
from vkiln.bench.verify.case_runner import verify_case
from vkiln.build_tools.builder import Build
from vkiln.build_tools.compiler import compile_glsl
from vkiln.build_tools.options import Options
from vkiln.build_tools.toolchain.fetch import set_up_pocl

EXAMPLE = Path(__file__).parents[3] / "examples" / "images"
BRIGHTEN = """#version 460
layout(local_size_x = 1) in;
layout(binding = 0, rgba8) uniform image2D x;
layout(binding = 1, rgba8) uniform image2D y;
layout(constant_id = 0) const int FAULT = 0;
void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID);
    vec4 v = imageLoad(x, p) * 1.5 + 0.1;
    if (FAULT == 1 && p == ivec2(6, 4)) return;
    if (FAULT == 2 && p == ivec2(0)) imageStore(x, p, vec4(0.3));
    imageStore(y, p, FAULT == 3 ? v + 1.5 / 255 : v);
}
"""
BY_ADDRESS = """#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(push_constant) uniform Arguments { Floats x, y; };
void main() { y.at[gl_WorkGroupID.x] = x.at[gl_WorkGroupID.x] * gl_SubgroupSize; }
"""
MIXED = """kernel void mixed(read_only image3d_t a, read_only image2d_array_t b,
                  read_only image1d_buffer_t c, sampler_t s, write_only image2d_array_t y) {
    int4 p = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
    float4 at = convert_float4(p) * 1.5f - 0.875f;
    float4 v = read_imagef(a, s, at) * convert_float4(read_imagei(b, s, at)) + read_imagef(c, p.x);
    write_imagef(y, p, v / 4 + (get_image_channel_data_type(a) == CLK_SNORM_INT8) * 0.25f);
}
"""


def built(folder, output):
    Build([folder], output, Options()).run()
    return vkiln.Library(output)


@pytest.fixture(scope="module")
def brighten(tmp_path_factory):
    (source := tmp_path_factory.mktemp("brighten") / "brighten.comp").write_text(BRIGHTEN)
    spirv = compile_glsl(source, {})
    return lambda fault: Case(
        "brighten",
        lambda data: {"x": data.array((5, 7, 4), np.uint8)},
        {"y": ((5, 7, 4), np.uint8)},
        lambda dev, library, x, y: dev.kernel(spirv, {"FAULT": fault}).bind(x=x, y=y, grid=(7, 5)),
        lambda x: x * 1.5 + 0.1,
        images={"x": "rgba8", "y": {"format": "rgba8"}},
    )


def test_a_right_kernel_passes(dev, brighten):
    outcome = verify_case(brighten(0), dev)
    assert (outcome.status, outcome.message) == ("passed", "")
    assert isinstance(check(brighten(0), dev).arrays["y"], vkiln.Image)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(1, "4 still hold the poison"), (2, "It changed its input x."), (3, "values are wrong")],
)
def test_a_planted_fault_is_caught(dev, brighten, fault, message):
    outcome = verify_case(brighten(fault), dev)
    assert outcome.status == "failed"
    assert message in outcome.message


def test_an_unwritten_texel_is_caught_where_the_poison_is_the_answer(dev, brighten):
    white = replace(brighten(1), inputs=lambda data: {"x": np.full((5, 7, 4), 200, np.uint8)})
    assert "in a second run" in verify_case(white, dev).message


def test_a_benchmark_checks_images_too(dev, brighten):
    with pytest.raises(WrongResultError):
        check(brighten(3), dev)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ({"xx": "rgba8"}, "'xx' of 'brighten' is no input or output"),
        ({"x": "rgba32f"}, "stores float32, not uint8"),
        ({"x": "rgba9"}, "no format 'rgba9'"),
        ({"x": {"layers": 2}}, "layers"),
    ],
)
def test_images_that_are_described_wrongly_are_an_error(dev, brighten, images, message):
    outcome = verify_case(replace(brighten(0), images=images), dev)
    assert outcome.status == "error"
    assert message in outcome.message


def test_a_normalised_value_may_round_either_way_and_saturates():
    allowed = as_stored(Interval.around([-2, -0.5, 0, 1 / 127, np.inf, np.nan]), np.int8)
    assert allowed.low.tolist() == [-128, -64, 0, 1, 127, -128]
    assert allowed.high.tolist() == [-127, -63, 0, 1, 127, 127]
    assert as_seen(np.int8([-128, -127, 127])).tolist() == [-1, -1, 1]


@pytest.mark.parametrize(("groups", "message"), [(40, ""), (39, "1 still hold"), (41, "past the end of y")])
def test_addresses_indirect_launches_and_subgroup_sizes(dev, tmp_path, groups, message):
    (tmp_path / "k.comp").write_text(BY_ADDRESS)
    spirv, size = compile_glsl(tmp_path / "k.comp", {}), dev.info.subgroup_size
    case = Case(
        "by address",
        lambda data: {"x": data.array(41), "count": np.uint32([groups, 1, 1])},
        {"y": (40, np.float32)},
        lambda dev, library, x, count, y: dev.kernel(spirv, subgroup_size=size).bind(x=x, y=y, groups=count),
        lambda x, count: x[:40] * size,
        data=["random"],
    )
    outcome = verify_case(case, dev)
    assert outcome.status == ("failed" if message else "passed")
    assert message in outcome.message


def test_the_example(dev, tmp_path):
    library = built(EXAMPLE, tmp_path / "built")
    outcomes = [verify_case(case, dev, library) for case in load_cases(EXAMPLE / "cases.py")]
    assert [(each.status, each.message) for each in outcomes] == [("passed", "")] * 3


def test_pocl_as_the_reference(dev, tmp_path):
    set_up_pocl()
    (tmp_path / "kernel.toml").write_text('[mixed]\nsource = "mixed.cl"\n')
    (tmp_path / "mixed.cl").write_text(MIXED)
    library, shape = built(tmp_path, tmp_path / "built"), (3, 5, 7, 4)

    def inputs(data):
        a, b = data.array(shape, np.int8), data.array(shape, np.int16, scale=3)
        return {"a": a, "b": b, "c": data.array((7, 4)), "count": np.uint32([7, 5, 3])}

    def bind(dev, library, count, address="clamp_to_border", **images):
        kernel = dev.kernel(library.get("mixed"), subgroup_size=None)
        sampler = vkiln.Sampler(address=address, normalized=False)
        return kernel.bind(images, s=sampler, groups=count, local_size=1)

    kinds = {"a": {"format": "rgba8_snorm", "dims": 3}, "b": {"layered": True}}
    kinds["y"] = {"format": "rgba8", "layered": True}
    outputs, pocl = {"y": (shape, np.uint8)}, vkiln.PoCL(tmp_path)
    case = Case("mixed", inputs, outputs, bind, pocl, data=["random"], images=kinds)
    outcome = verify_case(case, dev, library)
    assert (outcome.status, outcome.message) == ("passed", "")

    def differently(on, library, **arrays):
        return bind(on, library, address="clamp_to_edge" if on is dev else "clamp_to_border", **arrays)

    assert verify_case(replace(case, bind=differently), dev, library).status == "failed"
