from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.runtime import paths

KERNEL = '[k]\nsource = "k.comp"\n'


def load(folder, text, **options):
    (folder / "kernel.toml").write_text(text)
    return load_kernels([folder], **options)


def labels(kernel):
    return [kernel.label(point) for point in kernel.included()]


def test_every_kind_of_axis(tmp_path):
    [kernel] = load(
        tmp_path,
        """version = 1
        [scale]
        source = "scale.comp"
        include = ["../common"]
        defines = { TILE = 16, FAST = true, T = "int" }
        exclude = [{ dtype = "f16", FACTOR = 3 }]
        [scale.axes]
        FACTOR = [2, 3]
        STAGES = { range = [0, 32] }
        dtype = { f32 = { T = "float" }, f16 = { T = "float16_t" } }
        """,
    )
    assert len(labels(kernel)) == 3 * 33
    assert labels(kernel)[-1] == "scale FACTOR=3 STAGES=32 dtype=f32"
    expected = {"FACTOR": "2", "FAST": "1", "STAGES": "5", "T": "float16_t", "TILE": "16"}
    assert kernel.plan((0, 5, 1)).defines == expected


def test_the_full_table_replaces_axes_and_exclusions(tmp_path):
    text = KERNEL + "axes = { A = [0, 4], B = [1, 2] }\nexclude = [{ B = 2 }]\n"
    text += "full = { exclude = [], axes.A = { range = [0, 4], step = 2 } }"
    assert labels(*load(tmp_path, text)) == ["k A=0 B=1", "k A=4 B=1"]
    assert labels(*load(tmp_path, text, full=True)) == [f"k A={a} B={b}" for a in (0, 2, 4) for b in (1, 2)]


def test_a_shipped_source_can_be_named(tmp_path):
    [kernel] = load(tmp_path, '[k]\nsource = "vkiln:conv/direct.comp"')
    assert kernel.recipe.source == paths.KERNEL_SOURCES / "conv" / "direct.comp"


@pytest.mark.parametrize(
    ("text", "key", "hint"),
    [
        (KERNEL + "exlude = []", "k.exlude", "Did you mean 'exclude'?"),
        (KERNEL + "Defines = {}", "k.Defines", "Did you mean 'defines'?"),
        (KERNEL + "full.axis = {}", "k.full.axis", "Did you mean 'axes'?"),
        (KERNEL + "axes.TILE = [1]\nexclude = [{ TIEL = 1 }]", "k.exclude[0].TIEL", "Did you mean 'TILE'?"),
        (KERNEL + "axes.T = ['f32']\nexclude = [{ T = 'f23' }]", "k.exclude[0].T", "'f32'"),
        (KERNEL + "axes.T = [1, 2]\nexclude = [{ T = [1, 3] }]", "k.exclude[0].T[1]", "Choose from: 1, 2"),
        (KERNEL + "axes.T = [1]\nexclude = [{}]", "k.exclude[0]", "names no axis"),
        (KERNEL + "axes.T = [1]\nexclude = [{ T = [] }]", "k.exclude[0].T", "names no value"),
        (KERNEL + "axes.T = [1]\nexclude = [{ T = 1 }]", "k.exclude", "every variant is excluded"),
        (KERNEL + "axes.T = []", "k.axes.T", "empty"),
        (KERNEL + "axes.T = {}", "k.axes.T", "empty"),
        (KERNEL + "axes.T = { range = [3, 1] }", "k.axes.T", "Did you mean [1, 3]?"),
        (KERNEL + "axes.T = { rnage = [1, 3] }", "k.axes.T.rnage", "Did you mean 'range'?"),
        (KERNEL + "axes.T = 3", "k.axes.T", "Did you mean [3]?"),
        (KERNEL + "axes.T = [1, '1']", "k.axes.T", "twice"),
        (KERNEL + "axes.T = [1]\naxes.u.a = { T = 2 }", "k.axes.u", "as the axis T does"),
        (KERNEL + 'defines.A = "1\\n#define B"', "k.defines.A", "one line"),
        (KERNEL + "target = 'vulkan13'", "k.target", "Did you mean 'vulkan1.3'?"),
        (KERNEL + "flags = ['-Weror']", "k.flags[0]", "Did you mean '-Werror'?"),
        (KERNEL + "flags = ['-Iheaders']", "k.flags[0]", "include"),
        (KERNEL + "optimize = 'yes'", "k.optimize", "true or false"),
        ("[k]\nsource = 'k.frag'", "k.source", ".comp"),
        ("[k]\naxes.T = [1]", "k", "no source"),
        ("source = 'k.comp'", "source", "outside any kernel"),
        ("version = 3\n" + KERNEL, "version", "Upgrade vkiln"),
    ],
)
def test_a_mistake_names_the_file_and_key_and_says_what_to_do(tmp_path, text, key, hint):
    with pytest.raises(ManifestError) as raised:
        load(tmp_path, text)
    assert str(raised.value).startswith(f"{tmp_path / 'kernel.toml'}: {key}: ")
    assert hint in str(raised.value)


def test_a_duplicate_kernel(tmp_path):
    with pytest.raises(ManifestError, match=r"kernel.toml: .*'k'.*line 3.* duplicate"):
        load(tmp_path, KERNEL * 2)
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "Kernel.TOML").write_text(KERNEL)
    with pytest.raises(ManifestError, match=r"more/Kernel.TOML: k: duplicate kernel, also in .*/kernel.toml"):
        load(tmp_path, KERNEL)


def test_hidden_folders_and_virtual_environments_are_not_searched(tmp_path):
    for name in ".git", "venv":
        (tmp_path / name).mkdir()
        (tmp_path / name / "kernel.toml").write_text(KERNEL)
    (tmp_path / "venv" / "pyvenv.cfg").touch()
    assert len(load(tmp_path, KERNEL)) == 1


@pytest.mark.parametrize(
    "axes",
    [
        "A = { range = [0, 100000] }",
        "A = { range = [-9223372036854775807, 9223372036854775807] }",
        ", ".join(f"A{i} = [0, 1]" for i in range(200)),
    ],
    ids=["one over", "vast range", "many axes"],
)
def test_a_huge_matrix_is_refused_before_it_is_expanded(tmp_path, axes):
    with pytest.raises(ManifestError, match=r"k\.axes: .* the limit is 100,000"):
        load(tmp_path, KERNEL + f"axes = {{ {axes} }}")


def test_a_matrix_at_the_limit_is_accepted(tmp_path):
    [kernel] = load(tmp_path, KERNEL + "axes = { A = { range = [1, 1000] }, B = { range = [1, 100] } }")
    assert sum(1 for _ in kernel.included()) == 100_000


@pytest.mark.parametrize(
    ("data", "cause"), [(KERNEL.encode("utf-16"), "not UTF-8"), (b"a = " + b"[" * 5000, "nested too deeply")]
)
def test_an_unreadable_manifest(tmp_path, data, cause):
    (tmp_path / "kernel.toml").write_bytes(data)
    with pytest.raises(ManifestError, match=cause):
        load_kernels([tmp_path])


RULES = st.dictionaries(
    st.sampled_from("ABC"), st.lists(st.integers(0, 2), min_size=1, max_size=2), min_size=1
)


@given(st.lists(RULES, max_size=4))
def test_exclusions_equal_a_plain_filter(tmp_path_factory, rules):
    written = ", ".join("{" + ", ".join(f"{axis} = {rule[axis]}" for axis in rule) + "}" for rule in rules)
    text = (
        KERNEL + f"axes = {{ A = [0, 1, 2, 3], B = [0, 1, 2, 3], C = [0, 1, 2, 3] }}\nexclude = [{written}]"
    )
    expected = [
        point
        for point in product(range(4), repeat=3)
        if not any(all(point["ABC".index(axis)] in rule[axis] for axis in rule) for rule in rules)
    ]
    [kernel] = load(tmp_path_factory.mktemp("rules"), text)
    assert list(kernel.included()) == expected


KEYS = st.sampled_from(
    ["axes", "exclude", "defines", "full", "flags", "include", "entry", "range", "step", "A"]
)
VALUES = st.recursive(
    st.sampled_from(["0", "3", "-1", "1.5", "nan", "true", "'A'", "''", "'-g'", "2024-01-01"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=3).map(
            lambda t: "{" + ", ".join(map("=".join, t.items())) + "}"
        )
    ),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=2))
def test_any_manifest_loads_or_is_refused_by_key(tmp_path_factory, table):
    try:
        [kernel] = load(tmp_path_factory.mktemp("any"), KERNEL + "\n".join(map(" = ".join, table.items())))
    except ManifestError as error:
        assert "kernel.toml: k." in str(error)
    else:
        assert labels(kernel)
