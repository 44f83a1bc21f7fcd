"""The built-in cases. Each module is a case file, as a user would write one, for one family of kernels."""
