"""Images, samplers and texel buffers, from reflection to `bind`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vkiln import ArgumentError, UnsupportedError
from vkiln.runtime.reflection import reflect
from vkiln.runtime.sampler import Sampler

EVERY_KIND = """
layout(binding = 0, r32ui) uniform uimage2D counts;
layout(binding = 1) uniform sampler2D pictures[2];
layout(binding = 2) uniform itexture2DArray layers;
layout(binding = 3) uniform sampler nearest;
layout(binding = 4) buffer Y { float y[]; };
layout(set = 1, binding = 0) uniform samplerBuffer source;
layout(set = 1, binding = 1, r32f) writeonly uniform imageBuffer target;
layout(set = 1, binding = 2) uniform samplerCube spare;
int fetch(itexture2DArray t, sampler s) { return textureLod(isampler2DArray(t, s), vec3(0, 0, 1), 0).x; }
void main() {
    imageAtomicAdd(counts, ivec2(0), 2);
    y[0] = textureLod(pictures[1], vec2(0), 0).x;
    y[1] = fetch(layers, nearest);
    imageStore(target, 0, texelFetch(source, 1));
}"""


def arguments(dev):
    return {
        "counts": dev.image(np.uint32([[1]])),
        "pictures": [dev.image(np.float32([[value]])) for value in (4, 5)],
        "layers": dev.image(np.int32([[[6]], [[7]]]), layered=True),
        "nearest": Sampler(),
        "y": dev.zeros(2),
        "source": dev.array([8, 9], np.float32),
        "target": dev.zeros(1),
    }


def test_reflection(compiled):
    entry = reflect(compiled(EVERY_KIND)).entry()
    assert [(*i.names, i.kind, i.dimension, i.format, i.type, i.count) for i in entry.images] == [
        ("counts", "storage_image", "2d", "r32ui", "u32", None),
        ("pictures", "combined_image_sampler", "2d", "", "f32", 2),
        ("layers", "sampled_image", "2d", "", "s32", None),
        ("nearest", "sampler", "", "", "", None),
        ("source", "uniform_texel_buffer", "buffer", "", "f32", None),
        ("target", "storage_texel_buffer", "buffer", "r32f", "f32", None),
    ]
    counts, pictures, layers, nearest, _, target = entry.images
    assert (counts.atomic, counts.written, layers.arrayed, target.written) == (True,) * 4
    assert (target.atomic, target.read, pictures.arrayed, pictures.written) == (False,) * 4
    assert (nearest.samples, entry.unused, entry.unsupported) == (((0, 2),), ("spare",), ())


def test_every_kind_in_one_call(dev, compiled):
    dev.run(dev.kernel(compiled(EVERY_KIND)).bind(given := arguments(dev), groups=1))
    assert_array_equal(np.asarray(given["y"]), [5, 7])
    assert (np.asarray(given["counts"]), np.asarray(given["target"])) == (3, 9)


def test_mistakes_are_named(dev, compiled):
    kernel, given = dev.kernel(compiled(EVERY_KIND)), arguments(dev)
    with pytest.raises(ArgumentError, match="pictures takes a list of 2 images"):
        kernel.bind(given | {"pictures": given["pictures"][:1]}, groups=1)
    with pytest.raises(ArgumentError, match="y must be an array"):
        kernel.bind(given | {"y": given["counts"]}, groups=1)
    with pytest.raises(UnsupportedError, match=r"nearest.*r32i"):
        kernel.bind(given | {"nearest": Sampler("linear")}, groups=1)


@pytest.mark.parametrize(
    ("limit", "needed"),
    [
        ("max_per_stage_descriptor_storage_images", 2),
        ("max_descriptor_set_sampled_images", 5),
        ("max_per_stage_descriptor_samplers", 4),
    ],
)
def test_each_kind_counts_against_its_limits(own_dev, compiled, limit, needed):
    setattr(own_dev.info.limits, limit, 1)
    with pytest.raises(UnsupportedError, match=f"(?i)needs {needed} .*{limit.replace('_', '')} is 1"):
        own_dev.kernel(compiled(EVERY_KIND))


@pytest.mark.parametrize(
    ("kind", "word"), [("samplerCube", "cube"), ("sampler2DShadow", "depth"), ("sampler2DMS", "multisampled")]
)
def test_images_for_graphics_are_refused_by_name(dev, compiled, kind, word):
    source = f"""layout(binding = 0) uniform {kind} picture; layout(binding = 1) buffer Y {{ ivec2 y; }};
    void main() {{ y = textureSize(picture{"" if kind.endswith("MS") else ", 0"}); }}"""
    with pytest.raises(UnsupportedError, match=f"the {word} image 'picture'"):
        dev.kernel(compiled(source))
