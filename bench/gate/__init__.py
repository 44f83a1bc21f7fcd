"""The regression gate: its statistics, its interleaved mode, and the study that measures it."""
