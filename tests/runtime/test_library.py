"""Reading a library. The sample is of format version 1, which every release must open."""

import gc
import hashlib
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.runtime import library as library_module
from vkiln.runtime.library_format import INDEX_NAME, LibraryError, read_index

SAMPLE = Path(__file__).with_name("library_v1")


@pytest.fixture
def sample():
    return vkiln.Library(SAMPLE)


def test_the_stored_sample(sample):
    shader = sample.get("scale", FACTOR=3)
    assert shader.label == "scale FACTOR=3 dtype=f32 stride=any"
    assert shader.sha256 == "580a78cbb70316003fabe498eda448c908f09a6a445120479856e3212c4a2e67"
    assert hashlib.sha256(shader.spirv).hexdigest() == shader.sha256
    assert (sample.kernels, "scale" in sample, "other" in sample) == (["scale"], True, False)
    assert sample.axes("scale") == {"FACTOR": [2, 3], "dtype": ["f32", "s32"], "stride": ["any", "1"]}
    assert len(sample.variants("scale")) == 6
    assert list(sample.shaders("scale")) == [sample.get("scale", **axes) for axes in sample.variants("scale")]
    assert sample.compilers["glsl"].startswith("shaderc 2026.3")


def test_a_value_may_be_text_or_a_number(sample):
    expected = sample.get("scale", FACTOR=3, stride="1")
    assert (
        sample.get("scale", FACTOR="3", stride=1)
        == sample.get("scale", FACTOR=np.int64(3), stride=1)
        == expected
    )


@pytest.mark.parametrize(
    ("name", "axes", "message"),
    [
        ("scael", {}, "Did you mean 'scale'?"),
        ("scale", {"FACTOR": 4}, "FACTOR=4. The values of FACTOR are: 2, 3."),
        ("scale", {"factor": 2}, "Did you mean 'FACTOR'? Its axes are: FACTOR = 2, 3; dtype = f32, s32"),
        (
            "scale",
            {"FACTOR": 3, "dtype": "s32"},
            "excluded by its manifest. Change FACTOR to 2; or dtype to f32.",
        ),
    ],
)
def test_a_missed_lookup_names_the_axis_and_its_values(sample, name, axes, message):
    with pytest.raises(LookupError) as raised:
        sample.get(name, **axes)
    assert isinstance(raised.value, vkiln.Error)
    assert message in str(raised.value)


def test_a_library_that_is_not_built_says_how_to_build_it(tmp_path):
    with pytest.raises(vkiln.Error, match=r"scons.*vkiln build"):
        vkiln.Library(tmp_path)


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / INDEX_NAME).write_text('{"version": 4, "unforeseen": true}')
    with pytest.raises(LibraryError, match=r"format version 4.*Upgrade vkiln"):
        vkiln.Library(tmp_path)


def test_an_index_that_git_gave_windows_line_ends_still_opens(tmp_path, sample):
    index = shutil.copytree(SAMPLE, tmp_path / "copy") / INDEX_NAME
    index.write_bytes(index.read_bytes().replace(b"\n", b"\r\n"))
    assert vkiln.Library(index.parent).get("scale") == sample.get("scale")


def test_opening_follows_a_build_that_replaces_the_library_meanwhile(monkeypatch, sample):
    indexes = iter([read_index(SAMPLE) | {"packs": [["removed.pack", 1]]}, read_index(SAMPLE)])
    monkeypatch.setattr(library_module, "read_index", lambda _: next(indexes))
    assert vkiln.Library(SAMPLE).get("scale") == sample.get("scale")


@given(
    st.sampled_from(sorted(path.name for path in SAMPLE.iterdir())), st.integers(0, 9999), st.integers(1, 255)
)
def test_a_changed_byte_never_gives_another_shader(tmp_path_factory, name, position, flip):
    folder = shutil.copytree(SAMPLE, tmp_path_factory.mktemp("flip"), dirs_exist_ok=True)
    data = bytearray((folder / name).read_bytes())
    data[position % len(data)] ^= flip
    (folder / name).write_bytes(data)
    try:
        shaders = list(vkiln.Library(folder).shaders("scale"))
    except LibraryError as error:
        assert name in str(error)
    else:
        assert shaders == list(vkiln.Library(SAMPLE).shaders("scale"))


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
def test_files_are_closed_with_the_library_and_a_copy_has_its_own():
    gc.collect()
    before = len(list(Path("/proc/self/fd").iterdir()))
    copies = [pickle.loads(pickle.dumps(vkiln.Library(SAMPLE))) for _ in range(20)]
    assert copies[-1].get("scale").name == "scale"
    del copies
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


def test_reading_loads_nothing_heavy():
    script = f"import sys, vkiln; vkiln.Library({str(SAMPLE)!r}).get('scale'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"vulkan", "numpy", "SCons", "vkiln.build_tools"} & set(loaded)


def test_only_the_modules_used_last_are_kept(monkeypatch):
    monkeypatch.setattr(library_module, "_CACHED_MODULES", 1)
    library = vkiln.Library(SAMPLE)
    first = library.get("scale").spirv
    assert library.get("scale").spirv is first
    assert library.get("scale", FACTOR=3).spirv != first
    assert library.get("scale").spirv is not first
