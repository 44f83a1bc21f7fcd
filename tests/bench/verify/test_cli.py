import shlex
import shutil
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest

from vkiln.bench.verify.cli import main
from vkiln.bench.verify.sweep import Selection, pairwise, replacements
from vkiln.build_tools.builder import Build
from vkiln.build_tools.options import Options

EXAMPLE = Path(__file__).parents[3] / "examples" / "verify_own_kernel"

MIXED = """
import os, time
import vkiln
from vkiln.runtime.errors import UnsupportedError

def case(name, run):
    return vkiln.Case(name, lambda data: {}, {"y": (4, "i4")}, lambda dev, _, y: run(dev, y), lambda: [1] * 4)

def unsupported(dev, y):
    raise UnsupportedError("The device lacks <f128>.")

cases = [
    case("it's <wrong> \\x01", lambda dev, y: dev.bind_fill(y, 2)),
    case("crashes", lambda dev, y: os._exit(9)),
    case("right", lambda dev, y: dev.bind_fill(y, 1)),
    case("skips", unsupported),
]
"""


@pytest.fixture
def verify(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main(["-j1", *words])
        captured = capsys.readouterr()
        return status, captured.out + captured.err

    return run


def test_failures_crashes_and_skips_are_reported_and_reproduce(verify):
    Path("my cases.py").write_text(MIXED)
    status, output = verify("my cases.py", "--junit=out/junit.xml", "--seed=3")
    assert status == 1
    assert output.endswith("4 cases: 1 passed, 2 failed, 1 skipped\n")
    assert "1 skipped: The device lacks <f128>.\n  skips" in output
    assert "died with status 9" in output

    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert [[child.tag for child in case] for case in suite.iter("testcase")] == [["failure"]] * 2 + [
        [],
        ["skipped"],
    ]

    words = shlex.split(next(line for line in output.splitlines() if "bench verify" in line))
    status, again = verify(*words[words.index("verify") + 1 :])
    assert (status, "--seed=3" in words) == (1, True)
    assert again.endswith("1 cases: 0 passed, 1 failed, 0 skipped\n")


def test_a_hang_fails_its_case(verify):
    Path("cases.py").write_text(MIXED.replace("os._exit(9)", "time.sleep(99)"))
    status, output = verify("cases.py", "--case=crashes", "--timeout=0.5")
    assert (status, "did not finish" in output) == (1, True)


def test_the_example_passes_and_an_unreached_variant_is_a_failure(verify, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("build"))
    manifest = folder / "kernel.toml"
    manifest.write_text(manifest.read_text().replace("[32, 128]", "[32, 64, 128]"))
    Build([folder], folder / "build", Options()).run()
    status, output = verify("--all", str(folder / "cases.py"))
    assert status == 1
    assert "softmax THREADS=64\n  This variant is built, but no case ran it." in output
    assert output.endswith("Ran 2 of 3 built variants.\n5 cases: 4 passed, 1 failed, 0 skipped\n")


def test_a_descriptor_runs_in_every_implementation(verify, library):
    status, output = verify("-v", "--dt=f16", "--stag=nhwc", "--attr-post-ops=add:f16:3:abx", "ic4ih5oc4kh3")
    assert status == 0, output
    assert all(f"ok descriptors: --impl={impl} " in output for impl in ("opencl", "glsl", "matrix"))


def test_shards_split_the_sweep(verify, library):
    whole = verify("pool", "--all", "--list")[1].splitlines()
    parts = [verify("pool", "--all", "--list", f"--shard={i}/3")[1].splitlines() for i in (1, 2, 3)]
    assert sorted(line for part in parts for line in part) == sorted(whole)
    assert {len(part) for part in parts} == {len(whole) // 3}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["poool"], "Did you mean 'pool'"),
        (["absent.py"], "no case file"),
        (["empty.py"], "has no cases"),
        (["broken.py"], "broken.py:1"),
        (["pool", "--case=absent"], "named 'absent'"),
        (["--attr-post-ops=rellu", "ic1ih1oc1kh1"], "Did you mean 'relu'"),
        (["--library=absent"], "absent"),
        (["pool", "--junit", "broken.py"], "not a JUnit report"),
        (["--shards=1/2"], "Unknown option"),
    ],
)
def test_unusable_input_names_its_cause(verify, library, words, cause):
    Path("empty.py").touch()
    Path("broken.py").write_text("cases = undefined")
    status, output = verify(*words)
    assert (status, cause in output) == (2, True), output


def test_the_default_sweep_has_every_pair_of_built_axis_values(library):
    def pairs(variants):
        return {frozenset(pair) for variant in variants for pair in combinations(variant.items(), 2)}

    entries = Selection(("conv",)).entries(library)
    kernels = [name for name in library.kernels if name.startswith("conv_")]
    built = [{"kernel": name, **variant} for name in kernels for variant in library.variants(name)]
    chosen = pairwise(entries)
    assert pairs(entries[index].case.axes for index in chosen) == pairs(built)
    assert len(chosen) < len(built) / 5

    others = replacements(entries, chosen, skipped=chosen[:1])
    assert pairs(entries[index].case.axes for index in chosen[1:] + others) == pairs(built)
