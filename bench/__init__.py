"""Measures, verifies, compares and reports."""
