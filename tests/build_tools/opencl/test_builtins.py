"""OpenCL C's built-in functions on values, against NumPy and Python's integers.

By default this runs a seeded slice. VKILN_SWEEP=1 runs every function on every type and width.
"""

import math
import os
import random
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, product

import numpy as np
import pytest
from scipy import special

from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain.spirv_tools import disassemble

FLOATS = {"half": np.float16, "float": np.float32, "double": np.float64}
INTEGERS = {
    sign + name: np.dtype(f"{sign or 'i'}{size}").type
    for name, size in [("char", 1), ("short", 2), ("int", 4), ("long", 8)]
    for sign in ("", "u")
}
TYPES = FLOATS | INTEGERS
SIGNED = {1: "char", 2: "short", 4: "int", 8: "long"}
WIDTHS = (1, 2, 3, 4, 8, 16)
COUNT = 48 * 64  # values of each argument: a multiple of every width
Wide = np.longdouble
PI = 4 * np.arctan(Wide(1))


@dataclass(frozen=True)
class Check:
    """`code` uses a, b and c. In it, `#` stands for the width, and `p` is a spare variable."""

    code: str
    arguments: tuple[str, ...]
    result: str
    reference: Callable  # of arrays of long doubles or Python integers
    ulps: float = 0
    width: int = 1
    where: Callable | None = None  # the inputs for which the result is defined
    slack: Callable | None = None  # an absolute error that is allowed too
    signed_zero: bool = True
    spare: str = "int"
    reduces: bool = False  # takes vectors and gives a scalar
    scalars: str = ""  # the arguments that are scalars whatever the width

    def __str__(self):
        types = "/".join(dict.fromkeys(self.arguments)) + f" scalar {self.scalars}" * bool(self.scalars)
        return f"{self.code.replace('#', '')} on {types} x{self.width}"


# ---- Inputs ----


def floats(dtype, rng):
    info = np.finfo(dtype)
    edges = [0, 1, 0.5, 2, 3, 2.5, np.inf, float(info.max), float(info.tiny)]
    edges = np.array([*edges, *(-np.array(edges)), np.nan])
    edges[9] = -0.0
    n = COUNT // 8
    powers = 2.0 ** rng.choice([7, 8, 10, 11, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64], n)
    groups = [
        rng.uniform(-1, 1, n),
        rng.uniform(-10, 10, 2 * n),
        rng.uniform(-1.1, 1.1, n) * math.log(info.max),
        rng.integers(-80, 80, n) / 4,
        np.ldexp(rng.uniform(1, 2, n), rng.integers(info.minexp, info.maxexp, n)),
        np.ldexp(rng.uniform(1, 2, n), rng.integers(max(info.minexp, -30), min(info.maxexp, 66), n)),
        np.where(rng.random(n) < 0.5, powers, rng.choice([0.5, 1], n))
        * (1 + rng.integers(-3, 4, n) * float(info.epsneg)),
    ]
    return edges.astype(dtype), (np.concatenate(groups) * rng.choice([1, 1, -1], COUNT)).astype(dtype)


def integers(dtype, rng):
    info = np.iinfo(dtype)
    edges = [0, 1, 2, 3, info.max, info.max - 1, info.min, info.min + 1, info.max // 2, info.max // 2 + 1]
    edges += [info.bits, -1, -2, -3] if info.min else [info.bits]
    values = rng.integers(info.min, info.max, COUNT, dtype, endpoint=True)
    return np.array(edges, dtype), values >> (
        rng.integers(0, info.bits, COUNT) * (rng.random(COUNT) < 0.7)
    ).astype(dtype)


def inputs(check):
    """Every pair of special values, then ordinary, large and tiny ones."""
    rng = np.random.default_rng(zlib.crc32(str(check).encode()))
    made = [(floats if name in FLOATS else integers)(TYPES[name], rng) for name in check.arguments]
    arrays = [rng.permutation(values) if i else values for i, (_, values) in enumerate(made)]
    grids = np.meshgrid(*(edges for edges, _ in made[:2]))
    places = rng.choice(COUNT, grids[0].size, replace=False)
    for i, (edges, _) in enumerate(made):
        arrays[i][places] = grids[i].ravel() if i < 2 else rng.choice(edges, len(places))
    return [
        a[:: check.width].repeat(check.width) if name in check.scalars else a
        for name, a in zip("abc", arrays, strict=False)
    ]


def each(function):
    return lambda *arrays: np.array([function(*row) for row in zip(*arrays, strict=True)], object)


# ---- Maths ----


def in_double(function):
    return lambda x: np.array([function(value) for value in x.astype(float)], Wide)


def sinpi(x):
    r = np.fmod(np.abs(x), 2)
    sign, r = np.where(r > 1, -1, 1), np.where(r > 1, r - 1, r)
    return np.copysign(1, x) * sign * np.sin(PI * np.minimum(r, 1 - r))


def cospi(x):
    r = np.fmod(np.abs(x), 2)
    return np.sin(PI * (0.5 - np.minimum(r, 2 - r)))


def lgamma(x):
    return np.where(np.isinf(x), np.inf, in_double(special.gammaln)(x))


def tgamma(x):
    """Stirling's series after a shift, which keeps the precision of long double."""
    y = np.where(x < 0, 1 - x, x)
    z = y + 30
    series = sum(
        Wide(n) / d / z ** (2 * k + 1)
        for k, (n, d) in enumerate([(1, 12), (-1, 360), (1, 1260), (-1, 1680), (1, 1188)])
    )
    g = (
        z ** (z - 0.5)
        * np.exp(-z)
        * np.sqrt(2 * PI)
        * np.exp(series)
        / np.prod([y + k for k in range(30)], 0)
    )
    g = np.where(y > 500, np.inf, g)
    return np.select([x == 0, x > 0, x == np.floor(x)], [1 / x, g, np.nan], PI / (sinpi(x) * g))


def remainder(x, y):
    return np.array(
        [
            math.remainder(a, b) if np.isfinite(a) and b else np.nan
            for a, b in zip(x.astype(float), y.astype(float), strict=True)
        ],
        Wide,
    )


def quotient(a, b):
    if not (np.isfinite(a) and np.isfinite(b) and b):
        return 0
    n = round(Fraction(float(a)) / Fraction(float(b)))
    return (abs(n) & 7) * (-1 if n < 0 else 1)


def fma(a, b, c):
    if not np.isfinite([a, b, c]).all() or not (
        exact := Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    ):
        return a * b + c
    return a * b + c if abs(exact) > 1e308 else Wide(float(exact))


def powr(x, y):
    undefined = (
        (x < 0) | np.isnan(x) | np.isnan(y) | ((y == 0) & ((x == 0) | np.isinf(x))) | ((x == 1) & np.isinf(y))
    )
    return np.where(undefined, np.nan, np.abs(x) ** y)


def rootn(x, n):
    odd = n % 2 == 1
    root = np.abs(x) ** (1 / n.astype(Wide))
    return np.where((n == 0) | ((x < 0) & ~odd), np.nan, np.where(odd, np.copysign(root, x), root))


def by_magnitude(larger):
    def pick(x, y):
        first, second = (np.abs(x) > np.abs(y), np.abs(y) > np.abs(x))[:: 1 if larger else -1]
        return np.where(first, x, np.where(second, y, (np.fmax if larger else np.fmin)(x, y)))

    return pick


def logb(x):
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log(np.abs(x)))


def finite(*arrays):
    return np.isfinite(arrays).all(0)


def moderate(*arrays):
    return np.all([(np.abs(a) < 30) & ((a == 0) | (np.abs(a) > 1 / 30)) for a in arrays], 0)


# name: the reference, and the specification's ULPs for half and for the wider types
UNARY = {
    "acos": (np.arccos, 2, 4), "acosh": (np.arccosh, 2, 4), "acospi": (lambda x: np.arccos(x) / PI, 2, 5),
    "asin": (np.arcsin, 2, 4), "asinh": (np.arcsinh, 2, 4), "asinpi": (lambda x: np.arcsin(x) / PI, 2, 5),
    "atan": (np.arctan, 2, 5), "atanh": (np.arctanh, 2, 5), "atanpi": (lambda x: np.arctan(x) / PI, 2, 5),
    "cbrt": (np.cbrt, 2, 2), "ceil": (np.ceil, 0, 0), "floor": (np.floor, 0, 0),
    "cos": (np.cos, 2, 4), "cosh": (np.cosh, 2, 4), "cospi": (cospi, 2, 4),
    "sin": (np.sin, 2, 4), "sinh": (np.sinh, 2, 4), "sinpi": (sinpi, 2, 4),
    "tan": (np.tan, 2, 5), "tanh": (np.tanh, 2, 5), "tanpi": (lambda x: sinpi(x) / cospi(x), 2, 6),
    "erf": (in_double(math.erf), 4, 16), "erfc": (in_double(math.erfc), 4, 16), "tgamma": (tgamma, 4, 16),
    "exp": (np.exp, 2, 3), "exp2": (np.exp2, 2, 3), "exp10": (lambda x: 10**x, 2, 3),
    "expm1": (np.expm1, 2, 3),
    "log": (np.log, 2, 3), "log2": (np.log2, 2, 3), "log10": (np.log10, 2, 3), "log1p": (np.log1p, 2, 2),
    "fabs": (np.abs, 0, 0), "logb": (logb, 0, 0), "rint": (np.rint, 0, 0), "trunc": (np.trunc, 0, 0),
    "round": (lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x), 0, 0),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1, 2),
    "degrees": (lambda x: x * 180 / PI, 2, 2), "radians": (lambda x: x * PI / 180, 2, 2),
    "sign": (lambda x: np.where(np.isnan(x), 0, np.where(x == 0, x, np.sign(x))), 0, 0),
}  # fmt: skip
BINARY = {
    "atan2": (np.arctan2, 2, 6), "atan2pi": (lambda y, x: np.arctan2(y, x) / PI, 2, 6),
    "copysign": (np.copysign, 0, 0), "fdim": (lambda x, y: np.where(x <= y, 0, x - y), 0.5, 0.5),
    "fmax": (np.fmax, 0, 0), "fmin": (np.fmin, 0, 0),
    "maxmag": (by_magnitude(True), 0, 0), "minmag": (by_magnitude(False), 0, 0),
    "fmod": (np.fmod, 0, 0), "remainder": (remainder, 0, 0), "hypot": (np.hypot, 2, 4),
    "pow": (np.power, 4, 16), "powr": (powr, 4, 16),
}  # fmt: skip
EITHER_ZERO = ("fmax", "fmin", "maxmag", "minmag")


def maths(t):
    dtype, info, is_wide = TYPES[t], np.finfo(TYPES[t]), t != "half"
    one, two, three = (t,), (t, t), (t, t, t)
    for arguments, table in [(one, UNARY), (two, BINARY)]:
        for name, (reference, *ulps) in table.items():
            code = f"{name}({', '.join('ab'[: len(arguments)])})"
            yield Check(code, arguments, t, reference, ulps[is_wide], signed_zero=name not in EITHER_ZERO)
    yield Check("sqrt(a)", one, t, np.sqrt, {"half": 0.5, "float": 3, "double": 0.5}[t])
    yield Check("a / b", two, t, np.divide, {"half": 0.5, "float": 2.5, "double": 0.5}[t])
    rounding = lambda a, b, c: np.abs(a * b) * info.eps + info.tiny  # noqa: E731
    yield Check("fma(a, b, c)", three, t, lambda *v: each(fma)(*v).astype(Wide), 0.5)
    yield Check(
        "fma(a, b, -(a * b))",
        two,
        t,
        lambda a, b: each(fma)(a, b, -(a.astype(dtype) * b.astype(dtype)).astype(Wide)).astype(Wide),
        0.5,
        where=moderate,
        signed_zero=False,
    )
    yield Check(
        "mad(a, b, c)",
        three,
        t,
        lambda a, b, c: a * b + c,
        1,
        where=moderate,
        slack=rounding,
        signed_zero=False,
    )
    yield Check(
        "nextafter(a, b)",
        two,
        t,
        lambda a, b: np.where(a == b, b, np.nextafter(a.astype(dtype), b.astype(dtype))),
    )
    yield Check("ldexp(a, b)", (t, "int"), t, lambda a, n: np.ldexp(a, np.clip(n, -9999, 9999).astype(int)))
    yield Check("pown(a, b)", (t, "int"), t, lambda a, n: a ** n.astype(Wide), 16 if is_wide else 4)
    yield Check("rootn(a, b)", (t, "int"), t, rootn, 16 if is_wide else 4)
    yield Check(
        "ilogb(a)",
        one,
        "int",
        lambda a: np.where(np.isnan(a), 2**31 - 1, np.clip(logb(a), -(2**31), 2**31 - 1)),
    )
    yield Check("nan(a)", ("u" + SIGNED[info.bits // 8],), t, lambda a: np.full(COUNT, np.nan))
    # The specification sets no limit for lgamma, whose zeros no short formula can follow.
    loosely = {"ulps": 32, "slack": lambda a: 256 * info.eps + 0 * np.isnan(a), "signed_zero": False}
    yield Check("lgamma(a)", one, t, lgamma, **loosely)
    yield Check("lgamma_r(a, &p)", one, t, lgamma, **loosely)
    yield Check(
        "lgamma_r(a, &p), p",
        one,
        "int",
        lambda a: np.where(a > 0, 1, np.sign(sinpi(a))),
        where=lambda a: finite(a) & ((a > 0) | (a != np.floor(a))),
    )
    yield Check("frexp(a, &p)", one, t, lambda a: np.frexp(a)[0])
    yield Check("frexp(a, &p), p", one, "int", lambda a: np.frexp(a)[1])
    yield Check("remquo(a, b, &p)", two, t, remainder)
    yield Check(
        "remquo(a, b, &p), p % 8", two, "int", each(quotient), where=lambda a, b: finite(remainder(a, b))
    )

    def fract(a):
        return np.where(
            np.isinf(a) | (a == 0), np.copysign(0, a), np.minimum(a - np.floor(a), 1 - Wide(info.epsneg))
        )

    for name, first, second, ulps in [
        ("modf", lambda a: np.modf(a)[0], np.trunc, 0),
        ("fract", fract, np.floor, 0.5),
        ("sincos", np.sin, np.cos, 4 if is_wide else 2),
    ]:
        yield Check(f"{name}(a, &p)", one, t, first, ulps, spare=t)
        yield Check(f"{name}(a, &p), p", one, t, second, ulps, spare=t)
    if t == "float":
        for name in (
            "cos",
            "exp",
            "exp2",
            "exp10",
            "log",
            "log2",
            "log10",
            "rsqrt",
            "sin",
            "sqrt",
            "tan",
            "recip",
            "divide",
            "powr",
        ):
            reference = {"sqrt": np.sqrt, "recip": np.reciprocal, "divide": np.divide}.get(name) or (
                UNARY | BINARY
            )[name][0]
            arguments = two if name in ("divide", "powr") else one
            call = f"{name}({', '.join('ab'[: len(arguments)])})"
            in_range = (lambda a: ~(np.abs(a) > 65536)) if name in ("sin", "cos", "tan") else None
            yield Check(f"half_{call}", arguments, t, reference, 8192, where=in_range)
            yield Check(
                f"native_{call}",
                arguments,
                t,
                reference,
                8192,
                where=lambda *v: moderate(*v) & (np.min(v, 0) > 0) & (np.max(v, 0) < 1.5),
                slack=lambda *v: 1e-3 + 0 * v[0],
                signed_zero=False,
            )


def common(t):
    info, two, three = np.finfo(TYPES[t]), (t, t), (t, t, t)
    plain = {"signed_zero": False}
    yield Check("max(a, b)", two, t, np.maximum, where=finite, **plain)
    yield Check("min(a, b)", two, t, np.minimum, where=finite, **plain)
    yield Check(
        "clamp(a, b, c)",
        three,
        t,
        lambda a, b, c: np.fmin(np.fmax(a, b), c),
        where=lambda a, b, c: b <= c,
        **plain,
    )
    yield Check("step(a, b)", two, t, lambda edge, x: np.where(x < edge, 0, 1))
    yield Check(
        "mix(a, b, c)",
        three,
        t,
        lambda a, b, c: a + (b - a) * c,
        where=lambda a, b, c: moderate(a, b) & (c >= 0) & (c <= 1),
        slack=lambda a, b, c: 3 * info.eps * (abs(a) + abs(b)),
        **plain,
    )

    def smoothstep(low, high, x):
        s = np.clip((x - low) / (high - low), 0, 1)
        return s * s * (3 - 2 * s)

    yield Check(
        "smoothstep(a, b, c)",
        three,
        t,
        smoothstep,
        where=lambda a, b, c: moderate(a, b, c) & (a < b),
        slack=lambda a, b, c: 8 * info.eps + 0 * a,
        **plain,
    )


def geometric(t, width):
    info = np.finfo(TYPES[t])
    rows = lambda a: a.reshape(-1, width)  # noqa: E731
    length = lambda a: np.sqrt((rows(a) ** 2).sum(1))  # noqa: E731
    all_of = lambda test: lambda *v: rows(test(*v)).all(1)  # noqa: E731

    def normalize(a):
        a = rows(a)
        a = np.where(np.isinf(a).any(1, keepdims=True), np.where(np.isinf(a), np.sign(a), 0 * a), a)
        return np.where(length(a)[:, None] == 0, a, a / length(a)[:, None]).ravel()

    sums = {"reduces": True, "signed_zero": False}
    yield Check(
        "dot(a, b)",
        (t, t),
        t,
        lambda a, b: rows(a * b).sum(1),
        where=all_of(moderate),
        slack=lambda a, b: width * info.eps * rows(abs(a * b)).sum(1),
        **sums,
    )
    yield Check(
        "length(a)",
        (t,),
        t,
        length,
        2.75 + width / 2 if t != "double" else 5.5 + width,
        where=all_of(finite),
        **sums,
    )
    yield Check(
        "distance(a, b)", (t, t), t, lambda a, b: length(a - b), 2.5 + 2 * width, where=all_of(finite), **sums
    )
    yield Check(
        "normalize(a)", (t,), t, normalize, 2 + width if t != "double" else 4.5 + width, signed_zero=False
    )
    if t == "float":
        yield Check("fast_length(a)", (t,), t, length, 8192, where=all_of(moderate), **sums)
        yield Check(
            "fast_distance(a, b)", (t, t), t, lambda a, b: length(a - b), 8192, where=all_of(moderate), **sums
        )
        yield Check(
            "fast_normalize(a)",
            (t,),
            t,
            normalize,
            8192,
            where=lambda a: all_of(moderate)(a).repeat(width),
            signed_zero=False,
        )
    if width > 2:

        def cross(a, b):
            return np.pad(np.cross(rows(a)[:, :3], rows(b)[:, :3]), [(0, 0), (0, width - 3)]).ravel()

        yield Check(
            "cross(a, b)",
            (t, t),
            t,
            cross,
            where=lambda *v: all_of(moderate)(*v).repeat(width),
            slack=lambda a, b: (3 * info.eps * length(a) * length(b)).repeat(width),
            signed_zero=False,
        )


def relational(t, width):
    dtype = TYPES[t]
    mask = SIGNED[np.dtype(dtype).itemsize]
    tests = {
        "isequal(a, b)": np.equal, "isnotequal(a, b)": np.not_equal, "isgreater(a, b)": np.greater,
        "isgreaterequal(a, b)": np.greater_equal, "isless(a, b)": np.less, "islessequal(a, b)": np.less_equal,
        "islessgreater(a, b)": lambda a, b: (a < b) | (a > b),
        "isordered(a, b)": lambda a, b: (a == a) & (b == b),
        "isunordered(a, b)": lambda a, b: (a != a) | (b != b),
        "isfinite(a)": np.isfinite, "isinf(a)": np.isinf,
        "isnan(a)": np.isnan, "isnormal(a)": lambda a: np.isfinite(a) & (a != 0), "signbit(a)": np.signbit,
    }  # fmt: skip
    for code, test in tests.items() if t in FLOATS else ():
        truth = lambda *v, test=test: test(*v) * (1 if width == 1 else -1)  # noqa: E731
        yield Check(code, (t,) * (1 + ("b)" in code)), "int" if width == 1 else mask, truth)
    bits = lambda a: a.astype(dtype).view(TYPES[mask])  # noqa: E731

    def chosen(c):
        return (
            c != 0
            if width == 1
            else c.astype(TYPES["u" + mask] if min(c) >= 0 else TYPES[mask]).view(TYPES[mask]) < 0
        )

    for selector in (mask, "u" + mask):
        yield Check("select(a, b, c)", (t, t, selector), t, lambda a, b, c: np.where(chosen(c), b, a))
    yield Check(
        "bitselect(a, b, c)",
        (t, t, t),
        t,
        lambda a, b, c: (bits(a) & ~bits(c) | bits(b) & bits(c)).view(dtype),
    )
    yield Check(f"as_{mask}#(a)", (t,), mask, bits, where=lambda a: a == a)
    yield Check(f"as_{t}#(a)", (mask,), t, lambda a: a.astype(TYPES[mask]).view(dtype))
    if t in SIGNED.values():
        yield Check("any(a)", (t,), "int", lambda a: (a < 0).reshape(-1, width).any(1) * 1, reduces=True)
        yield Check("all(a)", (t,), "int", lambda a: (a < 0).reshape(-1, width).all(1) * 1, reduces=True)
    if width not in (1, 3):

        def shuffle(*v):
            pool = np.hstack([a.reshape(-1, width) for a in v[:-1]])
            return np.take_along_axis(pool, (v[-1] % pool.shape[1]).astype(int).reshape(-1, width), 1).ravel()

        yield Check("shuffle(a, b)", (t, "u" + mask), t, shuffle)
        yield Check("shuffle2(a, b, c)", (t, t, "u" + mask), t, shuffle)


def integer(t):
    info = np.iinfo(TYPES[t])
    n, unsigned = info.bits, "u" + t.removeprefix("u")
    raw = lambda a: a % 2**n  # noqa: E731
    wrap = lambda a: raw(a - info.min) + info.min  # noqa: E731
    saturate = lambda a: min(max(a, info.min), info.max)  # noqa: E731
    functions = {
        "clz(a)": lambda a: n - raw(a).bit_length(),
        "ctz(a)": lambda a: (a & -a).bit_length() - 1 if a else n,
        "popcount(a)": lambda a: raw(a).bit_count(),
        "add_sat(a, b)": lambda a, b: saturate(a + b),
        "sub_sat(a, b)": lambda a, b: saturate(a - b),
        "hadd(a, b)": lambda a, b: (a + b) >> 1,
        "rhadd(a, b)": lambda a, b: (a + b + 1) >> 1,
        "max(a, b)": max,
        "min(a, b)": min,
        "mul_hi(a, b)": lambda a, b: a * b >> n,
        "rotate(a, b)": lambda a, b: wrap(raw(a) << b % n | raw(a) >> n - b % n),
        "mad_hi(a, b, c)": lambda a, b, c: wrap((a * b >> n) + c),
        "mad_sat(a, b, c)": lambda a, b, c: saturate(a * b + c),
    }
    for code, function in functions.items():
        yield Check(code, (t,) * (1 + code.count(",")), t, each(function))
    yield Check(
        "clamp(a, b, c)", (t, t, t), t, each(lambda a, b, c: min(max(a, b), c)), where=lambda a, b, c: b <= c
    )
    yield Check("abs(a)", (t,), unsigned, abs)
    yield Check("abs_diff(a, b)", (t, t), unsigned, lambda a, b: abs(a - b))
    if n < 64:
        yield Check(
            "upsample(a, b)", (t, unsigned), "u" * (info.min == 0) + SIGNED[n // 4], lambda a, b: a << n | b
        )
    if n == 32:
        short = lambda a, b, *_: (abs(a) < 2**23) & (abs(b) < 2**23)  # noqa: E731
        yield Check("mul24(a, b)", (t, t), t, lambda a, b: wrap(a * b), where=short)
        yield Check("mad24(a, b, c)", (t, t, t), t, lambda a, b, c: wrap(a * b + c), where=short)


def rounded(x, dtype, mode):
    x = x.astype(Wide)
    nearest = x.astype(dtype)
    # NumPy goes from long double to half through float, which rounds twice.
    nearest = x.astype(float).astype(dtype) if dtype == np.float16 else nearest
    below = np.where(nearest > x, np.nextafter(nearest, dtype(-np.inf)), nearest)
    above = np.where(nearest < x, np.nextafter(nearest, dtype(np.inf)), nearest)
    return {"_rtz": np.where(x < 0, above, below), "_rtp": above, "_rtn": below}.get(mode, nearest)


def conversions(source):
    for target, mode in product(TYPES, ("", "_rte", "_rtz", "_rtp", "_rtn")):
        if target in FLOATS:
            yield Check(
                f"convert_{target}#{mode}(a)",
                (source,),
                target,
                lambda a, t=target, m=mode: rounded(a, TYPES[t], m),
            )
            continue
        low, high = np.iinfo(TYPES[target]).min, np.iinfo(TYPES[target]).max
        to_whole = {"_rte": np.rint, "_rtp": np.ceil, "_rtn": np.floor}.get(mode, np.trunc)

        def whole(a, to_whole=to_whole):
            return a if source in INTEGERS else each(int)(np.clip(np.nan_to_num(to_whole(a)), -1e30, 1e30))

        fits = lambda a, w=whole, low=low, high=high: (a == a) & (low <= w(a)) & (w(a) <= high)  # noqa: E731
        wrapped = lambda a, w=whole, low=low, high=high: (w(a) - low) % (high - low + 1) + low  # noqa: E731
        yield Check(
            f"convert_{target}#{mode}(a)",
            (source,),
            target,
            wrapped,
            where=fits if source in FLOATS else None,
        )
        yield Check(
            f"convert_{target}#_sat{mode}(a)",
            (source,),
            target,
            lambda a, w=whole, low=low, high=high: each(lambda v: min(max(v, low), high))(w(a)),
        )


SCALAR_FORMS = dict.fromkeys(["fmax", "fmin", "max", "min", "ldexp"], "b")
SCALAR_FORMS |= {"clamp": "bc", "mix": "c", "step": "a", "smoothstep": "ab"}


def every_check():
    for t, width in product(TYPES, WIDTHS):
        groups = [relational(t, width), conversions(t)]
        groups += [maths(t), common(t)] if t in FLOATS else [integer(t)]
        groups += [geometric(t, width)] if t in FLOATS and width <= 4 else []
        for check in chain(*groups):
            yield replace(check, width=width)
            if width > 1 and (scalars := SCALAR_FORMS.get(check.code.partition("(")[0])):
                yield replace(check, width=width, scalars=scalars)


# ---- Running ----


def build(folder, text, *flags):
    path = folder / "k.cl"
    path.write_text(text, encoding="utf-8")
    recipe = Recipe(path, "opencl", flags=flags, preserve_nan=True)
    return compile_variant(recipe, {}, Sources(recipe)).spirv


def run(dev, folder, checks):
    """Run checks of one width in one kernel, and return the inputs and the results of each."""
    [width] = {check.width for check in checks}
    size, buffers, lines, places = str(width) * (width > 1), {}, [], []

    def place(name, array):
        buffers.setdefault(name, []).append(array)
        return (len(buffers[name]) - 1) * COUNT

    for check in checks:
        lines.append(f"{{ {check.spare}{size} p;")
        for variable, t, array in zip("abc", check.arguments, arrays := inputs(check), strict=False):
            start = place(f"in_{t}", array)
            count, kind = (1, t) if variable in check.scalars else (width, t + size)
            lanes = ", ".join(f"in_{t}[{start + k} + i * {width}]" for k in range(count))
            lines.append(f"{kind} {variable} = ({kind})({lanes});")
        out, lanes = f"out_{check.result}", 1 if check.reduces else width
        start = place(out, np.zeros(COUNT, TYPES[check.result]))
        lines.append(f"{check.result}{size * (lanes > 1)} r = ({check.code.replace('#', size)});")
        lines += [f"{out}[{start + k} + i * {lanes}] = r{f'.s{k:x}' * (lanes > 1)};" for k in range(lanes)]
        lines.append("}")
        places.append((arrays, out, slice(start, start + COUNT // width * lanes)))
    parameters = ", ".join(f"global {name.partition('_')[2]} *{name}" for name in buffers)
    head = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
    head += f"kernel void k({parameters}) {{ uint i = get_global_id(0);"
    kernel = dev.kernel(build(folder, "\n".join([head, *lines, "}"])))
    bound = {name: dev.array(np.concatenate(parts)) for name, parts in buffers.items()}
    dev.run(kernel.bind(**bound, grid=COUNT // width))
    return [(arrays, np.asarray(bound[out])[part]) for arrays, out, part in places]


def mistakes(check, arrays, got):
    """Describe the results that the specification does not allow."""
    exact = [a.astype(Wide if a.dtype.kind == "f" else object) for a in arrays]
    want = np.asarray(check.reference(*exact))
    if check.result in INTEGERS:
        right = got.astype(object) == want
    else:
        info, want, wide = np.finfo(got.dtype), want.astype(Wide), got.astype(Wide)
        ulp = np.ldexp(Wide(1), np.maximum(np.frexp(want)[1] - 1, info.minexp) - info.nmant)
        allowed = (check.ulps * 1.002) * np.where(want == 0, 0, ulp) + (
            check.slack(*exact) if check.slack else 0
        )
        limit = np.ldexp(Wide(1), info.maxexp)  # infinity counts as the float after the largest
        error = np.abs(np.clip(wide, -limit, limit) - np.clip(want, -limit, limit))
        right = (error <= allowed) & (np.isfinite(want) | (wide == want)) | (got == want.astype(got.dtype))
        right &= ~((want == 0) & check.signed_zero) | (np.signbit(got) == np.signbit(want))
        right |= np.isnan(want) & np.isnan(got)
        right |= (
            (want != 0) & (np.abs(want) < info.tiny) & (np.abs(got) < info.tiny) & (got.dtype != np.float16)
        )  # Vulkan may flush subnormal numbers
    defined = np.asarray(check.where(*exact), bool) if check.where else np.ones(len(got), bool)
    assert defined.any(), f"{check} has no input"
    wrong = np.flatnonzero(~np.asarray(right, bool) & defined)
    shown = [a.reshape(len(got), -1) for a in arrays]
    examples = [
        f"{[a[i].tolist() for a in shown]} gives {got[i]}, not {want[i]}"
        for i in wrong[:: len(wrong) // 3 + 1]
    ]
    return f"{check}: {len(wrong)} wrong: {'; '.join(examples)}" if len(wrong) else ""


def faults(dev, folder, checks):
    with np.errstate(all="ignore"):
        found = [
            mistakes(check, *result) for check, result in zip(checks, run(dev, folder, checks), strict=True)
        ]
    return [fault for fault in found if fault]


# ---- Tests ----

# What clspv alone gets wrong or cannot build.
KNOWN_FAULTS = [
    r"^(cospi|sinpi|tanpi|tgamma|lgamma_r|lgamma|sign|fract|normalize)\(.* on (half|float|double) x1",
    r"^(fma|rsqrt)\(.* on half x1",
    r"^(rootn|fast_normalize|sin|cos|tan|step|convert_int_sat)\(.* on float.* x1",
    r"^(asin|asinpi|atan|atanpi|atan2|atan2pi|cbrt|copysign|degrees|erf|exp2|expm1|fmod|frexp|ldexp"
    r"|modf|pow|pown|powr|radians|remainder|remquo|round|signbit|sin|sincos|sinh|tan)\(.* on double.* x1",
    r"^(nan\(a\) on ulong|mad_sat.* on (int|long)|convert_(half|double)(_rte)?\(a\) on (double|int)) x1",
    r"^(fdim|fract|maxmag|minmag|length|distance|normalize)\(.* on (half|float) x3",
    r"^cross.* on (half|double) x4",
    r"^(cos|frexp|normalize)\(.* on double x3",
]


def selection():
    checks = list(every_check())
    if os.environ.get("VKILN_SWEEP"):
        return checks
    known = re.compile("|".join(f"{pattern}$" for pattern in KNOWN_FAULTS))
    narrow = [check for check in checks if check.width <= 4]  # wide maths takes the driver long to compile
    return [check for check in checks if known.match(str(check))] + random.Random(1).sample(narrow, 48)


def batches(checks, size=8):
    for width in WIDTHS:
        alike = [check for check in checks if check.width == width]
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


@pytest.mark.parametrize("checks", list(batches(selection())), ids=lambda checks: f"from {checks[0]}")
def test_results_are_within_the_specification(dev, tmp_path, checks):
    assert faults(dev, tmp_path, checks) == []


def test_the_comparison_finds_small_mistakes(dev, tmp_path):
    wrong = [
        Check("as_float(as_int(fabs(a)) + 2)", ("float",), "float", np.abs, 1, where=moderate),
        Check("fabs(a)", ("float",), "float", lambda a: a, where=lambda a: a >= 0),  # the sign of zero
        Check("fmin(a, 1)", ("double",), "double", lambda a: np.minimum(a, 1)),  # NaN
        Check("a | 1", ("ulong",), "ulong", lambda a: a),
    ]
    assert len(faults(dev, tmp_path, wrong)) == len(wrong)


@pytest.mark.parametrize(
    ("head", "want"),
    [
        ("", -1),
        ("#define sign(x) 7", 7),
        ("float sign(float x) { return 7; }", 7),
        ("__attribute__((overloadable)) float sign(float x) { return 7; }", 7),
        ("#define T int\n#define FUNCTION 1\nfloat fixed_sign(float x) { return 7; }", -1),
    ],
)
def test_a_replacement_leaves_the_kernels_own_names_alone(dev, tmp_path, head, want):
    spirv = build(tmp_path, f"{head}\nkernel void k(global float *x) {{ *x = sign(*x); }}")
    dev.run(dev.kernel(spirv).bind(x=(x := dev.array([-3], np.float32)), grid=1))
    assert np.asarray(x).tolist() == [want]


def test_replacements_for_float_and_int_need_no_other_type(tmp_path):
    calls = " + ".join(f"{name}(*x)" for name in ("tgamma", "lgamma", "sinpi", "normalize", "sign"))
    body = f"float p; *x = {calls} + fract(*x, &p); *n = mad_sat(*n, n[1], n[2]);"
    listing = disassemble(build(tmp_path, f"kernel void k(global float *x, global int *n) {{ {body} }}"))
    assert set(re.findall(r"OpType(?:Int|Float) (\d+)", listing)) == {"32"}


@pytest.mark.parametrize("flag", ["-cl-native-math", "-use-native-builtins=sin"])
def test_a_flag_for_speed_still_gives_the_native_function(tmp_path, flag):
    text = "kernel void k(global float *x) { *x = sin(*x); }"
    assert " Sin " in disassemble(build(tmp_path, text, flag))
    assert " Sin " not in disassemble(build(tmp_path, text))


@pytest.mark.parametrize(
    "flags", [("-g",), ("-cl-std=CL1.2",), ("-cl-single-precision-constant", "-DT=1", "-DBITS=0")]
)
def test_replacements_do_not_depend_on_the_kernels_flags(dev, tmp_path, flags):
    spirv = build(tmp_path, "kernel void k(global double *x) { *x = radians(fract(*x, x + 1)); }", *flags)
    dev.run(dev.kernel(spirv).bind(x=(x := dev.array([2.5, 0], np.float64)), grid=1))
    assert np.asarray(x).tolist() == [math.radians(0.5), 2]


def on_constants():
    """With a constant, the optimiser sees any undefined step inside a function, and may drop what follows."""
    checks = [check for t in FLOATS for check in maths(t) if check.arguments[0] == t and not check.where]
    if os.environ.get("VKILN_SWEEP"):
        return checks
    return [
        check
        for check in checks
        if re.match(r"(tanh|erfc|exp\w*)\(a\) on double|(expm1|pown|rootn).* on float", str(check))
    ]


@pytest.mark.parametrize("check", on_constants(), ids=str)
def test_special_values_as_constants(dev, tmp_path, check):
    def literal(t, value):
        return f"as_{t}((u{SIGNED[value.itemsize]}){value.view(f'u{value.itemsize}')}ul)"

    largest = np.finfo(TYPES[check.arguments[0]]).max / 2
    first = [np.nan, np.inf, -np.inf, largest, -largest, 0, 2, 2, 2, -3]
    other = [2, 2, 3, 2, 3, -1, np.nan, np.inf, -largest, largest]
    whole = [2, 2, 3, 2, 3, -1, 0, 2**31 - 1, -(2**31), 99999]
    columns = [first] + [other if t in FLOATS else whole for t in check.arguments[1:]]
    arrays = [np.array(column, TYPES[t]) for column, t in zip(columns, check.arguments, strict=True)]
    lines = ["#pragma OPENCL EXTENSION cl_khr_fp16 : enable", f"kernel void k(global {check.result} *y) {{"]
    for i, row in enumerate(zip(*arrays, strict=True)):
        given = zip("abc", check.arguments, row, strict=False)
        variables = "".join(f"{t} {name} = {literal(t, value)}; " for name, t, value in given)
        lines.append(f"{{ {variables}{check.spare} p; y[{i}] = ({check.code}); }}")
    y = dev.array(np.full(len(first), 77, TYPES[check.result]))
    dev.run(dev.kernel(build(tmp_path, "\n".join([*lines, "}"]))).bind(y=y, grid=1))
    with np.errstate(all="ignore"):
        assert mistakes(check, arrays, np.asarray(y)) == ""
