# Verifies a change's kernels, and times them against those of its base. See docs/regression-gate.md.
name: Regression gate

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: regression-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      # A pull request is checked out as merged, so its base is the first parent.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: ./.github/actions/cache-shaders

      # By its own vkiln, which brings its own shared headers.
      - name: Build the base
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          cd "$RUNNER_TEMP/base"
          ./run scons -Q out="$GITHUB_WORKSPACE/build/base"

      # Variants that it left alone come from the cache.
      - name: Build the change
        run: ./run scons -Q

      - name: Verify the change
        run: ./run python -m bench verify --junit build/gate/verify.xml

      - name: Compare their shaders
        run: >
          ./run python -m bench compare --interleave build/base build/shaders
          conv postops mlp --threshold 10% -o build/gate

      - name: Report
        if: ${{ !cancelled() && hashFiles('build/gate/new.json') != '' }}
        run: |
          ./run python -m bench report build/gate/new.json --baseline build/gate/old.json --threshold 10%
          cat build/gate/report.md >> "$GITHUB_STEP_SUMMARY"

      # Two Pythons cannot be interleaved, and a shared machine drifts, so this is only for reading.
      - name: Compare the host's hot paths
        continue-on-error: true
        env:
          PYTEST_ADDOPTS: -q --benchmark-storage=${{ github.workspace }}/build/gate/host
        run: |
          cd "$RUNNER_TEMP/base"
          VKILN_LIBRARY=$GITHUB_WORKSPACE/build/base ./run pytest tests/test_hot_paths.py --benchmark-save=base
          cd "$GITHUB_WORKSPACE"
          ./run pytest tests/test_hot_paths.py --benchmark-compare --benchmark-sort=name

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: benchmarks
          path: build/gate
          if-no-files-found: ignore

      - name: Keep the cache small
        run: ./run vkiln cache prune
