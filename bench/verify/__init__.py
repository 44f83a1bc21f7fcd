"""Proving kernels right against NumPy: `python -m bench verify`."""
