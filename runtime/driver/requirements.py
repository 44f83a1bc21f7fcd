"""What a module asks of a device, by the names that the Vulkan specification uses."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from vkiln.runtime.reflection import EntryPoint, Module

if TYPE_CHECKING:  # it loads Vulkan, which exporting must not
    from vkiln.runtime.driver.info import DeviceInfo

ADDRESSES, COOPERATIVE_MATRIX, COOPERATIVE_MATRIX_NV = 5347, 6022, 5357
# SPIR-V capabilities that are not checked here. 4464 to 4468 are float controls, which are checked by
# execution mode. Every Vulkan 1.2 device has the rest, though each image format is checked when it is bound.
_NEED_NO_FEATURE = {0, 1, 40, 43, 44, 46, 47, 49, 50, 51, 71, 4437, *range(4464, 4469)}
# For each other capability, the features that allow it. Any one of them is enough.
_CAPABILITIES = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    11: "shaderInt64",
    12: "shaderBufferInt64Atomics shaderSharedInt64Atomics",
    22: "shaderInt16",
    25: "shaderImageGatherExtended",
    27: "shaderStorageImageMultisample",
    28: "shaderUniformBufferArrayDynamicIndexing",
    29: "shaderSampledImageArrayDynamicIndexing",
    30: "shaderStorageBufferArrayDynamicIndexing",
    31: "shaderStorageImageArrayDynamicIndexing",
    34: "imageCubeArray",
    39: "shaderInt8",
    42: "shaderResourceMinLod",
    45: "imageCubeArray",
    48: "shaderStorageImageMultisample",
    55: "shaderStorageImageReadWithoutFormat",
    56: "shaderStorageImageWriteWithoutFormat",
    61: "subgroupBasic",
    62: "subgroupVote",
    63: "subgroupArithmetic",
    64: "subgroupBallot",
    65: "subgroupShuffle",
    66: "subgroupShuffleRelative",
    67: "subgroupClustered",
    68: "subgroupQuad",
    4212: "shaderFloat8",
    4213: "shaderFloat8CooperativeMatrix",
    4229: "shaderFloat4",
    4232: "VK_EXT_shader_ocp_microscaling_types",
    4423: "VK_EXT_shader_subgroup_ballot",
    4428: "workgroupMemoryExplicitLayout",
    4429: "workgroupMemoryExplicitLayout8BitAccess",
    4430: "workgroupMemoryExplicitLayout16BitAccess",
    4431: "VK_EXT_shader_subgroup_vote",
    4433: "storageBuffer16BitAccess",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4441: "variablePointersStorageBuffer",
    4442: "variablePointers",
    4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    5055: "shaderSubgroupClock shaderDeviceClock",
    5116: "shaderBFloat16Type",
    5117: "shaderBFloat16DotProduct",
    5118: "shaderBFloat16CooperativeMatrix",
    5297: "VK_NV_shader_subgroup_partitioned",
    5301: "descriptorIndexing shaderStorageBufferArrayNonUniformIndexing",
    5302: "runtimeDescriptorArray",
    5304: "shaderUniformTexelBufferArrayDynamicIndexing",
    5305: "shaderStorageTexelBufferArrayDynamicIndexing",
    5306: "shaderUniformBufferArrayNonUniformIndexing",
    5307: "shaderSampledImageArrayNonUniformIndexing",
    5308: "shaderStorageBufferArrayNonUniformIndexing",
    5309: "shaderStorageImageArrayNonUniformIndexing",
    5311: "shaderUniformTexelBufferArrayNonUniformIndexing",
    5312: "shaderStorageTexelBufferArrayNonUniformIndexing",
    5345: "vulkanMemoryModel",
    5346: "vulkanMemoryModelDeviceScope",
    ADDRESSES: "bufferDeviceAddress",
    COOPERATIVE_MATRIX_NV: "cooperativeMatrixNV",
    5373: "shaderSMBuiltins",
    5394: "cooperativeVector",
    5404: "shaderFloat16VectorAtomics",
    5430: "cooperativeMatrixReductions",
    5431: "cooperativeMatrixConversions",
    5432: "cooperativeMatrixPerElementOperations",
    5433: "cooperativeMatrixTensorAddressing",
    5434: "cooperativeMatrixBlockLoads",
    5435: "cooperativeVectorTraining",
    5439: "cooperativeMatrixTensorAddressing",
    5447: "cooperativeMatrixDecodeVector",
    5612: "shaderBufferFloat32AtomicMinMax shaderSharedFloat32AtomicMinMax shaderImageFloat32AtomicMinMax",
    5613: "shaderBufferFloat64AtomicMinMax shaderSharedFloat64AtomicMinMax",
    5616: "shaderBufferFloat16AtomicMinMax shaderSharedFloat16AtomicMinMax",
    5629: "shaderExpectAssume",
    **dict.fromkeys(range(6016, 6020), "shaderIntegerDotProduct"),
    COOPERATIVE_MATRIX: "cooperativeMatrix",
    6024: "shaderReplicatedComposites",
    6026: "shaderSubgroupRotate",
    6029: "shaderFloatControls2",
    6033: "shaderBufferFloat32AtomicAdd shaderSharedFloat32AtomicAdd shaderImageFloat32AtomicAdd",
    6034: "shaderBufferFloat64AtomicAdd shaderSharedFloat64AtomicAdd",
    6095: "shaderBufferFloat16AtomicAdd shaderSharedFloat16AtomicAdd",
    6912: "shaderMixedFloatDotProductFloat16AccFloat32",
}
# The SPIR-V extensions that come with no capability of their own.
_EXTENSIONS = {
    "SPV_KHR_maximal_reconvergence": "shaderMaximalReconvergence",
    "SPV_KHR_subgroup_uniform_control_flow": "shaderSubgroupUniformControlFlow",
    "SPV_AMD_gcn_shader": "VK_AMD_gcn_shader",
    "SPV_AMD_shader_ballot": "VK_AMD_shader_ballot",
    "SPV_AMD_shader_trinary_minmax": "VK_AMD_shader_trinary_minmax",
}
# The extensions that need nothing beyond their capabilities, without "SPV_". Any other is refused.
_KNOWN_EXTENSIONS = """
    AMD_gpu_shader_half_float AMD_gpu_shader_int16 EXT_descriptor_indexing EXT_float8
    EXT_physical_storage_buffer EXT_replicated_composites EXT_shader_atomic_float16_add
    EXT_shader_atomic_float_add EXT_shader_atomic_float_min_max GOOGLE_decorate_string
    GOOGLE_hlsl_functionality1 GOOGLE_user_type KHR_16bit_storage KHR_8bit_storage KHR_bfloat16
    KHR_cooperative_matrix KHR_device_group KHR_expect_assume KHR_float_controls KHR_float_controls2
    KHR_integer_dot_product KHR_no_integer_wrap_decoration KHR_non_semantic_info KHR_physical_storage_buffer
    KHR_relaxed_extended_instruction KHR_shader_ballot KHR_shader_clock KHR_storage_buffer_storage_class
    KHR_subgroup_rotate KHR_subgroup_vote KHR_terminate_invocation KHR_variable_pointers
    KHR_vulkan_memory_model KHR_workgroup_memory_explicit_layout NV_cooperative_matrix
    NV_cooperative_matrix2 NV_cooperative_vector NV_shader_atomic_fp16_vector NV_shader_sm_builtins
    NV_shader_subgroup_partitioned NV_tensor_addressing NV_cooperative_matrix_decode_vector
    EXT_ocp_microscaling_types VALVE_mixed_float_dot_product
"""
# The float modes that may differ between widths only as far as a property allows.
_INDEPENDENCE = {"Denorm": "denorm_behavior_independence", "RoundingMode": "rounding_mode_independence"}
_TIED_WIDTHS = {0: ("16", "64"), 1: (), 2: ("16", "32", "64")}  # by VkShaderFloatControlsIndependence


def needs(module: Module) -> Iterator[list[str]]:
    """Yield each requirement of a module, as a list of features of which any one meets it."""
    for capability in module.capabilities:
        if capability in _CAPABILITIES:
            yield _CAPABILITIES[capability].split()
        elif capability not in _NEED_NO_FEATURE:
            yield [f"SPIR-V capability {capability}"]
    for name in module.extensions:
        if name.removeprefix("SPV_") not in _KNOWN_EXTENSIONS.split():
            yield [_EXTENSIONS.get(name, name)]
    yield from ([feature] for feature in module.features)
    yield from ([f"shader{mode}"] for entry in module.entry_points for mode in entry.float_modes)


def _independent_modes(entry: EntryPoint, info: "DeviceInfo") -> Iterator[str]:
    for family, name in _INDEPENDENCE.items():
        modes = {mode[:-2] for mode in entry.float_modes if mode.startswith(family)}
        if len(modes) > 1:
            tied = _TIED_WIDTHS[getattr(info.limits, name)]
            if (
                len({mode[:-2] for mode in entry.float_modes if mode[:-2] in modes and mode.endswith(tied)})
                > 1
            ):
                yield f"{family} modes that differ between float widths"


def missing(module: Module, info: "DeviceInfo") -> list[str]:
    """Name what the module needs and the device lacks."""
    offered = info.features | info.extensions
    lacking = [choices[0] for choices in needs(module) if offered.isdisjoint(choices)]
    lacking += [mode for entry in module.entry_points for mode in _independent_modes(entry, info)]
    if module.version > ((1, 6) if info.api_version >= (1, 3) else (1, 5)):
        lacking.append("SPIR-V {}.{}".format(*module.version))
    return list(dict.fromkeys(lacking))
