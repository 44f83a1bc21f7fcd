"""Queries a device's compute features and enables them all, so that any module it supports can run."""

from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

from vkiln.runtime.driver.api import Handle, chain, ffi, lib, vk


class _Struct(NamedTuple):
    """A feature struct's sType and member names. After sType and pNext, each member is one VkBool32."""

    type: int
    names: list[str]


def _known(name: str) -> _Struct:
    """Describe a feature struct that the `vulkan` package declares."""
    blank = getattr(vk, f"VkPhysicalDevice{name}")()
    fields = ffi.typeof("VkPhysicalDeviceFeatures" if name == "Features2" else blank).fields
    return _Struct(blank.sType, [field for field, _ in fields if field not in ("sType", "pNext")])


_CORE = [_known("Features2"), _known("Vulkan11Features"), _known("Vulkan12Features")]
_MATRIX2 = ["WorkgroupScope", "FlexibleDimensions", "Reductions", "Conversions", "PerElementOperations"]
_MATRIX2 += ["TensorAddressing", "BlockLoads"]
_MIXED_DOTS = ["Float16AccFloat32", "Float16AccFloat16", "BFloat16Acc", "Float8AccFloat32"]
EXTENSIONS: dict[str, _Struct | None] = {
    "VK_EXT_image_robustness": _known("ImageRobustnessFeatures"),
    "VK_EXT_pipeline_robustness": _known("PipelineRobustnessFeaturesEXT"),
    "VK_EXT_robustness2": _known("Robustness2FeaturesEXT"),
    "VK_EXT_shader_atomic_float": _known("ShaderAtomicFloatFeaturesEXT"),
    "VK_EXT_shader_atomic_float2": _known("ShaderAtomicFloat2FeaturesEXT"),
    "VK_EXT_subgroup_size_control": _known("SubgroupSizeControlFeatures"),
    "VK_KHR_cooperative_matrix": _known("CooperativeMatrixFeaturesKHR"),
    "VK_KHR_maintenance4": _known("Maintenance4Features"),
    "VK_KHR_pipeline_executable_properties": _known("PipelineExecutablePropertiesFeaturesKHR"),
    "VK_KHR_shader_clock": _known("ShaderClockFeaturesKHR"),
    "VK_KHR_shader_integer_dot_product": _known("ShaderIntegerDotProductFeatures"),
    "VK_KHR_shader_subgroup_uniform_control_flow": _known("ShaderSubgroupUniformControlFlowFeaturesKHR"),
    "VK_KHR_synchronization2": _known("Synchronization2Features"),
    "VK_KHR_workgroup_memory_explicit_layout": _known("WorkgroupMemoryExplicitLayoutFeaturesKHR"),
    "VK_KHR_zero_initialize_workgroup_memory": _known("ZeroInitializeWorkgroupMemoryFeatures"),
    "VK_NV_cooperative_matrix": _Struct(1000249000, ["cooperativeMatrixNV", "robustMatrixAccessNV"]),
    "VK_NV_shader_sm_builtins": _known("ShaderSMBuiltinsFeaturesNV"),
    "VK_AMD_gcn_shader": None,
    "VK_AMD_shader_ballot": None,
    "VK_AMD_shader_trinary_minmax": None,
    "VK_EXT_shader_subgroup_ballot": None,
    "VK_EXT_shader_subgroup_vote": None,
    "VK_KHR_portability_subset": None,
    "VK_KHR_shader_non_semantic_info": None,
    "VK_NV_shader_subgroup_partitioned": None,
    # These are newer than the `vulkan` package.
    "VK_EXT_shader_float8": _Struct(1000567000, ["shaderFloat8", "shaderFloat8CooperativeMatrix"]),
    "VK_EXT_shader_ocp_microscaling_types": _Struct(
        1000672000, ["shaderFloat4", "shaderFloat6", "shaderFloat8UnsignedE8M0", "shaderMXInt8"]
    ),
    "VK_EXT_shader_replicated_composites": _Struct(1000564000, ["shaderReplicatedComposites"]),
    "VK_KHR_shader_bfloat16": _Struct(
        1000141000, ["shaderBFloat16Type", "shaderBFloat16DotProduct", "shaderBFloat16CooperativeMatrix"]
    ),
    "VK_KHR_shader_expect_assume": _Struct(1000544000, ["shaderExpectAssume"]),
    "VK_KHR_shader_float_controls2": _Struct(1000528000, ["shaderFloatControls2"]),
    "VK_KHR_shader_maximal_reconvergence": _Struct(1000434000, ["shaderMaximalReconvergence"]),
    "VK_KHR_shader_subgroup_rotate": _Struct(
        1000416000, ["shaderSubgroupRotate", "shaderSubgroupRotateClustered"]
    ),
    "VK_NV_cooperative_matrix2": _Struct(1000593000, [f"cooperativeMatrix{name}" for name in _MATRIX2]),
    "VK_NV_cooperative_matrix_decode_vector": _Struct(1000689000, ["cooperativeMatrixDecodeVector"]),
    "VK_NV_cooperative_vector": _Struct(1000491000, ["cooperativeVector", "cooperativeVectorTraining"]),
    "VK_NV_shader_atomic_float16_vector": _Struct(1000563000, ["shaderFloat16VectorAtomics"]),
    "VK_VALVE_shader_mixed_float_dot_product": _Struct(
        1000673000, [f"shaderMixedFloatDotProduct{name}" for name in _MIXED_DOTS]
    ),
}
# Features whose names contain these words stay off. Most change how a driver manages memory, and some
# devices cannot have update-after-bind together with robust buffer access.
_NEVER_ENABLED = ("sparse", "protected", "capturereplay", "multidevice", "updateafterbind", "nulldescriptor")
_BOUNDS_CHECKS = ("robustbuffer", "robustimage", "robustmatrix")


class Features:
    """The extensions and features that a device supports.

    `first` points at a pNext chain that enables them, for VkDeviceCreateInfo. The structs are laid out in one
    array of 32-bit words, because the `vulkan` package does not declare the newer ones.
    """

    def __init__(self, physical: Handle, offered: Collection[str], robust: bool) -> None:
        self.extensions = [name for name in EXTENSIONS if name in offered]
        structs = _CORE + [struct for name in self.extensions if (struct := EXTENSIONS[name])]
        header = ffi.sizeof("VkBaseOutStructure") // 4
        starts = [0, *accumulate(header + len(names) + len(names) % 2 for _, names in structs)]
        self._words = ffi.new("uint32_t[]", starts.pop())
        name_at: dict[int, str] = {}
        for start, struct in zip(starts, structs, strict=True):
            self._words[start] = struct.type
            name_at |= {start + header + index: name for index, name in enumerate(struct.names)}
        self.first = chain(*(ffi.cast("VkBaseInStructure*", self._words + start)[0] for start in starts))
        lib.vkGetPhysicalDeviceFeatures2(physical, ffi.cast("void*", self.first))
        for position, name in name_at.items():
            if any(word in name.lower() for word in _NEVER_ENABLED + (() if robust else _BOUNDS_CHECKS)):
                self._words[position] = False
        self.names = {name for position, name in name_at.items() if self._words[position]}
