from hypothesis import given
from hypothesis import strategies as st

from vkiln.kernels.conv.tile import Tile


@given(st.builds(Tile, *[st.integers(1, 999)] * 6))
def test_tiles_survive_as_text(tile):
    assert Tile.parse(str(tile)) == tile
