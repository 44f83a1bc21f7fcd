"""What the rest of bench builds on: cases, benchmarks, measuring and results. It names no operator."""
