"""A fully connected layer. It has no shaders of its own: it runs as a 1×1 convolution."""
