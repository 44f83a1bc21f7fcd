"""Specialisation constants that share an id, have several names, or size an array."""

import numpy as np
import pytest

from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.reflection import reflect

OUT = "layout(binding = 0) buffer Out { float y[]; };"


def run(dev, spirv, constants=None):
    y = dev.zeros(2)
    dev.run(dev.kernel(spirv, constants).bind(y=y, groups=1))
    return np.asarray(y).tolist()


def sharing(declarations, first="A", second="gl_WorkGroupSize.x"):
    return f"{OUT} {declarations} void main() {{ y[0] = {first}; y[1] = {second}; }}"


@pytest.mark.parametrize("target", ["vulkan1.2", "vulkan1.3"])
@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("kind", ["uint", "int"])
def test_the_workgroup_size_follows_the_constant_whose_id_it_shares(dev, compiled, target, optimize, kind):
    source = sharing(f"layout(constant_id = 0) const {kind} A = 32; layout(local_size_x_id = 0) in;")
    spirv = compiled(source, target=target, optimize=optimize)
    assert (run(dev, spirv), dev.kernel(spirv).local_size) == ([32, 32], (32, 1, 1))
    assert run(dev, spirv, {"A": 4}) == run(dev, spirv, {"local_size_x": 4}) == [4, 4]


def test_two_stated_defaults_need_a_value(dev, compiled):
    source = sharing(
        "layout(constant_id = 0) const uint A = 32; layout(local_size_x = 8, local_size_x_id = 0) in;"
    )
    with pytest.raises(ArgumentError, match="A = 32 and local_size_x = 8 share the id 0"):
        dev.kernel(compiled(source))
    assert run(dev, compiled(source), {0: 2}) == [2, 2]


def test_one_id_is_not_read_as_two_types(dev, compiled):
    spirv = compiled(sharing("layout(constant_id = 0) const float A = 1; layout(local_size_x_id = 0) in;"))
    assert run(dev, spirv) == [1, 1]
    with pytest.raises(ArgumentError, match=r"A \(f32\) and local_size_x \(u32\) share the id 0"):
        dev.kernel(spirv, {"A": 2})


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("uses", [("BS", "STRIDE"), ("STRIDE", "BS"), ("STEP", "STRIDE"), ("SAME", "STEP")])
def test_a_constant_keeps_its_name_beside_its_copies(dev, compiled, optimize, uses):
    copies = "const uint STRIDE = BS; const uint STEP = STRIDE; const uint SAME = BS + 0;"
    spirv = compiled(
        sharing(f"layout(constant_id = 3) const uint BS = 4; {copies}", *uses), optimize=optimize
    )
    assert [constant.name for constant in reflect(spirv).entry().constants] == ["BS"]
    assert run(dev, spirv, {"BS": 7}) == run(dev, spirv, {"STRIDE": 7}) == [7, 7]


SIZED = "layout(constant_id = 0) const int N = 2; struct S { float a[N]; };"


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (
            "layout(binding = 1) buffer B { float taps[N]; float gain; }",
            "taps ends at byte 16 and overlaps gain",
        ),
        ("layout(binding = 1) uniform B { vec4 taps[N]; float gain; }", "overlaps gain, which starts at 32"),
        ("layout(push_constant) uniform B { float taps[N]; float gain; }", "overlaps gain"),
        ("layout(binding = 1) buffer B { float taps[N][3]; float gain; }", "overlaps gain"),
        ("layout(binding = 1) buffer B { S inner; float gain; }", "inner ends at byte 16"),
        ("struct T { S s; int i; }; layout(binding = 1) buffer B { float gain; T t; }", "s ends.*overlaps i"),
        ("layout(binding = 1) buffer B { float gain; S many[]; }", "many take 16 bytes.* 8 apart"),
        ("layout(binding = 1) buffer B { float gain; S many[2][2]; }", "items of many"),
    ],
)
def test_a_length_cannot_outgrow_the_offsets(dev, compiled, block, message):
    spirv = compiled(f"{OUT} {SIZED} {block}; void main() {{ y[0] = gain; }}")
    assert dev.kernel(spirv) is not dev.kernel(spirv, {"N": 1})
    with pytest.raises(ArgumentError, match=message):
        dev.kernel(spirv, {"N": 4})


def test_a_length_from_an_expression_overlaps_even_by_default(dev, compiled):
    """glslang lays such an array out as if it had one item."""
    block = "layout(push_constant) uniform B { float taps[2 * N]; float gain; };"
    with pytest.raises(ArgumentError, match="overlaps gain"):
        dev.kernel(compiled(f"{OUT} {SIZED} {block} void main() {{ y[0] = gain; }}"))


def test_a_length_may_grow_into_padding_or_at_the_end(dev, compiled):
    block = "layout(push_constant) uniform B { float a[N]; vec4 v; float b[N]; };"
    kernel = dev.kernel(
        compiled(f"{OUT} {SIZED} {block} void main() {{ y[0] = a[N - 1] + v.x + b[N - 1]; }}"), {"N": 4}
    )
    dev.run(kernel.bind(y=(y := dev.zeros(1)), a=[0, 0, 0, 1], v=[10] * 4, b=[0, 0, 0, 100], groups=1))
    assert np.asarray(y) == 111


@pytest.mark.parametrize("length", [0, -1])
def test_an_array_needs_items(dev, compiled, length):
    spirv = compiled(f"{OUT} {SIZED} void main() {{ float a[N]; a[int(y[0])] = 1; y[0] = a[0]; }}")
    with pytest.raises(ArgumentError, match=f"length {length}, from N"):
        dev.kernel(spirv, {"N": length})


@pytest.mark.parametrize(("axis", "size"), [("z", 128), ("x", 1 << 16), ("y", 1 << 16)])
def test_the_device_and_not_glslang_limits_the_workgroup(dev, compiled, axis, size):
    spirv = compiled(sharing(f"layout(local_size_{axis} = {size}) in;", "1", f"gl_WorkGroupSize.{axis}"))
    if size <= dev.info.limits.max_compute_work_group_size["xyz".index(axis)]:
        assert run(dev, spirv) == [1, size]
    else:
        with pytest.raises(UnsupportedError, match="maxComputeWorkGroupSize"):
            dev.kernel(spirv)


def test_glslang_limits_no_texel_offset_and_its_constants_are_as_in_glslc(dev, compiled):
    fetch = "texelFetchOffset(picture, ivec2(0), 0, ivec2(-32, 31)).x"
    assert (
        reflect(compiled(sharing("layout(binding = 1) uniform sampler2D picture;", fetch, "0")))
        .entry()
        .images
    )
    assert run(dev, compiled(sharing("", "gl_MaxComputeWorkGroupSize.z", "1"))) == [64, 1]
