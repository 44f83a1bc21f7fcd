"""What convolution adds to a report."""

AXIS_LABELS = {"bias": lambda _dtype: "bias"}
