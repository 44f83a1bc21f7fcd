"""Input values: ordinary ones, mixed with those at which arithmetic goes wrong."""

import numpy as np

from tests.differential.sample import INTEGERS, TYPES, bits


def integers(rng, name, count):
    draw, info = _generator(rng), np.iinfo(INTEGERS[name])
    anything = draw.integers(info.min, info.max, count, TYPES[name], endpoint=True)
    ends = np.array([0, 1, 2, info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1], TYPES[name])
    shifted = anything >> draw.integers(0, bits(name), count).astype(TYPES[name])
    return _mixed(
        draw, anything, shifted, draw.integers(-9, 10, count).astype(TYPES[name]), draw.choice(ends, count)
    )


def quarters(rng, name, count, special=True):
    """Small multiples of 1/4, whose sums are exact."""
    draw = _generator(rng)
    values = draw.integers(-40, 41, count) / 4
    if special:
        values = _mixed(draw, *[values] * 4, draw.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], count))
    return values.astype(TYPES[name])


def reals(rng, name, count):
    """Values from the type's whole range. None is subnormal, as a device may flush those."""
    draw, info = _generator(rng), np.finfo(TYPES[name])
    sign = draw.choice([-1.0, 1.0, 1.0], count)
    ends = [np.nan, np.inf, 0.0, 1.0, 0.5, 2.0, float(info.max), float(info.tiny), 0.5 - float(info.eps) / 4]
    values = sign * _mixed(
        draw,
        draw.uniform(0, 1, count),
        draw.uniform(0, 12, count),
        draw.integers(0, 41, count) / 4,
        2 ** draw.uniform(-12, min(info.nmant + 12, info.maxexp - 1), count),
        2 ** draw.uniform(info.minexp, info.maxexp - 1, count),
        draw.choice(ends, count),
    )
    return np.where(np.abs(values) < float(info.tiny), 0, values).astype(TYPES[name])


def values(rng, name, count):
    return (integers if name in INTEGERS else reals)(rng, name, count)


def _generator(rng):
    return np.random.default_rng(rng.getrandbits(64))


def _mixed(draw, *choices):
    return np.choose(draw.integers(0, len(choices), len(choices[0])), choices)
