"""ResNet-18, put together from the built-in kernels."""
