"""Generated OpenCL C kernels, built by vkiln and compared with PoCL. See docs/opencl.md."""
