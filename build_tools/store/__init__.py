"""Where modules are kept: the compile cache, and the packs of a library."""
