"""One module per suite, found by its name.

A suite's docstring starts with the line that `--help` shows. It defines:

- `benchmarks(session)`, which yields each `Benchmark` and does no slow work itself;
- optionally `tables(results)`, which yields a `Table` for each view of the suite. It is given the whole
  run, ceilings included, and nothing else, so that it also serves stored results;
- optionally `add_arguments(group)`, whose options arrive in `session.options`;
- optionally `PROCESSES`, its default for `--processes`.
"""
