import runpy
from pathlib import Path


def test_the_streams_example(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "streams.py", run_name="__main__")
    output = capsys.readouterr().out
    assert output.count("counted to 1000") == 3
    assert "[0, 0, 0, 1, 2, 3]" in output
