"""What runtime/system.py makes the same on every system."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import vkiln
from vkiln.runtime import system
from vkiln.runtime.files import write_atomically

SAMPLE = Path(__file__).with_name("library_v1")


@pytest.mark.parametrize("change", ["delete", "rewrite", "replace"])
def test_an_open_library_neither_blocks_nor_sees_changes_to_its_packs(tmp_path, change):
    folder = shutil.copytree(SAMPLE, tmp_path / "größe")
    library, [pack] = vkiln.Library(folder), folder.glob("*.pack")
    if change == "delete":
        system.remove_file(pack)
        assert not pack.exists()
    else:
        write_atomically(pack, data := pack.read_bytes() if change == "rewrite" else b"other")
        assert pack.read_bytes() == data
    library.verify()
    assert library.get("scale") == vkiln.Library(SAMPLE).get("scale")
    del library
    assert {path.name for path in folder.iterdir()} <= {path.name for path in SAMPLE.iterdir()}


def test_a_missing_pack_is_named(tmp_path):
    [pack] = shutil.copytree(SAMPLE, tmp_path / "copy").glob("*.pack")
    pack.unlink()
    with pytest.raises(vkiln.Error, match=f"{pack.name} is damaged"):
        vkiln.Library(pack.parent)


def test_a_folder_is_never_replaced_by_a_file(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError):
        write_atomically(tmp_path / "folder", b"data")
    assert [(path.name, path.is_dir()) for path in tmp_path.iterdir()] == [("folder", True)]


def test_threads_read_one_descriptor_in_binary(tmp_path):
    data = b"\r\n\x1a" + bytes(range(256)) * 8  # text mode on Windows changes the first three
    (tmp_path / "file").write_bytes(data)
    descriptor = system.open_for_reading(tmp_path / "file")
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(lambda at: system.read_at(descriptor, at, 9), range(len(data))))
    os.close(descriptor)
    assert parts == [data[at : at + 9] for at in range(len(data))]


@pytest.mark.parametrize(
    ("platform", "driver", "layer"),
    [
        ("win32", "Library/share/vulkan/icd.d/lvp.json", "Library/bin/VkLayer_khronos_validation.json"),
        ("darwin", "share/vulkan/icd.d/lvp.json", "share/vulkan/explicit_layer.d/validation.json"),
    ],
)
def test_the_loader_is_told_of_the_toolchains_driver_and_layer(
    tmp_path, monkeypatch, platform, driver, layer
):
    for name in driver, layer:
        write_atomically(tmp_path / name, b"{}")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        found = system.vulkan_search_paths(tmp_path)
    assert found == {
        "VK_ADD_DRIVER_FILES": [tmp_path / driver],
        "VK_ADD_LAYER_PATH": [(tmp_path / layer).parent],
    }


def test_the_loader_can_be_opened_by_its_path_as_on_macos(run_script):
    code = """
        from vkiln.runtime import paths, system

        system.FINDS_LOADED_LIBRARIES = False
        from vkiln.runtime.driver.api import ffi, lib

        assert type(ffi).__name__ == "FFI" and paths.toolchain().name in repr(lib)
        with vkiln.Device(validate=True) as dev:
            x = dev.zeros(1, "u32")
            dev.run(dev.kernel(shaders.get("add")).bind(x=x, amount=7, grid=1))
            print(x.read())
    """
    assert run_script(code).strip() == "[7]"
