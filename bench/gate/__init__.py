"""The regression gate: its statistics, its live comparisons, and the study that measures it."""
