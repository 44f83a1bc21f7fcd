on: pull_request
permissions: { contents: read }
jobs:
  kernels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/vkiln/.github/actions/gate@main
        with:
          cases: cases.py
