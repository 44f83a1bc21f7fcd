"""Conversion between types and layouts."""
