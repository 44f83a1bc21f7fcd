name: vkiln regression gate
description: Builds and verifies your kernels, times them against the base commit, and writes the job's summary.

inputs:
  cases:
    description: Your case files, one to a line.
  shaders:
    description: Folders that hold kernel.toml files, one to a line. By default, the working directory.
  include:
    description: More folders of headers, one to a line.
  library:
    description: The folder to build into, for cases that open a library themselves.
  suites:
    description: vkiln's own suites to time, in place of cases. For vkiln and its forks.
  threshold:
    description: The slowdown that matters.
    default: 5%
  strict:
    description: With true, an undecided or new benchmark fails too.
    default: "false"
  base:
    description: The commit, branch or tag to compare with. By default, what the change is merged into.
  options:
    description: More words for `vkiln bench compare`, quoted as in a shell.
  requirements:
    description: A pip requirements file of what your cases import.
  working-directory:
    description: The folder that all paths start from.
    default: .

outputs:
  results:
    description: The folder with old.json, new.json, report.html and verify.xml. It is set after a failure too.
    value: ${{ steps.gate.outputs.results }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false

    - id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/gate.py" install'
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        GATE_REQUIREMENTS: ${{ inputs.requirements }}

    - uses: actions/cache@v4
      with:
        path: ${{ steps.install.outputs.cache }}/toolchain
        key: vkiln-toolchain-${{ runner.os }}-${{ runner.arch }}-${{ steps.install.outputs.toolchain }}

    # An entry is named by all that went into it, so any earlier cache is safe to start from.
    - uses: actions/cache@v4
      with:
        path: ${{ steps.install.outputs.cache }}/compiled
        key: vkiln-shaders-${{ runner.os }}-${{ github.sha }}
        restore-keys: vkiln-shaders-${{ runner.os }}-

    - id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/gate.py" run'
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        GATE_CASES: ${{ inputs.cases }}
        GATE_SHADERS: ${{ inputs.shaders }}
        GATE_INCLUDE: ${{ inputs.include }}
        GATE_LIBRARY: ${{ inputs.library }}
        GATE_SUITES: ${{ inputs.suites }}
        GATE_THRESHOLD: ${{ inputs.threshold }}
        GATE_STRICT: ${{ inputs.strict }}
        GATE_BASE: ${{ inputs.base }}
        GATE_OPTIONS: ${{ inputs.options }}

    - if: ${{ !cancelled() && steps.gate.outputs.results }}
      shell: bash
      run: '"$PYTHON" -m vkiln cache prune'
      env:
        PYTHON: ${{ steps.install.outputs.python }}
