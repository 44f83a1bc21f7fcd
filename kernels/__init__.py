"""The built-in kernels: a folder per operator, with its sources, host class and reference."""
