import runpy
from functools import partial
from pathlib import Path

import vkiln
from vkiln.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "generator"


def test_every_variant_agrees_with_numpy(tmp_path, monkeypatch, capsys):
    assert main(["build", str(EXAMPLE), "-o", str(tmp_path)]) == 0
    monkeypatch.setattr("sys.argv", ["main.py", str(tmp_path)])
    monkeypatch.setattr(vkiln, "Device", partial(vkiln.Device, validate=True))
    runpy.run_path(EXAMPLE / "main.py")
    output = capsys.readouterr().out
    assert output.count("agrees with NumPy") == 20
    assert "matvec type=q4 VECTORS=2 reduce=subgroup agrees with NumPy, in workgroups of 64." in output
    assert "matvec type=q4 VECTORS=4 reduce=subgroup agrees with NumPy, in workgroups of 32." in output
    assert "type=q2 VECTORS=2" not in output
