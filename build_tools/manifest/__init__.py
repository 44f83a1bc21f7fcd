"""Reads `kernel.toml` files into kernels and their matrices of variants."""
