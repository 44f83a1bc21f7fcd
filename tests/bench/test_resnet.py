"""ResNet-18 with the public weights, which the first run fetches from Hugging Face."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import save_file

from vkiln.bench.core import options
from vkiln.bench.core.benchmark import Session
from vkiln.bench.core.case import WrongResultError
from vkiln.bench.core.checks import require_close
from vkiln.bench.core.measure import Measurer
from vkiln.bench.core.plan import plan
from vkiln.bench.core.tables import all_tables
from vkiln.bench.ops.resnet import layers, network, photo, reference, suite, weights
from vkiln.kernels.conv.base import _ALGORITHMS
from vkiln.runtime.errors import ArgumentError

# From timm 1.0.32's own model in PyTorch, for the photograph's centre.
TIMM_TOP_FIVE = {285: 2.27, 281: -1.43, 282: -2.28, 287: -2.45, 769: -5.0}


@pytest.fixture(scope="module")
def public():
    return weights.load()


@pytest.fixture(scope="module")
def halves(public):
    return {name: values.astype(np.float16) for name, values in public.items()}


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "weights.safetensors"
    yield file
    file.unlink(missing_ok=True)  # tens of megabytes, and pytest keeps its folders


@pytest.fixture
def session(dev, tmp_path):
    return lambda *words: Session(dev, options.parse(["resnet", "--samples=1", *words]), tmp_path)


def test_the_reference_agrees_with_timm(public):
    (logits,) = reference.logits(public, photo.crops())
    assert list(logits.argsort()[::-1][:5]) == list(TIMM_TOP_FIVE)
    assert logits[list(TIMM_TOP_FIVE)] == pytest.approx(list(TIMM_TOP_FIVE.values()), abs=0.05)


def test_the_device_sees_a_cat(session):
    (benchmark,) = plan(session("-k", "batch=1 size=224 mode=async"))
    trial = benchmark.prepare()
    trial.check()
    assert trial.metadata["top_class"] == 285
    assert 0 < trial.metadata["error"] < 2e-3


def test_a_batch_from_a_local_file_is_checked_timed_and_tabulated(session, halves, path):
    save_file(halves, path)
    local = session(f"--weights={path}", "--image-size=32", "-k", "batch=32*graph")
    (result,) = Measurer(local, {}).measure(deque(plan(local)))
    assert result.name == "resnet batch=32 size=32 mode=graph"
    assert result.shaders and result.metadata["clock"] == "device"
    (table,) = all_tables([result])
    assert "images/s" in table.text()


def test_a_network_without_one_shortcut_fails_the_check(session, monkeypatch):
    def broken(tensors):
        folded = layers.fold(tensors)
        return [replace(each, shortcut=None) if each.name == "layer3.1.conv2" else each for each in folded]

    monkeypatch.setattr(suite, "fold", broken)
    (benchmark,) = plan(session("--image-size=32", "-k", "batch=1 *=sync"))
    with pytest.raises(WrongResultError, match="of the largest value"):
        benchmark.prepare().check()


def test_no_image_of_a_batch_passes_for_another(public):
    logits = reference.logits(public, photo.crops(count=32, size=suite.SMALL_SIZE))
    distances = np.abs(logits[:, None] - logits).max(2)[~np.eye(32, dtype=bool)]
    assert distances.min() > 4 * suite.TOLERANCE * np.abs(logits).max()


def test_the_network_takes_any_size_and_keeps_its_input(dev, public, monkeypatch):
    monkeypatch.setattr("vkiln.kernels.conv.base._ON_SOFTWARE", _ALGORITHMS)  # the kernels that a GPU runs
    images = photo.crops(count=2, size=45)[:, :33]
    on_device = dev.array(images)
    logits = network.ResNet18(dev, layers.fold(public))(on_device)
    require_close(logits, reference.logits(public, images), suite.TOLERANCE)
    assert np.array_equal(on_device, images)


def test_pytorch_passes_the_same_check(session):
    pytest.importorskip("torch", reason="the peers are optional")
    (peer,) = plan(session("--peers", "--image-size=32", "-k", "batch=32*=sync peer=PyTorch"))
    trial = peer.prepare()
    trial.check()
    assert trial.metadata["error"] < 1e-2


def test_planning_fetches_nothing_and_a_failed_fetch_names_the_way_out(session, monkeypatch):
    def refuse(*_):
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    planned = plan(session())
    assert [(each.axes["batch"], each.axes["mode"]) for each in planned] == [
        (batch, mode) for batch in (1, 32) for mode in ("sync", "async", "graph")
    ]
    with pytest.raises(weights.WeightsError, match=r"no route\n`--weights FILE`"):
        planned[0].prepare()


def test_a_huge_image_is_refused(session):
    with pytest.raises(ArgumentError, match="at most 1024"):
        plan(session("--image-size=1025"))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("layer3.0.bn2.bias", None, "lacks the tensor layer3.0.bn2.bias"),
        ("layer1.2.conv1.weight", np.ones(1), "also has the tensor layer1.2.conv1.weight"),  # a ResNet-34
        ("fc.bias", np.ones(10, np.float32), r"fc.bias has the shape \(10,\), not \(1000,\)"),
        ("bn1.bias", np.ones(64, np.int8), "bn1.bias has the type I8"),
        ("bn1.bias", np.full(64, np.nan, np.float32), "bn1.bias holds NaN"),
        ("bn1.running_var", np.full(64, -1, np.float32), "bn1.running_var holds a negative variance"),
        ("bn1.weight", np.full(64, 1e9, np.float32), "conv1 .* f16 cannot hold"),
    ],
)
def test_a_bad_tensor_is_named(halves, path, name, values, message):
    save_file({key: each for key, each in (halves | {name: values}).items() if each is not None}, path)
    with pytest.raises(weights.WeightsError, match=message):
        layers.fold(weights.load(path))


def test_a_missing_or_cut_file_is_refused(halves, path):
    with pytest.raises(weights.WeightsError, match="There is no file"):
        weights.load(path)
    save_file(halves, path)
    for length in 10_000_000, 100, 0:
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(weights.WeightsError, match="damaged, or is not a safetensors file"):
            weights.load(path)


def test_a_changed_header_never_gives_other_weights(halves, path):
    save_file(halves, path)
    header = path.read_bytes()[:8000]

    @settings(max_examples=15)
    @given(st.integers(0, len(header) - 1), st.integers(1, 255))
    def damage(offset, bits):
        with path.open("r+b") as file:
            file.write(header[:offset] + bytes([header[offset] ^ bits]) + header[offset + 1 :])
        with suppress(weights.WeightsError):
            loaded = weights.load(path)
            assert all(np.array_equal(loaded[name], values) for name, values in halves.items())

    damage()


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # as a phone held upright saves it
    with Image.open(photo.CAT) as cat:
        cat.transpose(Image.Transpose.ROTATE_90).convert("RGBA").save(tmp_path / "turned.png", exif=exif)
    assert np.array_equal(photo.crops(tmp_path / "turned.png"), photo.crops())


def test_an_unusable_picture_is_refused(tmp_path):
    Image.new("I;16", (8, 8), 40_000).save(tmp_path / "deep.png")
    with pytest.raises(ArgumentError, match="over 8 bits"):
        photo.crops(tmp_path / "deep.png")
    with pytest.raises(ArgumentError, match="Cannot read the picture"):
        photo.crops(__file__)
