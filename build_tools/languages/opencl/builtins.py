"""Replaces the built-in functions that clspv gets wrong."""

from pathlib import Path

HEADER = Path(__file__).with_name("builtins.h")
HEADER_NAME = "vkiln-builtins.h"  # its name beside the main file, which includes it before the source
FILES = [Path(__file__), HEADER]  # for the cache key


def header() -> bytes:
    return HEADER.read_bytes()


def repair(spirv: bytes) -> bytes:
    """Mend what clspv made of the built-ins that a header cannot reach."""
    return spirv
