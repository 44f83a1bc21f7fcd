"""Reads SPIR-V in plain Python. `vkiln.runtime.reflection` is the way in."""
