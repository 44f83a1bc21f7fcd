"""The benchmarks that measure the regression gate."""
