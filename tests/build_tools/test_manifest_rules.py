"""Inheritance, expressions, rules and constants."""

import json
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.export.interface import as_json
from vkiln.build_tools.manifest import sandbox
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.cli import main
from vkiln.runtime.library_format import INDEX_NAME
from vkiln.runtime.reflection import reflect

KERNEL = '[k]\nsource = "k.comp"\naxes.N = [1, 2]\n'


def plans(folder, text, **options):
    (folder / "kernel.toml").write_text(text)
    return {k.label(p): k.plan(p) for k in load_kernels([folder], **options) for p in k.included()}


def test_a_generator_as_a_manifest(tmp_path):
    found = plans(
        tmp_path,
        """[base]
        abstract = true
        include = ["common"]
        defines = { FLOAT_TYPE = "float", K_QUANT = 0 }
        [matmul]
        extends = "base"
        source = "mul_mm.comp"
        axes.type = { names = ["f16", "q4_k"] }
        axes.ALIGNED = [0, 1]
        where = "not (type == 'q4_k' and ALIGNED)"
        defines = { "DATA_A_${type | upper}" = 1, LOAD_VEC = "${8 if ALIGNED and type == 'f16' else 1}" }
        constants = { BM = 128, 7 = "${ALIGNED / 2}" }
        [[matmul.when]]
        if = "type == 'q4_k'"
        source = "mul_mm_k.comp"
        target = "vulkan1.3"
        optimize = true
        flags = ["-Werror", "${'-g' if ALIGNED}"]
        defines = { K_QUANT = 1, ALIGNED = 5 }
        constants = { BM = 64 }
        """,
    )
    assert list(found) == [f"matmul type={t} ALIGNED={a}" for t, a in [("f16", 0), ("f16", 1), ("q4_k", 0)]]
    _, aligned, quantised = found.values()
    common = {"FLOAT_TYPE": "float"}
    assert aligned.defines == common | {"ALIGNED": "1", "DATA_A_F16": "1", "K_QUANT": "0", "LOAD_VEC": "8"}
    assert quantised.defines == common | {"ALIGNED": "5", "DATA_A_Q4_K": "1", "K_QUANT": "1", "LOAD_VEC": "1"}
    assert (aligned.constants, quantised.constants) == ({"BM": 128, 7: 0.5}, {"BM": 64, 7: 0})
    assert [(r.source.name, r.target, r.optimize, r.flags, r.include) for r, *_ in (aligned, quantised)] == [
        ("mul_mm.comp", "vulkan1.2", False, (), (tmp_path / "common",)),
        ("mul_mm_k.comp", "vulkan1.3", True, ("-Werror",), (tmp_path / "common",)),
    ]


def test_tables_merge_and_other_keys_are_replaced(tmp_path):
    text = """[a]
        abstract = true
        source = "a.comp"
        flags = ["-g"]
        axes = { R = { range = [0, 8], step = 4 }, t.x = { P = 1, Q = 1 } }
        when = [{ if = "true", defines.FROM_A = 1 }]
        [b]
        abstract = true
        source = "b.comp"
        when = [{ if = "true", defines.FROM_B = 1 }]
        [k]
        extends = ["a", "b"]
        flags = ["-w"]
        axes = { R = { range = [0, 1] }, t = { x.Q = 2, y = {} } }
        [m]
        extends = "k"
        when = ["a", { if = "R", defines.FROM_A = 2 }]
        full.where = "R == 0"
        """
    found = plans(tmp_path, text)
    assert list(found) == [f"{name} R={r} t={t}" for name in "km" for r in (0, 1) for t in "xy"]
    recipe, defines, *_ = found["k R=1 t=x"]
    assert (recipe.source.name, recipe.flags) == ("b.comp", ("-w",))
    assert defines == {"FROM_B": "1", "P": "1", "Q": "2", "R": "1"}
    assert [found[f"m R={r} t=y"].defines for r in (0, 1)] == [
        {"FROM_A": f"{r + 1}", "R": f"{r}"} for r in (0, 1)
    ]
    assert "m R=1 t=x" not in plans(tmp_path, text, full=True)


@pytest.mark.parametrize(
    ("head", "value", "expected"),
    [
        ("version = 1\n", "${N}", "${N}"),
        ("", '"${N} and ${"', '"${N} and ${"'),
        ("", "${N * 3}", "6"),
        ("version = 2\n", '"${N}.h"', '"2.h"'),
        ("version = 2\n", "${'${'}N} {% {# {{ ${N > 1} ${ {2: 'b'}[N] if N > 1 }", "${N} {% {# {{ 1 b"),
    ],
)
def test_a_released_manifest_keeps_its_dollars(tmp_path, head, value, expected):
    found = plans(tmp_path, f"{head}{KERNEL}defines.A = {json.dumps(value)}")
    assert found["k N=2"].defines["A"] == expected


def test_a_macro_may_share_a_settings_name(tmp_path):
    found = plans(tmp_path, KERNEL + 'axes.t.a = { source = "input_buffer", target = 3, flags = -1 }')
    assert found["k N=1 t=a"].defines == {"N": "1", "flags": "-1", "source": "input_buffer", "target": "3"}


@pytest.mark.parametrize(
    ("text", "key", "hints"),
    [
        ('axes.t.a = { source = "b.comp" }', "k.axes.t.a.source", ["when = [{ if = \"t == 'a'\""]),
        ("axes.t.a = { optimize = true }", "k.axes.t.a.optimize", ["when"]),
        ("axes.t.names = ['a', 'a']", "k.axes.t", ["twice"]),
        ('defines.A = "${n}"', "k.defines.A", ["'n' is undefined. Did you mean 'N'?", "variant k N=1"]),
        ('defines.A = "${4 // (N - 2)}"', "k.defines.A", ["by zero", "variant k N=2"]),
        ('defines.A = "${N"', "k.defines.A", ["unexpected end"]),
        ("defines.A = \"${'a'.upper}\"", "k.defines.A", ["Call it"]),
        ("defines.A = '${\"a\\nb\"}'", "k.defines.A", ["one line"]),
        ('defines."${N}X" = 1', "k.defines.${N}X", ["'1X' is not a macro name", "k N=1"]),
        ('defines.A = "${N.__class__}"', "k.defines.A", ["unsafe"]),
        ('constants.C = "big"', "k.constants.C", ["number"]),
        ('target = "vulkan1.${N * 3}"', "k.target", ["vulkan1.6", "k N=2"]),
        ('where = "M"', "k.where", ["'M' is undefined", "k N=1"]),
        ('where = "N = 1"', "k.where", ["=="]),
        ('where = "${N}"', "k.where", ["Leave out"]),
        ('where = "N > 2"', "k.where", ["no variant"]),
        ("when = [{ target = 'vulkan1.1' }]", "k.when[0]", ["no condition"]),
        ("when = [{ if = 'false', target = 'vulkan11' }]", "k.when[0].target", ["vulkan1.1"]),
        ("when = [{ if = 'N > 1 and M' }]", "k.when[0].if", ["undefined", "k N=2"]),
        ("when = [{ if = 'N', define.A = 1 }]", "k.when[0].define", ["'defines'"]),
        ("language = 'gsl'", "k.language", ["'glsl'"]),
        ("extends = 'bsae'\n[base]\nabstract = true", "k.extends", ["'base'"]),
        ("extends = 'b'\n[b]\nextends = 'k'", "b.extends", ["k -> b -> k"]),
        ("extends = 'b'\n[b]\nabstract = true\ndefines.A = '${M}'", "b.defines.A", ["variant k N=1"]),
        ("[m]\naxes.N = [1, 2]\nwhen = [{ if = 'N == 1', source = 'k.comp' }]", "m", ["source", "m N=2"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_variant(tmp_path, text, key, hints):
    with pytest.raises(ManifestError) as raised:
        plans(tmp_path, KERNEL + text)
    assert str(raised.value).startswith(f"{tmp_path / 'kernel.toml'}: {key}: ")
    assert [hint for hint in hints if hint not in str(raised.value)] == []


def test_version_1_has_no_rules(tmp_path):
    with pytest.raises(ManifestError, match=r"k\.where: .*version = 2"):
        plans(tmp_path, f"version = 1\n{KERNEL}where = 'N'")


@pytest.mark.parametrize(
    "expression",
    [
        "9 ** (9 ** 9)",
        "2 ** 4000 * 2 ** 4000",
        "'x' * 10 ** 12",
        "['x' * 10 ** 6] * 10 ** 6",
        "'x' | center(10 ** 12)",
        "'x'.ljust(10 ** 12)",
        "'%999999999999d' % 1",
        "'{:999999999999}'.format(1)",
        "('x' * 10 ** 6).replace('x', 'y' * 10 ** 6)",
        "range(10 ** 5) | join('x' * 10 ** 6)",
    ],
)
def test_a_runaway_expression_meets_a_limit(tmp_path, expression):
    with pytest.raises(ManifestError, match=r"k\.defines\.A: .* over the limit of"):
        plans(tmp_path, KERNEL + f'defines.A = "${{{expression}}}"')


def test_an_expression_runs_once_for_each_value_that_it_names(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(sandbox, "substitute", lambda text, _: runs.append(text) or "1")
    assert len(plans(tmp_path, KERNEL + 'axes.M.range = [1, 50]\ndefines.A = "${N}"')) == 100
    assert len(runs) == 2


# Jinja and Python read these alike.
ARITHMETIC = st.recursive(
    st.sampled_from(["A", "B", "1", "2"]),
    lambda inner: st.tuples(inner, st.sampled_from(["+", "-", "*", "==", "<", "and", "or"]), inner).map(
        lambda parts: "({} {} {})".format(*parts)
    ),
    max_leaves=4,
)


@given(where=ARITHMETIC, rules=st.lists(st.tuples(ARITHMETIC, ARITHMETIC), max_size=3))
def test_rules_equal_a_plain_loop(tmp_path_factory, where, rules):
    when = ", ".join(f'{{ if = "{test}", defines.X = "${{{value}}}" }}' for test, value in rules)
    text = f'[k]\nsource = "k.comp"\naxes = {{ A = [0, 1, 2], B = [0, 1] }}\nwhere = "{where} or A == 2"\n'
    expected = {}
    for a, b in product(range(3), range(2)):
        names = {"A": a, "B": b}
        if eval(where, names) or a == 2:
            values = [str(int(eval(value, names))) for test, value in rules if eval(test, names)]
            expected[f"k A={a} B={b}"] = values[-1] if values else None
    found = plans(tmp_path_factory.mktemp("rules"), f"{text}when = [{when}]")
    assert {label: plan.defines.get("X") for label, plan in found.items()} == expected


KEYS = st.sampled_from(
    "abstract extends where when if constants language defines axes names source flags include full".split()  # noqa: SIM905
)
TEXTS = st.lists(
    st.sampled_from(["${", "}", "N", "b", "'", "(", "|", ".", "1", " ", "\0", "k.cl"]), max_size=4
)
VALUES = st.recursive(
    st.sampled_from(["1", "true", "nan"]) | TEXTS.map(lambda words: json.dumps("".join(words))),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=2).map(lambda t: f"{{{', '.join(map('='.join, t.items()))}}}")
    ),
    max_leaves=5,
)


@given(st.dictionaries(KEYS, VALUES, max_size=1), st.dictionaries(KEYS, VALUES, max_size=1))
def test_any_parent_and_child_expand_or_are_refused_by_key(tmp_path_factory, parent, child):
    tables = {"b": {"source": "'k.comp'", "axes": "{ N = [1] }"} | parent, "k": {"extends": "'b'"} | child}
    text = "\n".join(f"[{name}]\n" + "\n".join(map(" = ".join, t.items())) for name, t in tables.items())
    try:
        assert plans(tmp_path_factory.mktemp("any"), text)
    except ManifestError as error:
        assert any(part in str(error) for part in ["kernel.toml: b", "kernel.toml: k", "has no kernels"])


def test_each_variant_follows_its_own_source_and_headers(project):
    project.kernel("k.comp", "when = [{ if = 'N == 2', source = 'more/${N}.txt', language = 'glsl' }]")
    project.source("more/2.txt", "H", '#include "h.glsl"')
    project.write("more/h.glsl", "#define H 5")
    assert project.build() == (2, 0, 0)
    assert [project.value(N=n) for n in (1, 2)] == [1001, 5]
    project.write("more/h.glsl", "#define H 6")
    assert project.build() == (1, 1, 0)
    assert project.value(N=2) == 6
    project.write("kernel.toml", (project.folder / "kernel.toml").read_text().replace("N == 2", "N == 3"))
    assert project.build() == (1, 1, 0)
    assert project.value(N=2) == 1002


def test_variants_may_differ_in_language_and_entry_point(project):
    project.kernel("k.comp", "when = [{ if = 'N == 2', source = 'k.cl', entry = 'store' }]")
    project.source("k.cl", "7", "kernel void other() {}")
    assert project.build() == (2, 0, 0)
    shaders = vkiln.Library(project.out).shaders("k")
    assert [(reflect(s.spirv).language, s.entry) for s in shaders] == [("glsl", None), ("opencl", "store")]
    assert list(vkiln.Library(project.out).compilers) == ["glsl", "opencl"]


def test_constants_are_used_unless_overridden(project, dev):
    head = "layout(constant_id = 3) const uint A = 1; layout(constant_id = 4) const uint B = 1;"
    project.kernel("k.comp", 'constants = { A = "${N * 10}", 4 = 5 }', "A + B", head)
    project.build()
    assert project.shader(N=2).constants == {"A": 20, 4: 5}
    assert json.loads((project.out / INDEX_NAME).read_text())["version"] == 2  # 0.1.0 would ignore them

    def stored(n, constants=None):
        data = dev.zeros(1, np.uint32)
        dev.run(dev.kernel(project.shader(N=n), constants).bind(data=data, groups=1))
        return np.asarray(data)[0]

    assert [stored(1), stored(2), stored(2, {3: 100}), stored(2, {"B": 0})] == [15, 25, 105, 20]


def test_a_build_with_nothing_to_do_does_not_import_jinja(project):
    project.kernel("k.comp.j2", "where = 'N'\nwhen = [{ if = 'N > 1', source = '${N}.comp' }]", "{{ N }}")
    project.source("2.comp", "9")
    project.build()
    code = "import sys, vkiln.cli; vkiln.cli.main(sys.argv[1:]); print('jinja2' in sys.modules)"
    words = [sys.executable, "-c", code, "build", project.folder, "-o", project.out]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["2 variants: 0 compiled, 2 cached, 0 failed", "False"]


def test_an_axis_that_changes_no_module_is_warned_of(project, capsys):
    axes = "axes.TIEL = [1, 2]\naxes.ONE = [1]\naxes.TIED = [1, 2]\naxes.C = [1, 2]\nwhere = 'TIED == N'"
    head = "layout(constant_id = 0) const uint A = 1;"
    project.kernel("k.comp", axes + "\nconstants.A = '${C}'", "A + N", head)
    project.build()
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith(f"warning: {project.folder / 'kernel.toml'}: k.axes.TIEL: this axis changes no")


def test_an_expression_that_was_taken_for_text_gets_a_hint(project, capsys):
    project.kernel("k.comp", "defines.H = '\"${N}.h\"'", head="#include H", values="[1]")
    assert project.build() == (0, 0, 1)
    assert "write version = 2" in capsys.readouterr().err


def test_a_constant_that_the_module_cannot_take_fails_the_build(project):
    head = "layout(constant_id = 0) const uint TILE = 1;"
    for constants, cause in [("TIEL = 1", "k N=1 has no .*'TILE'"), ("TILE = '${1 - N}'", "k N=2: TILE")]:
        project.kernel("k.comp", f"constants.{constants}", "TILE + N", head)
        with pytest.raises(ManifestError, match=rf"kernel\.toml: k\.constants: {cause}"):
            project.build()
    assert not (project.out / INDEX_NAME).exists()


def test_subgroup_keys_reach_the_library_and_the_export(project, tmp_path):
    rule = 'when = [{ if = "N == 2", full_subgroups = true }]'
    project.kernel("k.comp", f'subgroup_size = "${{16 * N}}"\n{rule}', values="[0, 1, 2]")
    project.build()
    shaders = list(vkiln.Library(project.out).shaders("k"))
    assert [(s.subgroup_size, s.full_subgroups) for s in shaders] == [(None, False), (16, False), (32, True)]
    assert json.loads((project.out / INDEX_NAME).read_text())["version"] == 3
    pipeline = as_json(shaders[2])["pipeline"]
    assert (pipeline["subgroup_size"], pipeline["full_subgroups"]) == (32, True)
    assert pipeline["features"] == ("computeFullSubgroups", "subgroupSizeControl")
    assert main(["export", str(project.out), "-o", str(tmp_path / "k.h")]) == 0
    (tmp_path / "main.c").write_text(
        '#include "k.h"\nint main(void) { const vkiln_shader *s = vkiln_find("k", "N=2");'
        "return s->subgroup_size + s->full_subgroups + vkiln_shaders[0].subgroup_size; }"
    )
    assert subprocess.call("cc main.c && ./a.out", shell=True, cwd=tmp_path) == 33


@pytest.mark.parametrize("value", ["24", "true", "false", "0.0", '"wide"', "[32]", '"${N + 2}"'])
def test_a_bad_subgroup_size_is_named(tmp_path, value):
    with pytest.raises(ManifestError, match=r"k\.subgroup_size: A subgroup size is a power of two"):
        plans(tmp_path, f"{KERNEL}subgroup_size = {value}")
