from pathlib import Path
from statistics import geometric_mean

from hypothesis import given
from hypothesis import strategies as st

from vkiln.bench.ops.conv import fit_tiles
from vkiln.kernels.conv.matrix_cost import Cycles
from vkiln.kernels.conv.tile import Tile


@given(st.builds(Tile, *[st.integers(1, 999)] * 6, st.booleans()))
def test_tiles_survive_as_text(tile):
    assert Tile.parse(str(tile)) == tile


def test_the_rule_picks_tiles_near_the_best_that_were_measured():
    sweeps = fit_tiles.read(Path(__file__).parents[3] / "results/tiles-h200.csv")
    assert geometric_mean(sweep.loss(Cycles()) for sweep in sweeps) < 1.06
    poor = Cycles(weights_read=0.1, weights=0.1, step=0.1)
    assert geometric_mean(sweep.loss(poor) for sweep in sweeps) > 1.06
