"""Checks kernels against their references."""

from vkiln.bench.verify.cli import main

__all__ = ["main"]
