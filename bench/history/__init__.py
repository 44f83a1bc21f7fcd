"""Benchmarks across commits: their store, their steps and creep, and the page that shows them."""
