"""The kernel of each seed."""

from random import Random

from tests.differential.algorithms import algorithm
from tests.differential.exact_builtins import conversion, half_storage, integer_builtin, real_test
from tests.differential.maths import maths
from tests.differential.program import program

# Seeds take these in turn, so that any twenty in a row hold every family.
ROTA = [
    *(program, maths, algorithm, integer_builtin, program, maths, conversion, program, algorithm, real_test),
    *(program, maths, algorithm, integer_builtin, program, maths, conversion, program, program, half_storage),
]


def generate(seed):
    """A family also learns how many seeds it has had, so that it can go through a list without gaps."""
    rounds, place = divmod(seed, len(ROTA))
    family = ROTA[place]
    return family(Random(seed), rounds * ROTA.count(family) + ROTA[:place].count(family))
