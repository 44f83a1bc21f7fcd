"""Reads SPIR-V in plain Python. The entry point is `vkiln.runtime.reflection.reflect`."""
