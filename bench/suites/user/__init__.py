"""A user's own cases, as benchmarks."""
