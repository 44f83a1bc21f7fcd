"""Kernels that each isolate one cost of the device, for the benchmarks."""
