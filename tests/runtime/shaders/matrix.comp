#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
// One subgroup squares a matrix.

layout(local_size_x_id = 0) in;
layout(binding = 0) readonly buffer Input { float16_t x[]; };
layout(binding = 1) writeonly buffer Output { float y[]; };

void main() {
  coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA> a;
  coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB> b;
  coopMatLoad(a, x, 0, SIDE, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(b, x, 0, SIDE, gl_CooperativeMatrixLayoutRowMajor);
  coopMatStore(coopMatMulAdd(a, b, coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>(0)),
               y, 0, SIDE, gl_CooperativeMatrixLayoutRowMajor);
}
