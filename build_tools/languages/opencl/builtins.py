"""Replaces the built-in functions that clspv gets wrong.

This works on the front end's LLVM IR, where a call to a built-in is a declaration with a mangled name. So it
sees exactly the overloads that a kernel calls, whatever its macros do, and leaves its own functions alone.
"""

import re
from array import array
from collections.abc import Callable
from pathlib import Path

from vkiln.build_tools.languages.opencl.builtin_calls import Call, Parameter, demangle, lanes, wrapper
from vkiln.build_tools.languages.opencl.flags import has
from vkiln.runtime.spirv.binary import HEADER_WORDS, Binary, Op

FrontEnd = Callable[[str, list[str]], str]  # OpenCL C and every flag for it -> LLVM IR

LIBRARY = Path(__file__).with_name("builtins.cl")
PREFIX = "__vkiln"
PREAMBLE = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF
#define FUNCTION static __attribute__((overloadable))
#define WORK_ITEMS (get_local_size(0) * get_local_size(1) * get_local_size(2))
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
"""
FLOATS = ("half", "float", "double")
BITS = {
    "float": 32,
    "half": 16,
    "double": 64,
    "int": 32,
    "uint": 32,
    "long": 64,
}  # half's functions use float's

# By the type of the first argument, the functions that builtins.cl replaces one lane at a time.
ANY_FLOAT = (
    "cos cospi fdim fract lgamma lgamma_r maxmag minmag round sign sin sincos sinpi step tan tanpi tgamma"
)
BY_LANE = {
    "half": f"{ANY_FLOAT} expm1 fma pown rootn rsqrt",
    "float": f"{ANY_FLOAT} expm1 half_cos half_sin half_tan pown rootn",
    "double": f"{ANY_FLOAT} asin asinpi atan atan2 atan2pi atanpi degrees erf exp2 expm1 fmod frexp ldexp "
    "erfc exp exp10 pow powr radians remainder remquo tanh",
    "int": "mad_sat",
    "long": "mad_sat",
}
# Those that it replaces for vectors of four. Shorter ones are padded with zeros.
GEOMETRIC = {"half": "distance length normalize", "float": "fast_normalize normalize", "double": "normalize"}

# Its subgroup functions, by the type of their result. "" is that of the first argument.
SUBGROUP = {
    "uint": "get_sub_group_size|get_enqueued_num_sub_groups|"
    "sub_group_ballot_(bit_count|..clusive_scan|find_.sb)",
    "uint4": "get_sub_group_.._mask",
    "int": "sub_group_(ballot_bit_extract|inverse_ballot|non_uniform_(all|any|all_equal))",
    "": "sub_group_(broadcast_first|clustered_rotate|non_uniform_broadcast)",
}

DECLARATION = re.compile(r"(?m)^declare .*?@(_Z\w+)\(.*\n")
INT64, INT64_ATOMICS = 11, 12  # capabilities
ATOMICS_WITH_RESULT = {227, *range(229, 243)}  # opcodes


def replace(ir: str, flags: list[str], front_end: FrontEnd) -> str:
    """Send the calls of faulty built-ins to replacements, and add those to the module."""
    sources: dict[str, str] = {}
    types: set[str] = set()
    for symbol in DECLARATION.findall(ir):
        if (call := demangle(symbol)) and not _is_native(call, flags) and (found := _replacement(call)):
            result, body, needed = found
            sources[symbol] = wrapper(PREFIX + symbol, call, result, body)
            types |= {needed, "float"} if needed == "half" else {needed}
    if not sources:
        return ir
    own = ["-cl-std=CL3.0", "-long-vector", "-inline-entry-points", "-spv-version=1.5", "-w"]
    own += ["-arch=spir64"] if 'target triple = "spir64' in ir else []
    own += ["-arch=spirv64"] if 'target triple = "spirv64' in ir else []
    library = front_end("\n".join([PREAMBLE, *_library(types), *sources.values(), ""]), own)
    ir = DECLARATION.sub(lambda found: "" if found[1] in sources else found[0], ir)
    return _link(re.sub(rf"@({'|'.join(sources)})\b", rf"@{PREFIX}\1", ir), library)


def _is_native(call: Call, flags: list[str]) -> bool:
    """Whether the manifest gave up this function's accuracy for speed. Double has no fast versions."""
    if not call.parameters or call.parameters[0].scalar not in ("half", "float"):
        return False
    listed = [flag.partition("=")[2].split(",") for flag in flags if "use-native-builtins=" in flag]
    if call.name != "fma" and any(call.name in names for names in listed):  # the default flags list fma
        return True
    return has(flags, "cl-native-math")


def _replacement(call: Call) -> tuple[str, str, str] | None:
    """The result's type, a body in terms of a0, a1 and so on, and the type to compile builtins.cl for."""
    for result, names in SUBGROUP.items():
        if re.fullmatch(names, call.name):
            arguments = ", ".join(f"a{i}" for i in range(len(call.parameters)))
            return result or call.parameters[0].value, f"return fixed_{call.name}({arguments});", "uint"
    if not call.parameters:
        return None
    name, first = call.name, call.parameters[0]
    scalar, width, size = first.scalar, first.width, first.size
    if name in BY_LANE.get(scalar, "").split():
        return _widest(call).value, _by_lane(call), scalar
    if name in GEOMETRIC.get(scalar, "").split():
        padded = [f"({scalar}4)(a{i}{f', ({scalar})0' * (4 - width)})" for i in range(len(call.parameters))]
        result, part = (first.value, "." + "xyzw"[:width]) if "normalize" in name else (scalar, "")
        return result, f"return fixed_{name}({', '.join(padded)}){part};", scalar
    if re.fullmatch(r"convert_double\d*(_rte)?", name):  # clspv has none of these
        return f"double{size}", f"return {_each('(double)', 'double', width)};", ""
    if scalar in FLOATS and (saturated := re.match(r"convert_(\w+)_sat", name)):
        return saturated[1], f"return {name}({_each('nan_to_zero', scalar, width)});", scalar
    if name == "cross" and first.value == "half4":  # clspv's gives wrong results
        return first.value, f"return ({first.value})(cross(a0.xyz, a1.xyz), 0);", ""
    if (name, scalar) == ("nan", "ulong"):
        return f"double{size}", f"return {_each('fixed_nan', 'double', width)};", "double"
    if (name, first.value) == ("signbit", "double"):
        return "int", "return fixed_signbit(a0);", scalar
    odd = _each("odd_float", "float", width)
    if scalar == "double" and re.fullmatch(r"convert_half\d*(_rte)?", name):  # a driver may round twice
        return f"half{size}", f"return {name}({odd});", scalar
    if scalar == "double" and re.match("vstorea?_half", name):
        return "void", f"{name}({odd}, a1, a2);", scalar
    if scalar == "double" and name.startswith("async_work_group_"):  # clspv copies half of each double
        return "event_t", _copy(call), ""
    if name in ("shuffle", "shuffle2"):  # libclc's are a tangle of branches, which does not always compile
        return f"{scalar}{call.parameters[-1].width}", _shuffle(call), ""
    if name == "wait_group_events":  # clspv's does not cover copies to global memory
        return "void", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);", ""
    return None


def _each(function: str, result: str, width: int) -> str:
    """The vector of a function's results for each lane of the first argument."""
    return (
        f"({result}{width if width > 1 else ''})({', '.join(f'{function}({x})' for x in lanes('a0', width))})"
    )


def _widest(call: Call) -> Parameter:
    return max(call.parameters, key=lambda parameter: parameter.width)


def _by_lane(call: Call) -> str:
    first, last = _widest(call), call.parameters[-1]
    values = [lanes(f"a{i}", p.width) for i, p in enumerate(call.parameters) if p.space is None]
    columns = [value * (first.width // len(value)) for value in values]  # a scalar serves every lane
    before = after = ""
    if last.space is not None:  # a second result, which goes through private scalars
        spares = [f"spare{k}" for k in range(first.width)]
        columns.append([f"&{spare}" for spare in spares])
        before = f"{last.scalar} {', '.join(spares)};"
        after = f"*a{len(columns) - 1} = ({last.value})({', '.join(spares)});"
    results = ", ".join(f"fixed_{call.name}({', '.join(row)})" for row in zip(*columns, strict=True))
    return f"{before} {first.value} result = ({first.value})({results}); {after} return result;"


def _shuffle(call: Call) -> str:
    *vectors, mask = call.parameters
    pool = [lane for i, vector in enumerate(vectors) for lane in lanes(f"a{i}", vector.width)]
    picks = ", ".join(f"pool[{lane} & {len(pool) - 1}]" for lane in lanes(f"a{len(vectors)}", mask.width))
    scalar = vectors[0].scalar
    return f"{scalar} pool[] = {{{', '.join(pool)}}}; return ({scalar}{mask.width})({picks});"


def _copy(call: Call) -> str:
    stride = " * a3" if "strided" in call.name else ""
    to, source = ("k", f"k{stride}") if call.parameters[0].space == "local" else (f"k{stride}", "k")
    loop = "for (size_t k = get_local_linear_id(); k < a2; k += WORK_ITEMS)"
    return f"{loop} a0[{to}] = a1[{source}]; return a{len(call.parameters) - 1};"


def _library(types: set[str]) -> list[str]:
    text = LIBRARY.read_text(encoding="utf-8")
    return [
        f"#define T {name}\n#define BITS {bits}\n#define FOR_{name}\n"
        f"{text}\n#undef T\n#undef BITS\n#undef FOR_{name}"
        for name, bits in BITS.items()
        if name in types
    ]


def _link(ir: str, library: str) -> str:
    """Append the library's functions. Each module numbers its own attributes and metadata, so those go."""
    groups = dict(re.findall(r"(?m)^attributes (#\d+) = \{ (.*) \}$", library))
    present = set(re.findall(r"(?m)^(?:declare|define) .*?@([\w.]+)\(", ir))
    added = ""
    for found in re.finditer(r"(?m)^(?:declare .*?@([\w.]+)\(.*|define (?s:.*?)^\})$", library):
        if found[1] not in present:
            function = re.sub(r"#\d+", lambda group: groups[group[0]], found[0])
            added += re.sub(r",? ![\w.]+ !\d+", "", function).replace("@_ZL", f"@{PREFIX}_ZL") + "\n"
    return f"{ir}\n{added}"


def repair(spirv: bytes) -> bytes:
    """Declare the capability for 64-bit atomics, which clspv forgets."""
    binary = Binary(spirv)
    capabilities = [operands[0] for operands in binary.declarations(Op.CAPABILITY)]
    if INT64 not in capabilities or INT64_ATOMICS in capabilities:
        return spirv
    types = {operands[0] for opcode, operands in binary.code() if opcode in ATOMICS_WITH_RESULT}
    if not any(binary.definition(t)[0] == Op.TYPE_INT and binary.definition(t)[1][1] == 64 for t in types):
        return spirv
    binary.words[HEADER_WORDS:HEADER_WORDS] = array("I", [2 << 16 | Op.CAPABILITY, INT64_ATOMICS])
    return binary.words.tobytes()
