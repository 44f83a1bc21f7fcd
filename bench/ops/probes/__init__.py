"""The kernels with which the benchmarks measure the device."""
