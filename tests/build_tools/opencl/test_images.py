"""OpenCL C's images and samplers, against the formulas of the OpenCL specification."""

import itertools
import re

import numpy as np
import pytest

import vkiln
from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources
from vkiln.runtime.reflection import reflect

# Each type's shape on the host, the keywords of dev.image, and the size of its coordinates.
KINDS = {
    "image1d_t": ((7,), {"dims": 1}, ""),
    "image1d_array_t": ((3, 7), {"dims": 1, "layered": True}, "2"),
    "image2d_t": ((5, 7), {}, "2"),
    "image2d_array_t": ((3, 5, 7), {"layered": True}, "4"),
    "image3d_t": ((3, 5, 7), {"dims": 3}, "4"),
}
PART = {"": ".x", "2": ".xy", "4": ""}
ADDRESSES = {
    "clamp_to_edge": ("CLAMP_TO_EDGE", "edge"),
    "clamp_to_border": ("CLAMP", "constant"),
    "repeat": ("REPEAT", "wrap"),
    "mirrored_repeat": ("MIRRORED_REPEAT", "symmetric"),
}
SAMPLERS = [
    vkiln.Sampler(filter, address, normalized=normalized)
    for filter, address, normalized in itertools.product(("nearest", "linear"), ADDRESSES, (False, True))
    if normalized or "repeat" not in address
]
HERE = "int4 p = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);"
MARGIN = 4


@pytest.fixture
def build(tmp_path):
    def spirv(text, *flags, entry=None):
        (tmp_path / "k.cl").write_text(text, encoding="utf-8")
        recipe = Recipe(tmp_path / "k.cl", "opencl", (), flags=flags, preserve_nan=True, entry=entry)
        return compile_variant(recipe, {}, Sources(recipe)).spirv

    return spirv


def random(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def literal(sampler):
    coordinates = f"CLK_NORMALIZED_COORDS_{str(sampler.normalized).upper()}"
    return (
        f"{coordinates} | CLK_ADDRESS_{ADDRESSES[sampler.address][0]} | CLK_FILTER_{sampler.filter.upper()}"
    )


def sampled(texels, layered, sampler, point):
    """The value at (x, y, z) in texels. A layer is rounded and clamped, never filtered."""
    point = list(point[: texels.ndim - 1][::-1])
    if layered:
        texels = texels[int(np.clip(np.rint(point.pop(0)), 0, len(texels) - 1))]
    texels = np.pad(texels, [(MARGIN, MARGIN)] * len(point) + [(0, 0)], ADDRESSES[sampler.address][1])
    for place in point:
        if sampler.filter == "nearest":
            texels = texels[int(np.floor(place)) + MARGIN]
        else:
            before, share = divmod(place - 0.5 + MARGIN, 1)
            texels = (1 - share) * texels[int(before)] + share * texels[int(before) + 1]
    return texels


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("suffix", "dtype"), [("f", np.float32), ("i", np.int16), ("ui", np.uint8)])
def test_every_type_is_read_and_written(dev, build, kind, suffix, dtype):
    shape, keywords, size = KINDS[kind]
    text = f"""kernel void k(read_only {kind} a, read_write {kind} b, write_only {kind} c) {{
        {HERE} int{size} q = p{PART[size]};
        const sampler_t s = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
        write_image{suffix}(b, q, read_image{suffix}(b, q) + read_image{suffix}(a, q).wzyx);
        p.x -= 1;
        write_image{suffix}(c, q, read_image{suffix}(a, s, p{PART[size]}));
    }}"""
    x = random((*shape, 4), dtype)
    a, b, c = (dev.image(x, **keywords) for _ in range(3))
    dev.run(dev.kernel(build(text)).bind(a=a, b=b, c=c, grid=shape[::-1]))
    np.testing.assert_array_equal(np.asarray(b), x + x[..., ::-1])
    np.testing.assert_array_equal(np.asarray(c), np.insert(x[..., :-1, :], 0, 0, axis=-2))


@pytest.mark.parametrize("kind", KINDS)
def test_samplers_work_as_arguments_and_as_literals(dev, build, kind):
    shape, keywords, size = KINDS[kind]
    head = f"(read_only {kind} a, global const float4 *at, global float4 *y"
    body = f"{{ int i = get_global_id(0); y[i] = read_imagef(a, s, at[i]{PART[size]}); }}"
    sources = [f"kernel void given{head}, sampler_t s) {body}"]
    for n, sampler in enumerate(SAMPLERS):
        sources.append(f"kernel void k{n}{head}) {{ const sampler_t s = {literal(sampler)}; {body} }}")
    spirv, x = build("\n".join(sources), entry="given"), random((*shape, 4), np.float16)
    image, y, axes = dev.image(x, **keywords), dev.empty((40, 4)), keywords.get("dims", 2)
    points = np.random.default_rng(1).integers(-6, 18, (40, 4)) / 2 + 0.125  # never on an edge
    points[:, : len(shape)] = np.minimum(points[:, : len(shape)], np.array(shape[::-1]) + 2.125)
    for n, sampler in enumerate(SAMPLERS):
        scale = np.ones(4)
        scale[:axes] = image.extent[:axes] if sampler.normalized else 1
        at = dev.array(points / scale, np.float32)
        right = [sampled(x.astype(float), image.layered, sampler, point) for point in points]
        for entry, more in ((f"k{n}", {}), ("given", {"s": sampler})):
            y.fill(-1)
            dev.run(dev.kernel(spirv, entry=entry).bind(a=image, at=at, y=y, grid=len(points), **more))
            # Filters may keep only 8 bits of a coordinate's fraction.
            error = 100 * axes / 256 if sampler.filter == "linear" else 0
            np.testing.assert_allclose(np.asarray(y), right, rtol=0, atol=error, err_msg=f"{entry} {sampler}")


@pytest.mark.parametrize("flags", [[], ["-cl-std=CL1.2"], ["-O0"], ["-g"], ["-arch=spir64"]], ids=" ".join)
def test_one_sampler_serves_flat_and_deep_images(dev, build, flags):
    text = """typedef sampler_t Sampler;
    float4 flat(read_only image2d_t image, Sampler s, int i) { return read_imagef(image, s, (int2)(i, 1)); }
    kernel void k(int z, read_only image2d_t a, global float4 *y, Sampler s, read_only image3d_t b) {
        int i = get_global_id(0);
        y[i] = flat(a, s, i) + read_imagef(b, s, (int4)(i, 2, z, 0));
    }"""
    x, y = random((3, 5, 7, 4)), dev.empty((7, 4))
    kernel, sampler = dev.kernel(build(text, *flags)), vkiln.Sampler(normalized=False)
    dev.run(kernel.bind(z=1, a=dev.image(x[0]), b=dev.image(x, dims=3), s=sampler, y=y, grid=7))
    np.testing.assert_array_equal(np.asarray(y), x[0, 1] + x[1, 2])


def test_sizes_and_formats_can_be_asked_for(dev, build):
    text = """kernel void k(read_only image3d_t a, write_only image2d_array_t b,
                            read_only image1d_t c, global int *y) {
        vstore4(get_image_dim(a), 0, y);
        y[4] = get_image_width(a), y[5] = get_image_height(a), y[6] = get_image_depth(a);
        y[7] = get_image_array_size(b);
        vstore2(get_image_dim(b), 4, y);
        y[10] = get_image_channel_order(a) == CLK_RGBA && get_image_channel_data_type(a) == CLK_HALF_FLOAT;
        y[11] = get_image_channel_order(c) == CLK_RG ? 2 : get_image_channel_order(c) == CLK_R;
        int type = get_image_channel_data_type(c);
        y[12] = type == CLK_UNORM_INT8 ? 2 : type == CLK_SIGNED_INT16;
    }"""
    kernel, y = dev.kernel(build(text)), dev.empty(13, np.int32)
    a, b = dev.empty_image((3, 5, 7, 4), "rgba16f", dims=3), dev.empty_image((2, 4, 6), "r32f", layered=True)
    for c, answer in ((dev.empty_image((9, 2), "rg8", dims=1), 2), (dev.empty_image(9, "r16i", dims=1), 1)):
        dev.run(kernel.bind(a=a, b=b, c=c, y=y, grid=1))
        assert np.asarray(y).tolist() == [7, 5, 3, 0, 7, 5, 3, 2, 6, 4, 1, answer, answer]
    with pytest.raises(vkiln.ArgumentError, match="c must be an image"):
        kernel.bind(a=a, b=b, y=y, grid=1)


def test_a_kernel_may_ask_only_for_a_format(dev, build):
    text = "kernel void k(read_only image2d_t a, global int *y) { *y = get_image_channel_order(a) == CLK_R; }"
    y = dev.zeros(1, np.int32)
    dev.run(dev.kernel(build(text)).bind(a=dev.empty_image((2, 3), "r8ui"), y=y, grid=1))
    assert np.asarray(y)[0] == 1


def test_halves_and_image_buffers(dev, build):
    text = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    kernel void k(read_only image1d_buffer_t a, write_only image1d_buffer_t b, read_only image2d_t c) {
        int i = get_global_id(0);
        write_imageh(b, i, read_imageh(a, get_image_width(a) - 1 - i) + read_imageh(c, (int2)(i, 0)));
    }"""
    if lacking := dev.missing(spirv := build(text)):
        pytest.skip(f"The device lacks {lacking}.")
    x, b = random((9, 4), np.float16), dev.empty((9, 4), np.float16)
    dev.run(dev.kernel(spirv).bind(a=dev.array(x), b=b, c=dev.image(x[None]), grid=9))
    np.testing.assert_array_equal(np.asarray(b), x[::-1] + x)


def test_unused_images_may_be_given_or_left_out(dev, build):
    text = """kernel void k(read_only image2d_t idle, sampler_t s,
                            write_only image2d_t b, write_only image2d_t c, int n) {
        if (n) write_imagef(b, (int2)0, 1); else write_imagef(c, (int2)0, 2);
    }"""
    kernel, (b, c) = dev.kernel(build(text)), (dev.empty_image((1, 1), "r32f") for _ in range(2))
    dev.run(kernel.bind(b=b, c=c, n=1, grid=1))
    dev.run(kernel.bind(idle=b, s=vkiln.Sampler(), b=b, c=c, n=0, grid=1))
    assert (np.asarray(b).item(), np.asarray(c).item()) == (1, 2)


def test_reflection_has_names_and_access(build):
    text = """kernel void k(read_only image2d_t a, write_only image3d_t b) {
        const sampler_t s = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR;
        write_imageui(b, (int4)0, convert_uint4(read_imagef(a, s, (float2)0)));
    }"""
    found = [(i.names, i.kind, i.read, i.written, i.literal) for i in reflect(build(text)).entry().images]
    assert found == [
        ((), "sampler", False, False, 0x27),
        (("a",), "sampled_image", True, False, None),
        (("b",), "storage_image", False, True, None),
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("*y = read_imagef(n ? a : b, (int2)0).x;", "cannot choose an image"),
        (
            "*y = read_imagef(a, (int2)0).x + read_imagei(a, (int2)1).x;",
            "a is used with both read_imagef and read_imagei",
        ),
    ],
)
def test_a_refusal_gives_the_line_and_the_reason(build, tmp_path, body, reason):
    text = (
        f"kernel void k(read_only image2d_t a, read_only image2d_t b, global float *y, int n) {{\n{body}\n}}"
    )
    with pytest.raises(CompileError, match=rf"{re.escape(str(tmp_path / 'k.cl'))}:2:.* error: .*{reason}"):
        build(text)
