"""Shader build times."""
