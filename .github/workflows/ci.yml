name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm  # .ci/on takes the other drivers from Debian 12
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: ./.github/actions/cache-shaders
      - run: .ci/run

  # The README's commands for a machine without bash. clspv has no binaries for these, so GLSL only.
  elsewhere:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15, ubuntu-24.04-arm, ubuntu-24.04]
        python: ["3.11", "3.15"]
        exclude:
          - { os: ubuntu-24.04, python: "3.11" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[all]"
      - run: vkiln setup
      - run: vkiln build --languages glsl
      - run: vkiln bench verify
      - run: vkiln bench
      - run: vkiln export -o build/shaders.h
