"""Linear. Its specs, data and checks are those of the convolution that runs it."""
