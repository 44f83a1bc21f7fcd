"""Conversion between layouts and between types."""
