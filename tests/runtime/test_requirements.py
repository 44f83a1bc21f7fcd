"""What a module needs of a device is checked before the driver sees it."""

from array import array
from dataclasses import replace
from types import SimpleNamespace

import pytest

import vkiln
from vkiln.runtime.constant_values import pack_constants
from vkiln.runtime.driver import requirements
from vkiln.runtime.driver.info import MatrixShape
from vkiln.runtime.driver.matrices import MatrixOffer
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Shader
from vkiln.runtime.reflection import reflect
from vkiln.runtime.specialisation import pipeline_source, specialise

TYPES = "EXT_shader_explicit_arithmetic_types"
EXTENSIONS = (
    TYPES,
    "EXT_scalar_block_layout",
    "EXT_shader_atomic_float",
    "EXT_shader_atomic_int64",
    "EXT_null_initializer",
    "EXT_shader_realtime_clock",
    "KHR_shader_subgroup_rotate",
    "KHR_memory_scope_semantics",
)


def glsl(members, body="", more="", layout="std430"):
    return f"{more} layout(binding = 0, {layout}) buffer B {{ {members} }}; void main() {{ {body}; }}"


def lacking(dev, spirv, *features):
    """What the module misses on a device that has everything else."""
    module, info = (
        reflect(spirv, check_code=True),
        replace(dev.info, features=dev.info.features - set(features)),
    )
    return [name for name in requirements.missing(module, info) if name in features]


@pytest.mark.parametrize(
    ("source", "needed", "not_needed"),
    [
        (
            "kernel void k(global uchar *x) { x[1] = x[0]; }",
            "storageBuffer8BitAccess",
            "storagePushConstant8",
        ),
        (
            "kernel void k(global short *x) { x[1] = x[0]; }",
            "storageBuffer16BitAccess",
            "storageBuffer8BitAccess",
        ),
        (
            "kernel void k(global int *x, char c) { *x = c; }",
            "storagePushConstant8",
            "storageBuffer8BitAccess",
        ),
        (
            "kernel void k(global int *x, short c) { *x = c; }",
            "storagePushConstant16",
            "storageBuffer16BitAccess",
        ),
        (glsl("vec3 v[];", layout="scalar"), "scalarBlockLayout", ""),
        (glsl("vec2 a; vec3 b;", layout="scalar"), "scalarBlockLayout", ""),
        (glsl("mat3 m;", layout="scalar"), "scalarBlockLayout", ""),
        (glsl("float a; vec2 b[2];", layout="scalar"), "scalarBlockLayout", ""),
        (glsl("int i;", "i = s", "shared int s = {};"), "shaderZeroInitializeWorkgroupMemory", ""),
        (
            glsl("float f;", "atomicExchange(f, 1)"),
            "shaderBufferFloat32Atomics",
            "shaderSharedFloat32Atomics",
        ),
        (
            glsl("float f;", "f = atomicAdd(s, 1)", "shared float s;"),
            "shaderSharedFloat32AtomicAdd",
            "shaderBufferFloat32AtomicAdd",
        ),
        (
            glsl("int64_t i;", "i = atomicAdd(s[i > 0 ? 1 : 0], 1l)", "shared int64_t s[2];"),
            "shaderSharedInt64Atomics",
            "shaderBufferInt64Atomics",
        ),
        (glsl("uvec2 t;", "t = clockRealtime2x32EXT()"), "shaderDeviceClock", "shaderSubgroupClock"),
        (glsl("uint i;", "i = subgroupClusteredRotate(i, 1, 2)"), "shaderSubgroupRotateClustered", ""),
    ],
)
def test_features_that_no_capability_names(dev, compiled, source, needed, not_needed):
    spirv = compiled(source, *EXTENSIONS)
    assert (lacking(dev, spirv, needed), lacking(dev, spirv, not_needed)) == ([needed], [])


@pytest.mark.parametrize("layout", ["std140", "std430", "std430, row_major"])
def test_standard_layouts_need_no_feature(compiled, layout):
    members = "float a; vec3 b; float c; mat2x3 m; mat3x2 n[2]; S s[2]; dvec3 d; vec3 v[];"
    spirv = compiled(glsl(members, more="struct S { vec2 p; float q; };", layout=layout))
    assert reflect(spirv, check_code=True).features == ()


def test_a_workgroup_size_by_id_needs_maintenance4(dev, compiled):
    assert lacking(
        dev,
        compiled(glsl("int i;", more="layout(local_size_x_id = 0) in;"), target="vulkan1.3"),
        "maintenance4",
    ) == ["maintenance4"]


def test_an_extension_that_is_only_imported_is_needed(dev, compiled):
    spirv = compiled(glsl("float y[];", "y[0] = min3(y[1], y[2], y[3])"), "AMD_shader_trinary_minmax")
    info = replace(dev.info, extensions=frozenset())
    assert requirements.missing(reflect(spirv), info) == ["VK_AMD_shader_trinary_minmax"]


def test_unknown_extensions_and_capabilities_are_refused(dev, compiled):
    spirv = compiled(glsl("uint8_t u;"), TYPES, target="vulkan1.1")
    assert dev.missing(spirv.replace(b"SPV_KHR_8bit", b"SPV_XYZ_8bit")) == ["SPV_XYZ_8bit_storage"]
    words = array("I", spirv)
    words[5:5] = array("I", [2 << 16 | 17, 9999])
    with pytest.raises(UnsupportedError, match="SPIR-V capability 9999"):
        dev.kernel(words.tobytes())


@pytest.mark.parametrize(("independence", "refused"), [(1, []), (0, [16]), (2, [16, 32])])
def test_float_modes_differ_only_where_the_device_allows(dev, compiled, independence, refused):
    module = reflect(compiled(glsl("int i;")))
    limits = SimpleNamespace(denorm_behavior_independence=independence)
    for width in (16, 32):
        modes = (f"DenormPreserveFloat{width}", "DenormFlushToZeroFloat64")
        info = replace(dev.info, limits=limits, features=frozenset(f"shader{mode}" for mode in modes))
        changed = replace(module, entry_points=(replace(module.entry(), float_modes=modes),))
        assert bool(requirements.missing(changed, info)) == (width in refused)


@pytest.mark.parametrize("limit", ["max_descriptor_set_storage_buffers", "max_per_stage_resources"])
def test_descriptors_count_against_every_limit(own_dev, shaders, limit):
    setattr(own_dev.info.limits, limit, 4)
    with pytest.raises(UnsupportedError, match=f"(?i){limit.replace('_', '')} is 4"):
        own_dev.kernel(shaders.get("resources"))


def product(operand="float16_t", sums="float", scope="Subgroup", operands="0", more=""):
    return f"""
    layout(local_size_x_id = 0) in;
    layout(constant_id = 1) const uint M = 4;
    layout(constant_id = 2) const uint N = 2;
    layout(constant_id = 3) const uint K = 1;
    layout(binding = 0) buffer B {{ uint x[]; }};
    #define Matrix(type, rows, columns, use) coopmat<type, gl_Scope{scope}, rows, columns, gl_MatrixUse##use>
    void main() {{
      Matrix({operand}, M, K, A) a;
      coopMatLoad(a, x, 0, 16, 0);
      Matrix({sums}, M, N, Accumulator) c = Matrix({sums}, M, N, Accumulator)(0);
      coopMatStore(coopMatMulAdd(a, Matrix({operand}, K, N, B)(1), c, {operands}), x, 0, 16, 0);
      {more}
    }}"""


MATRIX_EXTENSIONS = (TYPES, "KHR_cooperative_matrix", "KHR_memory_scope_semantics")
HALVES, BYTES = ("f16", "f16", "f32", "f32"), ("s8", "s8", "s32", "s32")
SHAPES = (MatrixShape(8, 8, 8, *HALVES), MatrixShape(16, 8, 16, *HALVES), MatrixShape(8, 8, 8, *BYTES))
SATURATING = product("int8_t", "int", operands="gl_MatrixOperandsSaturatingAccumulation")
SPARE = "coopMatStore(Matrix(uint8_t, M, N, Accumulator)(0), x, 0, 16, 0);"
FOR_WORKGROUPS = MatrixOffer(8, 8, 8, HALVES, scope=2, largest=64, invocations=128)


def check(dev, compiled, source, shape, offers=(), size=128):
    spirv = compiled(source, *MATRIX_EXTENSIONS)
    shader = Shader("product", {}, spirv, str(hash(spirv)))
    limits = SimpleNamespace(
        **vars(dev.info.limits) | {"cooperative_matrix_workgroup_scope_reserved_shared_memory": 0}
    )
    info = replace(dev.info, matrix_shapes=SHAPES, other_matrix_offers=offers, limits=limits)
    constants = pack_constants("", reflect(spirv).entry(), dict(enumerate([size, *shape])))
    return pipeline_source(info, shader, specialise(shader, "main", constants), constants, {})


def test_a_matrix_from_default_constants_is_refused(dev, compiled):
    with pytest.raises(UnsupportedError, match=r"4×2×1|cooperativeMatrix"):
        dev.kernel(compiled(product(), *MATRIX_EXTENSIONS), {0: dev.info.subgroup_size})


@pytest.mark.parametrize(
    ("source", "shape", "message", "remedy"),
    [
        (product(), (16, 8, 8), "16×8×8.*It offers 8×8×8", MatrixOffer(8, 8, 8, HALVES, largest=16)),
        (product(sums="float16_t"), (8, 8, 8), r"f16·f16\+f16", MatrixOffer(8, 8, 8, ("f16",) * 4)),
        (product("uint8_t", "int"), (8, 8, 8), "u8·u8", MatrixOffer(8, 8, 8, ("u8", "u8", "s32", "s32"))),
        (SATURATING, (8, 8, 8), "saturating", MatrixOffer(8, 8, 8, BYTES, saturating=True)),
        (product(more=SPARE), (8, 8, 8), "8×8.*u8 as an accumulator", MatrixOffer(8, 8, 8, ("u8",) * 4)),
        (product(scope="Workgroup"), (8, 8, 8), "in a workgroup", FOR_WORKGROUPS),
    ],
)
def test_matrices_are_held_against_what_the_device_offers(dev, compiled, source, shape, message, remedy):
    with pytest.raises(UnsupportedError, match=message):
        check(dev, compiled, source, shape)
    assert check(dev, compiled, source, shape, (remedy,)).label == "product"


def test_matrices_need_whole_subgroups(dev, compiled):
    if not (shapes := dev.info.matrix_shapes_for("f16", "f32")):
        pytest.skip("the device has no f16 cooperative matrices")
    m, n, k = shapes[0]
    with vkiln.Device() as unvalidated:  # the layer would object to the pipeline first
        kernel = unvalidated.kernel(compiled(product(), *MATRIX_EXTENSIONS), {0: 1, "M": m, "N": n, "K": k})
        with pytest.raises(UnsupportedError, match="whole subgroups"):
            kernel.bind(x=unvalidated.empty(1024, "u32"), groups=1)


def test_matrices_need_the_right_workgroup(dev, compiled):
    assert check(dev, compiled, product(), (16, 8, 16)).label == "product"
    with pytest.raises(UnsupportedError, match="in a workgroup of 128"):
        check(dev, compiled, product(scope="Workgroup"), (8, 8, 8), (FOR_WORKGROUPS,), size=64)
