"""A quick slice of the generated kernels, and a check that the comparison can fail."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.differential.generator import generate
from tests.differential.judge import Judge

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def judge():
    with Judge() as opened:
        yield opened


def first_of(kind):
    return next(sample for sample in map(generate, range(2000)) if sample.kind == kind)


def edited(sample, old, new):
    assert old in sample.kernel.source
    return replace(sample, kernel=replace(sample.kernel, source=sample.kernel.source.replace(old, new)))


def test_a_slice_with_every_family_is_right():
    command = [sys.executable, "-m", "tests.differential", "0:40"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.endswith("all: 40 right, 0 refused, 0 wrong, 0 unjudged\n"), done.stdout + done.stderr


def test_planted_faults_are_found(judge):
    sine = first_of("maths: sin float")
    planted = [
        edited(generate(2), "v[j] > key", "v[j] < key"),
        edited(sine, "sin(x)", "sin(x) * (1 + 8 * FLT_EPSILON)"),
        edited(sine, "sin(x)", "undeclared"),
    ]
    assert [verdict.status for _, verdict in judge.verdicts(planted)] == ["wrong", "wrong", "refused"]


@pytest.mark.parametrize("function", ["fmod", "remainder", "remquo"])
def test_remainders_of_the_largest_double(judge, function):
    sample = first_of(f"maths: {function} double")
    for kernel in sample.kernel, sample.reference:
        kernel.arrays["xs"][:] = np.copysign(np.finfo(np.float64).max, kernel.arrays["xs"])
        kernel.arrays["ys"][0] = 180123.64795089822
    assert list(judge.verdicts([sample])) == [(0, ("right", ""))]
