"""The maths built-ins, held to the limits of the OpenCL C specification. PoCL works each out in double."""

import re

import numpy as np

from tests.differential import inputs
from tests.differential.elementwise import COUNT, WIDTHS, elementwise, vector
from tests.differential.sample import REALS, Sample

# The error allowed in ULP, for half and for the wider types. Rounding correctly is 0.5.
LIMITS = {
    (0, 0): "ceil(x) floor(x) rint(x) round(x) trunc(x) fabs(x) logb(x) ilogb(x) copysign(x,y) fmod(x,y) "
    "remainder(x,y) fmax(x,y) fmin(x,y) maxmag(x,y) minmag(x,y) nextafter(x,y) modf(x,&r2) frexp(x,&e2) "
    "remquo(x,y,&e2) sign(x) step(x,y) max(x,y) min(x,y) clamp(x,fmin(y,z),fmax(y,z))",
    (0.5, 0.5): "x+y x-y x*y fma(x,y,z) fdim(x,y) ldexp(x,e)",
    (1, 1): "fract(x,&r2)",  # it stops at the last value below 1, which double would round up
    (1, 2.5): "x/y 1/x",
    (1, 2): "rsqrt(x)",
    (1, 3): "sqrt(x)",
    (2, 2): "cbrt(x) log1p(x) degrees(x) radians(x)",
    (2, 3): "exp(x) exp2(x) exp10(x) expm1(x) log(x) log2(x) log10(x)",
    (2, 4): "acos(x) acosh(x) asin(x) asinh(x) cos(x) cosh(x) cospi(x) sin(x) sinh(x) sinpi(x) hypot(x,y) "
    "sincos(x,&r2)",
    (2, 5): "acospi(x) asinpi(x) atan(x) atanh(x) atanpi(x) tan(x) tanh(x)",
    (2, 6): "atan2(x,y) atan2pi(x,y) tanpi(x)",
    (4, 16): "erf(x) erfc(x) pow(x,y) pown(x,e) powr(x,y) rootn(x,e) tgamma(x)",
    # The specification sets these no limit in ULP. They get small inputs, and an absolute allowance too.
    (16, 64): "lgamma(x) lgamma_r(x,&e2) mad(x,y,z) mix(x,y,fabs(z)/16) smoothstep(x,x+4,y) dot(x,y) "
    "cross(x,y) length(x) distance(x,y) normalize(x)",
}
CALLS = {call: limits for limits, calls in LIMITS.items() for call in calls.split()}
GEOMETRIC = {"cross": [3, 4]} | {name: [1, 2, 3, 4] for name in ("dot", "length", "distance", "normalize")}
FINITE_ONLY = ("max", "min", "clamp", "step")
# The sign of these functions' zeros is free, except that of tgamma, which PoCL loses when it underflows.
EITHER_ZERO = ("fmax", "fmin", "maxmag", "minmag", "fract", "tgamma", *FINITE_ONLY)


def maths(rng, turn):
    call, name = list(CALLS)[turn % len(CALLS)], list(REALS)[(turn + turn // len(CALLS)) % 3]
    function, limit = call.partition("(")[0], CALLS[call][name != "half"]
    is_loose = CALLS[call] == (16, 64)
    if name == "double" and function in ("x/y", "1/x", "sqrt"):
        limit = 0.5
    elif name == "double" and limit > 1:
        limit += 1  # for PoCL's own error
    width = rng.choice(GEOMETRIC.get(function, WIDTHS))
    words = set(re.findall(r"\w+", call))

    def operand():
        if is_loose:
            return inputs.quarters(rng, name, COUNT, special=False)
        values = inputs.reals(rng, name, COUNT)
        return np.where(np.isfinite(values), values, 3) if function in FINITE_ONLY else values

    arrays = {f"{word}s": operand() for word in "xyz" if word in words}
    if "e" in words:
        arrays["es"] = np.array(
            [rng.randint(-1, 1) * rng.randrange(rng.choice([5, 40])) for _ in range(COUNT)], "i4"
        )
    arrays["out"] = np.zeros(COUNT, np.int32 if function == "ilogb" else REALS[name])
    if words & {"r2", "e2"}:
        arrays["out2"] = np.zeros(COUNT, REALS[name] if "r2" in words else np.int32)
    wide = {
        key: array.astype(np.float64) if array.dtype.kind == "f" else array for key, array in arrays.items()
    }

    def kernel(arrays, name):
        code = call.replace("e2", "r2").replace(",", ", ")
        code = re.sub(r"\b(1|4|16)\b", rf"({vector(name, width)})\1", code)
        return elementwise(f"r = {code};", arrays, width)

    def accepts(output, got, right):
        x = arrays["xs"]
        if got.dtype.kind == "i":
            return _integer_accepted(function, x, arrays.get("ys"), got, right)
        if function == "nextafter":
            right = np.nextafter(x, arrays["ys"]).astype(np.float64)
        if function in ("sinpi", "cospi", "tanpi"):
            right = np.where(right == 0, _prescribed_zero(function, x), right)
        slack = 16 * limit * float(np.finfo(got.dtype).eps) / 64 if is_loose else 0
        return _within(got, right, limit, slack, signed_zero=not is_loose and function not in EITHER_ZERO)

    return Sample(f"maths: {function} {name}", kernel(arrays, name), kernel(wide, "double"), accepts)


def _within(got, right, limit, slack, signed_zero):
    info, rounded = np.finfo(got.dtype), right.astype(got.dtype)
    exponent = np.clip(np.frexp(right)[1] - 1, info.minexp, info.maxexp - 1)
    allowed = limit * np.ldexp(1.0, exponent - info.nmant) + slack
    # Infinity counts as the number after the largest, so that a result may just overflow, or just not.
    top = np.longdouble(2) ** info.maxexp if got.dtype != np.float64 else np.inf
    near = np.abs(np.clip(got.astype(np.float64), -top, top) - np.clip(right, -top, top)) <= allowed
    flushed = (got == 0) & (np.abs(right) < float(info.tiny) + allowed)
    accepted = (near & np.isfinite(right)) | flushed | (got == rounded) | (np.isnan(got) & np.isnan(right))
    if signed_zero:
        accepted &= ~((right == 0) & (got == 0) & (np.signbit(got) != np.signbit(right)))
    return accepted


def _prescribed_zero(function, x):
    """The sign that the specification gives these functions' zeros. PoCL does not always follow it."""
    return np.copysign(0.0, {"sinpi": x, "cospi": 1, "tanpi": np.where(x % 2 == 0, x, -x)}[function])


def _integer_accepted(function, x, y, got, right):
    if function == "remquo":  # only the sign and seven bits of the quotient are promised
        return ((got - right) % 128 == 0) | ~np.isfinite(x) | np.isnan(y) | (y == 0)
    if function == "lgamma_r":
        return (got == right) | ((x <= 0) & (x == np.floor(x)))
    if function == "ilogb":  # an implementation chooses between two values for each of 0 and NaN
        return (got == right) | (((x == 0) | np.isnan(x)) & (np.abs(got.astype(np.int64)) >= 2**31 - 1))
    return got == right
