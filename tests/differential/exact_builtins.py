"""Built-ins with exactly one right answer: integer functions, tests of reals, selections and conversions."""

import re

import numpy as np

from tests.differential import inputs
from tests.differential.elementwise import COUNT, WIDTHS, elementwise, vector
from tests.differential.sample import (
    INTEGERS,
    ITEMS,
    REALS,
    TYPES,
    Sample,
    bits,
    signed,
    unsigned,
    write_kernel,
)

INTEGER_CALLS = """abs(x|(T)1) abs_diff(x,y) add_sat(x,y) sub_sat(x,y) hadd(x,y) rhadd(x,y) clz(x) ctz(x)
    popcount(x) clamp(x,min(y,z),max(y,z)) max(x,y) min(x,y) mul_hi(x,y) mad_hi(x,y,z>>2) mad_sat(x,y,z)
    rotate(x,y) mul24(x>>17,y>>17) mad24(x>>17,y>>17,z>>2) upsample(x,as_U(y)) bitselect(x,y,z) select(x,y,z)
    shuffle(x,as_U(y)) shuffle2(x,y,as_U(z)) x/(y>>1|(T)1) x%(y&(T)126|(T)2) x>>y""".split()  # noqa: SIM905
REAL_TESTS = """isequal(x,y) isnotequal(x,y) isgreater(x,y) isgreaterequal(x,y) isless(x,y) islessequal(x,y)
    islessgreater(x,y) isordered(x,y) isunordered(x,y) isfinite(x) isinf(x) isnan(x) isnormal(x) signbit(x)
    x<y !(x>=y) x!=y x&&y""".split()  # noqa: SIM905
ROUNDINGS = ["", "_rte", "_rtz", "_rtp", "_rtn"]


def integer_builtin(rng, turn):
    call = INTEGER_CALLS[turn % len(INTEGER_CALLS)]
    function = re.match(r"\w\w+|x.", call)[0]
    names = ["int", "uint"] if "24" in function else list(INTEGERS)[: 6 if function == "upsample" else 8]
    name, width = rng.choice(names), rng.choice([2, 4, 8, 16] if "shuffle" in call else WIDTHS)
    arrays = {
        f"{word}s": inputs.integers(rng, name, COUNT) for word in "xyz" if re.search(rf"\b{word}\b", call)
    }
    if function in ("x/", "mad_hi"):  # the most negative number would overflow
        arrays["xs"] |= 1
    result = unsigned(name) if function.startswith("abs") else name
    if function == "upsample":
        result = list(INTEGERS)[list(INTEGERS).index(name) + 2]
    arrays["out"] = np.zeros(COUNT, TYPES[result])
    call = re.sub(r"(x\|\(T\)1|z>>2)", r"(T)(\1)", call).replace(",", ", ")
    code = call.replace("(T)", f"({vector(name, width)})").replace(
        "as_U", f"as_{vector(unsigned(name), width)}"
    )
    kernel = elementwise(f"r = {code};", arrays, width)
    return Sample(f"integer: {function} {name}", kernel, kernel)


def real_test(rng, turn):
    call, name, width = REAL_TESTS[turn % len(REAL_TESTS)], rng.choice(list(REALS)), rng.choice(WIDTHS)
    arrays = {f"{word}s": inputs.reals(rng, name, COUNT) for word in "xy"} | {
        "out": np.zeros(COUNT, np.int32)
    }
    code = f"r = convert_{vector('int', width)}({call});"
    return Sample(
        f"test: {call} {name}", elementwise(code, arrays, width), elementwise(code, _no_half(arrays), width)
    )


def conversion(rng, _):
    source, target = (rng.choice([*TYPES, *REALS, "float"]) for _ in range(2))
    width, rounding = rng.choice(WIDTHS), rng.choice(ROUNDINGS)
    saturation = rng.choice(["", "_sat"]) if target in INTEGERS else ""
    x = inputs.values(rng, source, COUNT)
    if source in REALS and target in INTEGERS and not saturation:  # out of range, the result is undefined
        value, half_range = x.astype(np.float64), 2.0 ** (bits(target) - 1)
        low, high = (-half_range, half_range) if target == signed(target) else (0, 2 * half_range)
        x = np.where((value >= low) & (np.ceil(value) < high), x, 1)
    if source in REALS and target in REALS:  # a subnormal result may be flushed
        x = np.where((np.abs(x) < np.finfo(TYPES[target]).tiny), 0, x)
    arrays = {"xs": x, "out": np.zeros(COUNT, TYPES[target])}
    code = f"r = convert_{vector(target, width)}{saturation}{rounding}(x);"
    if target == "half":
        wide = {"xs": x.astype(np.float64), "out": arrays["out"]}
        reference = _each(f"vstore_half{rounding}(xs[i], i, out);", wide)
    else:
        reference = elementwise(code, _no_half(arrays), width)
    kind = f"conversion: {source} to {target}{saturation}{rounding}"
    return Sample(kind, elementwise(code, arrays, width), reference)


def half_storage(rng, _):
    width, rounding = rng.choice(WIDTHS), rng.choice(ROUNDINGS)
    if rng.random() < 0.3:
        arrays = {"xs": inputs.reals(rng, "half", COUNT), "out": np.zeros(COUNT, np.float32)}
        kind, load = "vload_half", f"{vector('vload_half', width)}(i, xs)"
        code = f"vstore{width}({load}, i, out);" if width > 1 else f"out[i] = {load};"
    else:
        source = rng.choice(["float", "float", "double"])
        x = inputs.reals(rng, source, COUNT)
        arrays = {"xs": np.where(np.abs(x) < 2**-14, 0, x), "out": np.zeros(COUNT, np.float16)}
        kind, load = f"vstore_half{rounding} {source}", f"vload{width}(i, xs)" if width > 1 else "xs[i]"
        code = f"{vector('vstore_half', width)}{rounding}({load}, i, out);"
    kernel = _each(code, arrays, width)
    return Sample(f"storage: {kind}", kernel, kernel)


def _each(code, arrays, width=1):
    return write_kernel([f"for (int i = id; i < {COUNT // width}; i += {ITEMS}) {code}"], arrays)


def _no_half(arrays):
    return {
        name: array.astype(np.float32) if array.dtype == np.float16 else array
        for name, array in arrays.items()
    }
