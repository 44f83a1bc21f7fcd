// The cooperative matrices of a product of MAT_M x MAT_N x SIDE. Tests replace this file with an emulation.
#extension GL_KHR_cooperative_matrix : require

#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, MAT_M, SIDE, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, SIDE, MAT_N, gl_MatrixUseB>
#define Accumulator coopmat<float, gl_ScopeSubgroup, MAT_M, MAT_N, gl_MatrixUseAccumulator>
#define HalfAccumulator coopmat<float16_t, gl_ScopeSubgroup, MAT_M, MAT_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
