#version 460
// The cooperative-matrix ceiling. Each subgroup holds SIDE fragments of each operand in registers,
// adds all their products to SIDE × SIDE sums `turns` times, and stores the total of those sums.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

const uint SIDE = 2;

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint M = 16;
layout(constant_id = 2) const uint N = 16;
layout(constant_id = 3) const uint K = 16;
layout(binding = 0) readonly buffer Left { T left[]; };
layout(binding = 1) readonly buffer Right { T right[]; };
layout(binding = 2) writeonly buffer Totals { SUM totals[]; };
layout(push_constant) uniform Arguments { uint turns; };

#define Sums coopmat<SUM, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

void main() {
  coopmat<T, gl_ScopeSubgroup, M, K, gl_MatrixUseA> a[SIDE];
  coopmat<T, gl_ScopeSubgroup, K, N, gl_MatrixUseB> b[SIDE];
  Sums sums[SIDE * SIDE];
  [[unroll]] for (uint i = 0; i < SIDE; i++) {
    coopMatLoad(a[i], left, i * M * K, K, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b[i], right, i * K * N, K, gl_CooperativeMatrixLayoutColumnMajor);
  }
  [[unroll]] for (uint i = 0; i < SIDE * SIDE; i++) sums[i] = Sums(0);

  for (uint repeat = 0; repeat < turns; repeat++)
    [[unroll]] for (uint i = 0; i < SIDE * SIDE; i++)
      sums[i] = coopMatMulAdd(a[i / SIDE], b[i % SIDE], sums[i]);

  [[unroll]] for (uint i = 1; i < SIDE * SIDE; i++) sums[0] += sums[i];
  uint subgroup = gl_WorkGroupID.x * gl_NumSubgroups + gl_SubgroupID;
  coopMatStore(sums[0], totals, subgroup * M * N, N, gl_CooperativeMatrixLayoutRowMajor);
}
