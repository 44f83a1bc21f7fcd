"""Convolution, and benchdnn's notation for its problems."""
