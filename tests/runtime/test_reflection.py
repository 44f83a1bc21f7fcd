import json
from array import array
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.runtime.errors import ArgumentError, Error
from vkiln.runtime.reflection import InvalidShaderError, reflect


def entry(shaders, name, entry=None, constants=None):
    return reflect(shaders.get(name).spirv, constants).entry(entry)


def written(entry):
    return {buffer.names[0]: buffer.written for buffer in entry.buffers}


def test_glsl_buffers(shaders):
    found = [
        (b.names, b.set, b.binding, b.kind, b.written, b.count) for b in entry(shaders, "resources").buffers
    ]
    assert found == [
        (("floats", "quads"), 0, 0, "storage", False, None),
        (("terms",), 0, 1, "storage", False, 3),
        (("settings",), 2, 3, "uniform", False, None),
        (("total",), 2, 7, "storage", True, None),
    ]


def test_glsl_values(shaders):
    values = entry(shaders, "values")
    fields = {field.name: (field.offset, field.type) for field in values.push_constants}
    assert [fields[name] for name in ("whole", "wide", "vector", "pair")] == [
        (4, "s32"),
        (16, "f64"),
        (32, "array"),
        (44, "struct"),
    ]
    constants = [(c.name, c.id, c.type, c.default) for c in values.constants]
    assert constants == [("WHOLE", 0, "s32", -3), ("REAL", 5, "f32", 0.5), ("FLAG", 6, "bool", 0)]


@given(size=st.integers(1, 1024), rows=st.integers(0, 10_000))
@settings(max_examples=25)
def test_sizes_follow_the_constants(shaders, size, rows):
    tile = entry(shaders, "tile", constants={0: size, 1: rows})
    assert (tile.local_size, tile.shared_bytes) == ((size, 1, 1), 4 * (rows + 1) * max(size, 8))


@pytest.mark.parametrize("module", ["opencl", "opencl_bare"])
def test_opencl_writes_are_traced(shaders, module):
    assert written(entry(shaders, module, "scale")) == {"x": False, "y": True}
    assert written(entry(shaders, module, "pick")) == {"a": False, "b": False, "total": True}
    assert written(entry(shaders, module, "scatter")) == {"a": True, "b": True}


def test_opencl_unused_parameters(shaders):
    named, bare = entry(shaders, "opencl", "scale"), entry(shaders, "opencl_bare", "scale")
    assert (named.unused, named.dropped, bare.unused, bare.dropped) == (("unused",), 0, (), 1)


def test_buffers_that_are_declared_but_untouched_are_listed_for_the_layout(shaders):
    """The first is an unused parameter. The second belongs to another kernel in the module."""
    assert [buffer.binding for buffer in entry(shaders, "opencl", "scale").idle_buffers] == [1]
    assert [buffer.binding for buffer in entry(shaders, "opencl_bare", "scale").idle_buffers] == [3]


def test_entry_points(shaders):
    module = reflect(shaders.get("opencl").spirv)
    assert module.entry("pick").local_size == (4, 1, 1)
    with pytest.raises(ArgumentError, match=r"scale, reverse.*entry="):
        module.entry()
    with pytest.raises(ArgumentError, match="Did you mean 'scale'"):
        module.entry("scael")


def test_json(shaders):
    data = json.loads(json.dumps(reflect(shaders.get("add").spirv).to_json()))
    assert (data["language"], data["entry_points"][0]["buffers"][0]["names"]) == ("glsl", ["x"])


@pytest.mark.parametrize("name", ["shift", "tile"])
def test_every_truncation_is_refused(shaders, name):
    spirv = shaders.get(name).spirv
    for size in [*range(0, len(spirv), 4), len(spirv) - 1]:
        with pytest.raises(InvalidShaderError):
            reflect(spirv[:size], check_code=True)


def test_truncated_opencl_reflection_is_refused_or_harmless(shaders):
    """clspv's reflection follows the code, so a cut between two instructions leaves a valid module."""
    spirv = shaders.get("opencl").spirv
    whole, words, cuts, position = reflect(spirv), array("I", spirv), [], 5
    while position < len(words):
        cuts.append(position)
        position += words[position] >> 16
    for cut in cuts[-30:]:
        with suppress(InvalidShaderError):
            assert list(map(written, reflect(spirv[: 4 * cut]).entry_points)) == list(
                map(written, whole.entry_points)
            )
            assert cut >= cuts[-4]  # only instructions about the whole module may go unnoticed


@given(data=st.data(), name=st.sampled_from(["values", "tile", "resources", "opencl_buffered"]))
@settings(max_examples=150)
def test_damage_gives_only_expected_errors(shaders, data, name):
    words = array("I", shaders.get(name).spirv)
    for position in data.draw(st.lists(st.integers(0, len(words) - 1), min_size=1, max_size=8)):
        words[position] = data.draw(st.integers(0, 300) | st.integers(0, 2**32 - 1))
    with suppress(Error):
        assert reflect(words.tobytes(), check_code=True).language in ("glsl", "opencl")


def test_loads_neither_vulkan_nor_numpy(run_script):
    code = """
        import subprocess, sys
        probe = "import sys, vkiln.runtime.reflection; print({'vulkan', 'numpy'} & set(sys.modules))"
        subprocess.run([sys.executable, "-c", probe], check=True)
    """
    assert run_script(code).strip() == "set()"
