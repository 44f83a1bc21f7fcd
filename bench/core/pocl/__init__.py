"""PoCL, an OpenCL implementation for the CPU, as a reference for OpenCL C kernels."""
