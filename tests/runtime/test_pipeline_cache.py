from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.runtime.driver import pipeline_cache
from vkiln.runtime.driver.pipeline_cache import add_checksum, strip_checksum
from vkiln.runtime.errors import ArgumentError


@pytest.fixture
def given_to_driver(monkeypatch):
    """The data that each cache started from."""
    seen, create_info = [], pipeline_cache._create_info
    monkeypatch.setattr(pipeline_cache, "_create_info", lambda data: seen.append(data) or create_info(data))
    return seen


def use(folder, add):
    with vkiln.Device(validate=True, pipeline_cache=folder) as dev:
        dev.run(add(x := dev.zeros(1, np.uint32)))
        assert np.asarray(x) == 1


def test_the_cache_is_saved_reused_and_repaired(tmp_path, add, given_to_driver):
    use(tmp_path, add)
    (path,) = tmp_path.iterdir()
    good = path.read_bytes()
    given_to_driver.clear()
    use(tmp_path, add)
    assert given_to_driver[0] == strip_checksum(good) != b""
    for damaged in (b"", good[:-1], good[:-1] + bytes([good[-1] ^ 1])):
        path.write_bytes(damaged)
        given_to_driver.clear()
        use(tmp_path, add)
        assert not any(given_to_driver)
        assert strip_checksum(path.read_bytes())


def test_warming_saves_at_once(tmp_path, shaders):
    with vkiln.Device(validate=True, pipeline_cache=tmp_path) as dev:
        dev.warm([shaders.get("add"), (shaders.get("tile"), {0: 16})])
        (path,) = tmp_path.iterdir()
        assert strip_checksum(path.read_bytes())


def test_each_driver_has_its_own_file(dev, tmp_path, monkeypatch):
    context = dev.engine.context
    before = pipeline_cache.PipelineCache(context, tmp_path).path
    monkeypatch.setattr(context, "info", replace(dev.info, driver="newer"))
    assert pipeline_cache.PipelineCache(context, tmp_path).path != before


def test_a_folder_that_cannot_be_written_fails_only_warming(tmp_path, shaders, add):
    (tmp_path / "file").write_text("mine")
    use(tmp_path / "file" / "cache", add)
    with (
        vkiln.Device(pipeline_cache=tmp_path / "file") as dev,
        pytest.raises(ArgumentError, match="Cannot write"),
    ):
        dev.warm([shaders.get("add")])
    assert (tmp_path / "file").read_text() == "mine"


@given(st.binary(min_size=1, max_size=40), st.integers(0), st.integers(1, 255))
def test_any_changed_byte_is_noticed(data, position, change):
    stored = bytearray(add_checksum(data))
    assert strip_checksum(bytes(stored)) == data
    stored[position % len(stored)] ^= change
    assert strip_checksum(bytes(stored)) == b""


def test_the_first_format_still_opens():
    digest = bytes.fromhex("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
    assert strip_checksum(b"vkiln pipelines 1\n" + digest + b"abc") == b"abc"
