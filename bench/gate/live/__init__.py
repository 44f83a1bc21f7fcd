"""Measures two versions now, turn by turn: `compare --against` and `compare --interleave`."""
