"""Compares generated OpenCL C kernels with PoCL. Run it from the repository's root."""

import argparse
import os
import sys
from collections import Counter

from tests.differential.generator import generate
from tests.differential.judge import STATUSES, Judge
from tests.differential.reducer import reduce
from tests.differential.sample import GROUP, ITEMS, N

BATCH = 200  # samples in memory at a time


def seeds(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def campaign(chosen, judge):
    """Print each seed that is not right, and then the counts. Return whether none was wrong or unjudged."""
    counts = Counter()
    for start in range(0, len(chosen), BATCH):
        samples = [generate(seed) for seed in chosen[start : start + BATCH]]
        for i, verdict in judge.verdicts(samples):
            counts[samples[i].kind.partition(":")[0], verdict.status] += 1
            counts["all", verdict.status] += 1
            if verdict.status != "right":
                print(
                    f"{chosen[start + i]} {verdict.status} [{samples[i].kind}] {verdict.detail}", flush=True
                )
    for family in sorted({family for family, _ in counts}, key=lambda family: (family == "all", family)):
        print(f"{family}: {', '.join(f'{counts[family, status]} {status}' for status in STATUSES)}")
    return not counts["all", "wrong"] + counts["all", "unjudged"]


def show(seed, sample, outcome=""):
    print(f"// Seed {seed}, {sample.kind}. Run with grid={ITEMS}, local_size={GROUP} and n={N}.")
    for name, array in sample.kernel.arrays.items():
        if name not in sample.kernel.outputs:
            print(f"// {name} = {', '.join(map(str, array[:16]))}, …")
    print(f"{outcome}{sample.kernel.source}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("seeds", type=seeds, nargs="+", help="a seed, or FIRST:END")
    parser.add_argument("--kind", default="", help="only kernels whose kind holds this text, such as maths")
    parser.add_argument("--show", action="store_true", help="print the kernels, and run nothing")
    parser.add_argument("--reduce", action="store_true", help="shrink each failing kernel, and print it")
    given = parser.parse_args()
    chosen = [seed for span in given.seeds for seed in span]
    chosen = [seed for seed in chosen if not given.kind or given.kind in generate(seed).kind]
    if given.show:
        for seed in chosen:
            show(seed, generate(seed))
        return 0
    os.environ["POCL_KERNEL_CACHE"] = "0"  # the answers are kept instead
    with Judge() as judge:
        if not given.reduce:
            return 0 if campaign(chosen, judge) else 1
        for seed in chosen:
            sample, verdict = reduce(generate(seed), judge)
            show(seed, sample, f"// {verdict.status}: {verdict.detail}\n")
    return 0


sys.exit(main())
