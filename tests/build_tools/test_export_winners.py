"""Winners in exported code, as a C or C++ program finds them."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

import vkiln
from vkiln.cli import main
from vkiln.runtime.tuning_device import winner_of

MANIFEST = """
[k]
source = "k.comp"
axes.N = [0, 1, 2, 3, 4]

[match]
source = "match.cl"
axes.none = [1, 2]
"""
SOURCE = """#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(constant_id = 4) const uint THREADS = 1;
layout(constant_id = 5) const float GAIN = 1;
layout(local_size_x_id = 4) in;
layout(binding = 0) buffer X { uint x[]; };
shared uint tile[THREADS];
void main() {
    tile[x[0]] = uint(N * GAIN);
#if N == 0
    tile[0] += uint(uint64_t(x[1]) * x[1] >> 32);
#endif
    x[0] = tile[0];
}
"""
LOOKUP = r"""
#include <stdio.h>
#include <stdlib.h>
#include "shaders.h"

static int fits(const vkiln_shader *shader, void *most) {
    return shader->workgroup_size[0] <= *(unsigned *)most;
}

int main(int argc, char **argv) {
    unsigned most = 1024, i, c;
    vkiln_device device = {0, 0, 0, 0, fits, NULL};
    vkiln_match match;
    const vkiln_winner *winner;
    device.context = &most;
    sscanf(argv[argc - 1], "%u %u %u %u %u", &device.vendor_id, &device.device_id, &device.driver_version,
           &device.subgroup_size, &most);
    winner = vkiln_best(argv[1], &device, &match);
    printf("%d", (int)match);
    if (!winner) return match != vkiln_match_none;
    printf(" %g %s", vkiln_config(winner, "THREADS")->number, vkiln_config(winner, "note")->text);
    for (i = 0; i < winner->dispatch_count; i++) {
        const vkiln_shader *s = winner->dispatches[i].shader;
        printf("|%s groups=%u size=%u shared=%u subgroup=%u", s->axes[0], winner->dispatches[i].groups[0],
               s->workgroup_size[0], (unsigned)s->shared_memory_size, s->subgroup_size);
        for (c = 0; c < s->constant_count; c++) printf(" %x", (unsigned)s->constants[c].bits);
    }
    return vkiln_config(winner, "missing") != NULL;
}
"""
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]
ODD = '"*/ ??/ %s \\ é\n{{ p }}'


@pytest.fixture
def export(project, tmp_path, monkeypatch):
    monkeypatch.setenv("VKILN_CACHE", str(tmp_path.parent / "winners-cache"))  # compile once for all tests
    project.write("kernel.toml", MANIFEST)
    project.write("k.comp", SOURCE)
    project.source("match.cl", "none")
    assert project.build()[2] == 0
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.c").write_text(LOOKUP)
    return lambda *words: main(["export", str(project.out), "--tuning", "tuning.json", "-o", *words])


@pytest.fixture
def store(dev, project, export):
    def record(problem, ids, n, threads, note="", opencl=False, **changes):
        x = dev.array(np.zeros(2, np.uint32))
        kernel = dev.kernel(project.shader(N=n), {"THREADS": threads, "GAIN": 2.0})
        work = [kernel.bind(x=x, groups=5)]
        if opencl:
            work.append(dev.kernel(project.shader("match", none=2)).bind(data=x, grid=32, local_size=16))
        winner = winner_of(dev, problem, {"THREADS": threads, "note": note}, work, 1e-5)
        ids = dict(zip(["vendor_id", "device_id", "driver_version"], ids, strict=True))
        dispatches = (replace(winner.dispatches[0], **changes), *winner.dispatches[1:])
        device = replace(winner.device, name=ODD, **ids)
        vkiln.Tuning("tuning.json").record(replace(winner, device=device, dispatches=dispatches))

    return record


def lookup(problem, device):
    return subprocess.check_output(["./a.out", problem, device], encoding="utf-8")


@pytest.mark.parametrize(
    ("output", "command"),
    [("shaders.c", ["cc", "-std=c99", "shaders.c"]), ("shaders.h", ["c++", "-std=c++11"])],
)
def test_a_program_finds_the_closest_winner_with_its_pipeline(export, store, output, command):
    store("p", (1, 1, 1), 2, 8, subgroup_size=4)
    store("p", (1, 2, 1), 3, 64, assumed_subgroup_size=32)
    store(ODD, (0xFFFFFFFF, 1, 1), 2, 4, ODD, opencl=True)
    store("é", (1, 1, 1), 2, 2)
    assert export(output, "--winners-only", "--strip") == 0
    subprocess.run([*command, *STRICT, "main.c"], check=True)
    small = "8 |N=2 groups=5 size=8 shared=32 subgroup=4 8 40000000"
    large = "64 |N=3 groups=5 size=64 shared=256 subgroup=0 40 40000000"
    assert lookup("p", "1 1 1") == f"4 {small}"
    assert lookup("p", "1 2 1") == lookup("p", "1 2 1 32") == f"4 {large}"
    assert lookup("p", "1 2 9") == f"3 {large}"
    assert lookup("p", "1 2 1 64") == lookup("p", "1 2 1 32 16") == f"2 {small}"
    assert lookup("p", "7 2 1") == f"1 {small}"
    assert lookup("p", "7 2 1 32 4") == lookup("", "1 1 1") == lookup("ü", "1 1 1") == "0"
    assert lookup("é", "1 1 1").startswith("4 2 ")
    config, _, second = lookup(ODD, "4294967295 1 1").split("|")
    assert config == f"4 4 {ODD}" and second.startswith("none=2 groups=2 size=16 ")


def test_only_losers_of_tuned_kernels_are_left_out(export, store, tmp_path, capsys):
    def exported(*words):
        assert export("spv", "--winners-only", *words) == 0
        return sorted(path.stem for path in (tmp_path / "spv").glob("*.spv"))

    store("p", (1, 1, 1), 3, 8)
    # N=0 is the first variant, and N=1 is the first that needs no feature.
    assert exported() == ["k.N=0", "k.N=1", "k.N=3", "match.none=1", "match.none=2"]
    assert "k: kept 3 of 5 variants; none has N=2, N=4\nmatch: kept all 2" in capsys.readouterr().out
    assert exported("--keep", "k *=4", "--only", "k") == ["k.N=0", "k.N=1", "k.N=3", "k.N=4"]
    assert exported("--only", "match") == ["match.none=1", "match.none=2"]
    assert "not exported: the winners for p." in capsys.readouterr().err
    assert export("spv", "--winners-only", "--keep", "N=4") == export("spv") == 2


def test_an_out_of_date_winner_is_never_shipped(export, store, project, tmp_path, capsys):
    assert export("shaders.h") == 2 and "There is no tuning file" in capsys.readouterr().err
    store("p", (1, 1, 1), 3, 8)
    project.write("k.comp", SOURCE.replace("N * GAIN", "N + GAIN"))
    project.build()
    assert export("shaders.h") == 2 and not (tmp_path / "shaders.h").exists()
    assert "out of date: k N=3 has changed" in capsys.readouterr().err
    assert export("shaders.h", "--skip-outdated", "--winners-only") == 0
    printed = capsys.readouterr()
    assert "out of date" in printed.err and "Exported 7 variants and 0 winners" in printed.out
    subprocess.run(["cc", "-std=c99", *STRICT, "main.c"], check=True)
    assert lookup("p", "1 1 1") == "0"
