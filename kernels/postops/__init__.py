"""Chains of post-ops, in oneDNN's notation, fused into a kernel or run alone."""
