"""The built-in kernels: a folder per family, with its sources, host class and reference."""
