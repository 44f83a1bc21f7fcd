"""Images, samplers and texel buffers as a kernel's arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vkiln
from vkiln import Sampler
from vkiln.runtime.driver import images

RNG = np.random.default_rng(0)
OUT = "layout(binding = 9) writeonly buffer Out { vec4 y[]; };"
SAMPLE = f"""{OUT}
    layout(binding = 8) readonly buffer At {{ vec4 at[]; }};
    %s
    void main() {{ uint i = gl_GlobalInvocationID.x; y[i] = vec4(textureLod(%s, at[i].%s, 0)); }}"""
SAMPLERS = {
    "combined": SAMPLE % ("layout(binding = 0) uniform sampler2D x;", "x", "xy"),
    "separate": SAMPLE
    % (
        "layout(binding = 0) uniform texture2D x; layout(binding = 1) uniform sampler s;",
        "sampler2D(x, s)",
        "xy",
    ),
    "integer": SAMPLE % ("layout(binding = 0) uniform isampler2D x;", "x", "xy"),
    "3-D": SAMPLE % ("layout(binding = 0) uniform sampler3D x;", "x", "xyz"),
    "layered": SAMPLE % ("layout(binding = 0) uniform sampler2DArray x;", "x", "xyz"),
}
DOUBLE = """layout(binding = 0, rgba32f) readonly uniform image%s x;
    layout(binding = 1, rgba32f) writeonly uniform image%s y;
    void main() {
        %s at = %s(gl_GlobalInvocationID);
        imageStore(y, at, 2 * imageLoad(x, at) + gl_GlobalInvocationID.xyzx);
    }"""
DOUBLE_2D = DOUBLE % ("2D", "2D", "ivec2", "ivec2")
COUNT = """layout(binding = 0, r32ui) uniform uimage2D x;
    void main() { imageAtomicAdd(x, ivec2(gl_GlobalInvocationID.x % 2, 0), 1u); }"""
TEXELS = """layout(binding = 0) uniform samplerBuffer x;
    layout(binding = 1, rgba32f) writeonly uniform imageBuffer y;
    void main() {
        int i = int(gl_GlobalInvocationID.x);
        imageStore(y, i, texelFetch(x, i) + textureSize(x));
    }"""


@pytest.fixture
def sample(dev, compiled):
    """sample(kind, image, sampler, at) is what a shader reads at each row of coordinates."""

    def run(kind, image, sampler, at):
        at, y = dev.array(np.pad(at, ((0, 0), (0, 4 - np.shape(at)[1]))), "f32"), dev.empty((len(at), 4))
        given = {"x": image, "s": sampler} if kind == "separate" else {"x": image.with_sampler(sampler)}
        dev.run(dev.kernel(compiled(SAMPLERS[kind])).bind(given, at=at, y=y, groups=len(at)))
        return np.asarray(y)

    return run


def padded(data, addresses, border):
    """Extend an image by its own size on every side, as the address modes along x and y do."""
    modes = {"clamp_to_edge": "edge", "repeat": "wrap", "mirrored_repeat": "symmetric"}
    for axis, address in zip((1, 0), addresses, strict=False):
        widths = [(data.shape[axis],) * 2 if axis == each else (0, 0) for each in range(3)]
        data = (
            np.pad(data, widths, modes[address])
            if address in modes
            else np.pad(data - border, widths) + border
        )
    return data


@pytest.mark.parametrize(
    ("suffix", "shape", "options"),
    [
        ("1D", (7,), {"dims": 1}),
        ("1DArray", (3, 7), {"dims": 1, "layered": True}),
        ("2D", (5, 7), {}),
        ("2DArray", (3, 5, 7), {"layered": True}),
        ("3D", (3, 5, 7), {"dims": 3}),
    ],
)
def test_storage_images_of_every_kind(dev, compiled, suffix, shape, options):
    data, at = RNG.integers(0, 99, (*shape, 4)).astype("f4"), ["int", "ivec2", "ivec3"][len(shape) - 1]
    x, y = dev.image(data, **options), dev.empty_image(data.shape, **options)
    dev.run(dev.kernel(compiled(DOUBLE % (suffix, suffix, at, at))).bind(x=x, y=y, groups=shape[::-1]))
    ids = np.indices((1, 1, *shape)[-3:])[[2, 1, 0, 2]]
    assert_array_equal(np.asarray(y), 2 * data + np.moveaxis(ids, 0, -1).reshape(data.shape))


@pytest.mark.parametrize(
    ("format", "stored", "seen"),
    [
        ("rgba8", [0, 51, 255, 102], [0, 0.2, 1, 0.4]),
        ("rg8_snorm", [-127, 127], [-1, 1, 0, 1]),
        ("r16f", [0.5], [0.5, 0, 0, 1]),
    ],
)
def test_what_a_shader_sees_of_a_format(dev, sample, format, stored, seen):
    assert_allclose(
        sample("combined", dev.image([[stored]], format), Sampler(), [[0.5, 0.5]]), [seen], atol=1e-3
    )


@pytest.mark.parametrize("kind", ["combined", "separate"])
@pytest.mark.parametrize(
    ("sampler", "border"),
    [
        (Sampler(), 0),
        (Sampler("linear"), 0),
        (Sampler("linear", "repeat"), 0),
        (Sampler("nearest", ("mirrored_repeat", "repeat")), 0),
        (Sampler("linear", "clamp_to_border"), 0),
        (Sampler("nearest", "clamp_to_border", "opaque_black"), [0, 0, 0, 1]),
        (Sampler("linear", "clamp_to_border", "opaque_white", normalized=False), 1),
    ],
)
def test_samplers(dev, sample, kind, sampler, border):
    data, size = RNG.integers(0, 64, (4, 8, 4)) / 64, np.array([8, 4])
    at = RNG.integers(1 - size, 2 * size - 1, (60, 2)) + RNG.choice([0.25, 0.75], (60, 2))  # in texels
    around, linear = padded(data, sampler.addresses, np.array(border)), sampler.filter == "linear"
    corner, part = np.divmod(at + size - 0.5 * linear, 1)
    (x, y), (u, v) = corner.astype(int).T, part.T[..., None] * linear
    top, bottom = (around[row, x] * (1 - u) + around[row, x + 1] * u for row in (y, y + 1))
    found = sample(kind, dev.image(data, "rgba16f"), sampler, at / size if sampler.normalized else at)
    assert_allclose(found, top * (1 - v) + bottom * v, atol=2e-3)


def test_an_integer_image_has_an_integer_border(dev, sample):
    sampler = Sampler(address="clamp_to_border", border="opaque_white")
    found = sample("integer", dev.image(np.full((2, 2, 4), -7, np.int8)), sampler, [[0.5, 0.5], [3, 3]])
    assert found.tolist() == [[-7] * 4, [1] * 4]


def test_depth_is_filtered_and_layers_are_not(dev, sample):
    data, linear = np.array([[[0]], [[8]]], np.float16), Sampler("linear")
    assert sample("3-D", dev.image(data, dims=3), linear, [[0.5, 0.5, 0.5]])[0, 0] == 4
    assert sample("layered", dev.image(data, layered=True), linear, [[0.5, 0.5, 0.75]])[0, 0] == 8


@pytest.mark.parametrize("mode", ["sync", "stream", "graph"])
def test_dependent_calls_in_every_mode(dev, compiled, mode):
    kernel, chain = dev.kernel(compiled(DOUBLE_2D)), [dev.empty_image((1, 1, 4)) for _ in range(3)]
    work = [dev.bind_fill(chain[0], 1)]
    work += [kernel.bind(x=chain[n % 3], y=chain[(n + 1) % 3], groups=1) for n in range(10)]
    if mode == "stream":
        with dev.stream() as stream:
            for each in work:
                stream.run(each)
    else:
        dev.run(dev.graph(work) if mode == "graph" else work)
    assert np.asarray(chain[1]).tolist() == [[[1024] * 4]]


def test_readers_of_one_image_overlap_and_a_call_keeps_it_alive(dev, compiled):
    kernel, x = dev.kernel(compiled(DOUBLE_2D)), dev.image(np.ones((1, 1, 4), "f4"))
    outputs = [dev.empty_image((1, 1, 4)) for _ in range(2)]
    graph = dev.graph([kernel.bind(x=x, y=y, groups=1) for y in outputs])
    del x
    _would_reuse_its_memory = dev.empty_image((1, 1, 4))
    dev.run(graph)
    assert graph.barriers == 0 and np.sum(outputs) == 16


def test_atomics(dev, compiled):
    x = dev.empty_image((1, 2), "r32ui")
    dev.run(dev.kernel(compiled(COUNT)).bind(x=x, groups=101))
    assert np.asarray(x).tolist() == [[51, 50]]


def test_texel_buffers_are_ordered_with_their_arrays(dev, compiled):
    kernel, data = dev.kernel(compiled(TEXELS)), RNG.integers(0, 256, (128, 4), np.uint8)
    x, between, y = dev.array(data), dev.empty((64, 4)), dev.zeros(256, memory="host")
    first = kernel.bind(x=x[64:].texels("rgba8"), y=between, groups=64)
    dev.run(graph := dev.graph([first, kernel.bind(x=between, y=y, groups=64), dev.bind_fill(between, 0)]))
    assert graph.barriers == 2
    assert_allclose(np.asarray(y), (data[64:] / 255 + 128).ravel(), atol=1e-4)


@pytest.mark.parametrize(
    ("source", "make", "message"),
    [
        (DOUBLE_2D, lambda dev: dev.empty((2, 2, 4)), "must be an image"),
        (DOUBLE_2D, lambda dev: dev.empty_image((2, 2, 4), "rgba16f"), 'format="rgba32f"'),
        (DOUBLE_2D, lambda dev: dev.empty_image((2, 2, 2, 4), layered=True), "dims=2, layered=False"),
        (SAMPLERS["combined"], lambda dev: dev.image(np.zeros((2, 2, 4), "u1")), 'format="rgba8"'),
        (TEXELS, lambda dev: dev.empty(4, "u32"), "holds floats in the shader"),
        (TEXELS, lambda dev: dev.empty((4, 3)), "1, 2 or 4 channels"),
        (TEXELS, lambda dev: dev.empty(6).texels("rgba32f"), "one or more rgba32f texels"),
        (TEXELS, lambda dev: dev.empty(8).texels("rgba8"), "each 4 of uint8"),
        (TEXELS, lambda dev: dev.empty(0), "one or more"),
    ],
    ids=range(9),
)
def test_a_wrong_argument_is_named(dev, compiled, source, make, message):
    kernel = dev.kernel(compiled(source))
    rest = {"y": dev.empty_image((2, 2, 4)) if source is DOUBLE_2D else dev.empty(4)}
    rest |= {"at": dev.empty(4)} if "at" in kernel.arguments else {}
    with pytest.raises(vkiln.ArgumentError, match=f": x .*{message}"):
        kernel.bind(rest, x=make(dev), groups=1)


def test_unnormalised_coordinates_need_a_plain_image(dev, sample):
    with pytest.raises(vkiln.ArgumentError, match="normalized=False only"):
        sample("3-D", dev.empty_image((2, 2, 2, 4), dims=3), Sampler(normalized=False), [[0, 0, 0]])


def test_a_misaligned_texel_buffer_is_refused(dev, compiled, monkeypatch):
    monkeypatch.setattr(dev.info.limits, "min_texel_buffer_offset_alignment", 16)
    with pytest.raises(vkiln.UnsupportedError, match="minTexelBufferOffsetAlignment"):
        dev.kernel(compiled(TEXELS)).bind(x=dev.empty(9)[1:], y=dev.empty(4), groups=1)


@pytest.mark.parametrize(
    ("feature", "use"),
    [
        ("STORAGE_IMAGE", "atomic"),
        ("STORAGE_IMAGE_ATOMIC", "atomic"),
        ("SAMPLED_IMAGE_FILTER_LINEAR", "combined"),
        ("SAMPLED_IMAGE_FILTER_LINEAR", "separate"),
        ("UNIFORM_TEXEL_BUFFER", "texels"),
        ("STORAGE_TEXEL_BUFFER", "texels"),
    ],
)
def test_a_use_that_the_device_lacks_is_refused_by_name(dev, compiled, sample, monkeypatch, feature, use):
    supports = images.supports
    monkeypatch.setattr(images, "supports", lambda *asked: asked[-1] != feature and supports(*asked))
    with pytest.raises(
        vkiln.UnsupportedError, match=rf"VK_FORMAT_FEATURE_{feature}_BIT for r\w+ \(VK_FORMAT_R"
    ):
        if use == "atomic":
            dev.kernel(compiled(COUNT)).bind(x=dev.empty_image((1, 2), "r32ui"), groups=1)
        elif use == "texels":
            dev.kernel(compiled(TEXELS)).bind(x=dev.empty(4), y=dev.empty(4), groups=1)
        else:
            sample(use, dev.empty_image((2, 2, 4)), Sampler("linear"), [[0, 0]])
