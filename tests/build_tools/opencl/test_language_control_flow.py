"""Random graphs of gotos, with loops of every shape, take the path that a walk in Python takes."""

import random

import numpy as np
import pytest

from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources

ITEMS, STEPS = 64, 40


def random_graph(seed):
    """Each block has its targets. The block after the last is the end."""
    rng = random.Random(seed)
    size, backward = rng.randint(4, 12), rng.choice([0, 0.15, 0.3])

    def target(block):
        return rng.randint(0, block) if rng.random() < backward else rng.randint(block + 1, size)

    return [
        [block + 1, *(target(block) for _ in range(rng.choice([0, 1, 1, 1, 3])))] for block in range(size)
    ]


def source(graph):
    lines = ["kernel void k(global uint *y, int steps) {", "uint x = get_global_id(0), last = 0, old;"]
    for block, targets in enumerate(graph):
        lines.append(f"b{block}: old = x, x = x * 1664525 + last + {block}, last = old;")
        lines.append(f"switch ((x >> 20) % {len(targets)}) {{")
        for case, target in enumerate(targets[1:], 1):
            lines.append(f"case {case}: {'if (steps-- > 0) ' * (target <= block)}goto b{target}; break;")
        lines.append("}")
    return "\n".join([*lines, f"b{len(graph)}: y[get_global_id(0)] = x ^ last;", "}"])


def walk(graph, x):
    block, last, steps = 0, 0, STEPS
    while block < len(graph):
        x, last = (x * 1664525 + last + block) % 2**32, x
        target = graph[block][(x >> 20) % len(graph[block])]
        steps -= target <= block
        block = target if target > block or steps >= 0 else block + 1
    return x ^ last


@pytest.mark.parametrize("seed", range(30))
def test_gotos_take_the_right_path(dev, tmp_path, seed):
    graph = random_graph(seed)
    (tmp_path / "k.cl").write_text(source(graph), encoding="utf-8")
    recipe = Recipe(tmp_path / "k.cl", "opencl", ())
    y = dev.zeros(ITEMS, np.uint32)
    dev.run(dev.kernel(compile_variant(recipe, {}, Sources(recipe)).spirv).bind(y=y, steps=STEPS, grid=ITEMS))
    assert np.asarray(y).tolist() == [walk(graph, x) for x in range(ITEMS)]
