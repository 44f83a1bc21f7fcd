name: Cache shaders
description: Keeps the toolchain and the compiled variants between runs.

runs:
  using: composite
  steps:
    - uses: actions/cache@v4
      with:
        path: ~/.cache/vkiln/toolchain
        key: toolchain-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('build_tools/toolchain/fetch.py') }}
    # An entry is named by all that went into it, so any earlier cache is safe to start from.
    - uses: actions/cache@v4
      with:
        path: ~/.cache/vkiln/compiled
        key: shaders-${{ runner.os }}-${{ hashFiles('kernels/**', 'build_tools/**', 'constraints.txt') }}
        restore-keys: shaders-${{ runner.os }}-
