# Verifies a change's kernels, and times them and the runtime against its base. See docs/ci.md.
name: Regression gate

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: regression-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - id: gate
        uses: ./.github/actions/gate
        with:
          suites: dispatch conv postops mlp
          threshold: 10%
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.gate.outputs.results }}
        with:
          name: benchmarks
          path: ${{ steps.gate.outputs.results }}
          if-no-files-found: ignore
