"""Images as data: formats, transfers, copies, fills, lifetimes and what is refused."""

import gc
import weakref
from dataclasses import replace
from math import prod
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import vkiln
from vkiln.runtime.driver import images, staging
from vkiln.runtime.formats import FORMATS

KINDS = [(1, False), (1, True), (2, False), (2, True), (3, False)]  # dims and layered


def random_texels(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_keeps_its_bits_and_can_be_filled(dev, name):
    format = FORMATS[name]
    if not images.supports(dev.engine.context, format, "SAMPLED_IMAGE"):
        pytest.skip(f"the device has no {name}")
    data = random_texels((5, 7, format.channels), format.dtype)
    image = dev.image(data, name)
    assert (image.format, image.extent, image.nbytes) == (name, (7, 5, 1), data.nbytes)
    assert_array_equal(np.asarray(image), data, strict=True)
    image.fill(data[2, 3])
    assert_array_equal(np.asarray(image), np.broadcast_to(data[2, 3], data.shape))


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "format", "extent", "layers"),
    [
        ((5, 7, 4), "f4", {}, "rgba32f", (7, 5, 1), 1),
        ((5, 4), "f2", {}, "r16f", (4, 5, 1), 1),
        ((5, 4), "u1", {"dims": 1}, "rgba8ui", (5, 1, 1), 1),
        ((5, 4), "i4", {"dims": 1, "layered": True}, "r32i", (4, 1, 1), 5),
        ((5, 7, 4), "f4", {"dims": 3}, "r32f", (4, 7, 5), 1),
        ((3, 5, 7, 2), "i2", {"layered": True}, "rg16i", (7, 5, 1), 3),
    ],
)
def test_the_axes_are_never_guessed(dev, shape, dtype, options, format, extent, layers):
    image = dev.image(np.ones(shape, dtype), **options)
    assert (image.shape, image.format, image.extent, image.layers) == (shape, format, extent, layers)


@given(
    st.sampled_from(KINDS),
    st.lists(st.integers(1, 19), min_size=3, max_size=3),
    st.sampled_from(["r8", "rg16f", "rgba32f"]),
)
@settings(max_examples=30)
def test_chunks_may_end_anywhere_in_a_row(dev, kind, sizes, name):
    (dims, layered), format = kind, FORMATS[name]
    data = random_texels((*sizes[: dims + layered], format.channels), format.dtype)
    whole = dev.empty(data.shape, data.dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(staging, "SEGMENT_BYTES", 1024)
        patch.setattr(
            dev.engine, "staging", staging.StagingRing(dev.engine.queue, dev.engine.pools["staging"])
        )
        image = dev.image(data, name, dims=dims, layered=layered)
        assert_array_equal(np.asarray(image), data)
    dev.run(dev.bind_copy(image, whole))  # in one box, so that errors on the way in and out cannot cancel
    assert_array_equal(np.asarray(whole), data)


def test_an_image_larger_than_the_staging_ring(own_dev):
    data = np.arange(2051 * 2049 * 4, dtype=np.uint32).reshape(2051, 2049, 4)
    assert data.nbytes > staging.SEGMENTS * staging.SEGMENT_BYTES
    assert np.array_equal(np.asarray(own_dev.image(data)), data)
    assert own_dev.engine.pools["staging"].reserved <= staging.SEGMENTS * staging.SEGMENT_BYTES


def test_strided_data_and_a_new_image_in_used_memory(dev):
    data = random_texels((4, 6, 9), "f4").transpose(2, 1, 0)[::-2]
    assert_array_equal(np.asarray(dev.image(data)), data)
    assert_array_equal(np.asarray(dev.empty_image(data.shape)), np.zeros(data.shape, "f4"), strict=True)


@pytest.mark.parametrize("skipped", [0, 1])
def test_copies_through_images_and_views_of_any_shape(dev, skipped):
    data = random_texels(96, "f2")
    source, target = dev.array(np.concatenate([data[:skipped], data])), dev.zeros(98, "f16", memory="host")
    first, second = dev.empty_image((4, 6, 4), "rgba16f"), dev.empty_image((4, 6, 4), "rgba16f")
    third = dev.empty_image((2, 3, 8, 2), "rg16f", dims=3)
    route = [source[skipped:], first, second, second, third, target[skipped : skipped + 96]]
    dev.run(dev.graph(map(dev.bind_copy, route, route[1:])))
    assert_array_equal(np.asarray(third).ravel(), data)
    assert_array_equal(np.asarray(target), np.pad(data, (skipped, 2 - skipped)))


def test_only_work_on_one_image_is_kept_apart(dev):
    a, b, c = (dev.empty_image((4, 4), "r32f") for _ in range(3))
    assert dev.graph([dev.bind_fill(a, 1), dev.bind_fill(b, 2)]).barriers == 0
    assert dev.graph([dev.bind_copy(a, b), dev.bind_copy(a, c)]).barriers == 0
    assert dev.graph([dev.bind_fill(a, 1), dev.bind_copy(a, b), dev.bind_fill(a, 2)]).barriers == 2


def test_queued_transfers_see_the_image_as_it_was(dev, stall):
    image, ones = dev.empty_image((3, 3), "r32i"), np.ones((3, 3), np.int32)
    gate = stall()
    with dev.stream() as stream:
        before = stream.download(image)
        stream.upload(image, ones)
        between = stream.download(image)
        stream.run(dev.bind_fill(image, -5))
        gate.open()
    assert [each.sum() for each in (before.result(), between.result(), np.asarray(image))] == [0, 9, -45]


def test_an_image_lives_while_it_is_in_use_and_no_longer(own_dev, stall):
    image, out = own_dev.image(np.full((8, 8), 3, np.float32)), own_dev.zeros(64)
    alive, span, gate = weakref.ref(image.storage), image.storage.memory.span, stall(own_dev)
    with own_dev.stream() as stream:
        stream.run(own_dev.bind_copy(image, out))
        del image
        gc.collect()
        was_alive = alive() is not None
        gate.open()
    assert was_alive and alive() is None
    assert np.asarray(out).sum() == 192
    assert own_dev.empty_image((8, 8), "r32f").storage.memory.span == span


def test_an_image_of_a_closed_or_another_device_is_refused(dev, own_dev):
    image = own_dev.empty_image((2, 2, 4))
    with pytest.raises(vkiln.ArgumentError, match="image on another device"):
        dev.bind_fill(image, 0)
    own_dev.close()
    for use in (image.read, lambda: image.fill(0), lambda: own_dev.empty_image((2, 2, 4))):
        with pytest.raises(vkiln.ClosedError):
            use()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda dev: dev.image(np.zeros((4, 4, 3), np.uint8)), "Add a fourth"),
        (lambda dev: dev.image(np.zeros((4, 4, 3), np.uint8), "rgba8"), "Add a fourth"),
        (lambda dev: dev.empty_image((4, 4, 3), "rgb8"), "Add a fourth"),
        (lambda dev: dev.image(np.zeros((4, 4, 9), np.float32)), "dims= or layered"),
        (lambda dev: dev.image(np.zeros((2, 4, 4, 4), np.float32)), r"\(height, width\[, channels\]\)"),
        (lambda dev: dev.image(np.zeros((4, 4))), "No format holds f64"),
        (lambda dev: dev.image(np.ones((4, 4)), "r8"), "255 stands for 1.0"),
        (lambda dev: dev.image(np.full((4, 4), 256), "r8"), "u8 cannot hold"),
        (lambda dev: dev.empty_image((4, 4), "r8").fill(1.0), "255 stands for 1.0"),
        (lambda dev: dev.empty_image((4, 4), "r8").write(np.ones((4, 4))), "255 stands for 1.0"),
        (lambda dev: dev.empty_image((4, 4, 4)).fill([1, 2]), "one value or 4"),
        (lambda dev: dev.empty_image((4, 4, 4)).write(np.ones((4, 4))), "does not fit"),
        (lambda dev: dev.empty_image((4, 4), "rgba8"), "has 4 channels"),
        (lambda dev: dev.empty_image((4, 4, 4), "rgba32"), "Did you mean 'rgba32"),
        (lambda dev: dev.empty_image((4, 0, 4)), "cannot be empty"),
        (lambda dev: dev.empty_image((2, 2, 2, 2, 4), dims=3, layered=True), "with layers 1 or 2"),
        (lambda dev: dev.bind_copy(dev.empty_image((2, 2, 4)), dev.empty(15)), "differ"),
        (lambda dev: dev.empty_image((2, 2, 4)).with_sampler("linear"), "vkiln.Sampler"),
        (lambda _: vkiln.Sampler("lineer"), "Did you mean 'linear'"),
        (lambda _: vkiln.Sampler(address=("repeat",) * 4), "up to three"),
        (lambda _: vkiln.Sampler(address="repeat", normalized=False), "only clamp_to_edge"),
    ],
)
def test_bad_input_is_named(dev, make, message):
    with pytest.raises(vkiln.ArgumentError, match=message):
        make(dev)


@pytest.mark.parametrize(
    ("limit", "name", "shape", "options"),
    [
        ("max_image_dimension1d", "maxImageDimension1D", (9,), {"dims": 1}),
        ("max_image_dimension2d", "maxImageDimension2D", (9, 2), {}),
        ("max_image_dimension3d", "maxImageDimension3D", (9, 2, 2), {"dims": 3}),
        ("max_image_array_layers", "maxImageArrayLayers", (9, 2, 2), {"layered": True}),
    ],
)
def test_a_size_past_a_limit_is_refused_by_name(dev, monkeypatch, limit, name, shape, options):
    limits = SimpleNamespace(**vars(dev.info.limits) | {limit: 8})
    monkeypatch.setattr(dev.engine.context, "info", replace(dev.info, limits=limits))
    with pytest.raises(vkiln.UnsupportedError, match=f"{name} is 8"):
        dev.empty_image(shape, "r32f", **options)
    assert dev.empty_image((8, *shape[1:]), "r32f", **options).size == 8 * prod(shape[1:])


def test_a_format_that_the_device_lacks_is_refused_by_name(dev, monkeypatch):
    monkeypatch.setattr(images, "supports", lambda *_: False)
    with pytest.raises(vkiln.UnsupportedError, match=r"rg16 \(VK_FORMAT_R16G16_UNORM\)"):
        dev.empty_image((2, 2, 2), "rg16")
