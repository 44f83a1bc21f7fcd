import runpy
from pathlib import Path

from vkiln.cli import main

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_post_ops"


def test_the_example_fuses_a_chain_in_both_languages(tmp_path, monkeypatch, capsys):
    assert main(["build", str(EXAMPLE), "-o", str(tmp_path)]) == 0
    monkeypatch.setattr("sys.argv", ["main.py", str(tmp_path)])
    runpy.run_path(EXAMPLE / "main.py")
    assert capsys.readouterr().out.count("STAGES=4 agrees with NumPy") == 2
