// How the fused kernels hold a network: in square fragments, as if every layer were WIDTH wide.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#define ENABLE_F16_ROUNDING
#include <vkiln/prelude.glsl>

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 32;
layout(constant_id = 1) const uint LANES = 32;
layout(constant_id = 2) const uint SIDE = 16;
layout(constant_id = 3) const uint WIDTH = 16;
// Whether f16 weights lie as the lanes hold them, 16 bytes each, so that a fragment is one load.
layout(constant_id = 4) const bool BY_LANE = false;
const uint ACROSS = WIDTH / SIDE;
const uint SIDE_PIECES = SIDE / 8, SIDE_QUADS = SIDE / 4; // 16 bytes are a piece of f16, or a quad of f32
const uint FRAGMENT_PIECES = SIDE * SIDE_PIECES, FRAGMENT_QUADS = SIDE * SIDE_QUADS;

struct Layer {
    uint activation, inputs, outputs, earlier_outputs;
};
layout(binding = 0) readonly buffer Layers { Layer layers[]; };

#define Left coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define Halves coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

// A fragment has a row for each input and a column for each output. After a layer's inputs comes one more
// fragment, with the biases in every row. Parameters and their gradients both lie this way.
const uint BIASES = ACROSS;
uint fragment_at(uint layer, uint from, uint to) { return (layer * (ACROSS + 1) + from) * ACROSS + to; }

// The working copy holds weights twice in f16: as they are, then transposed for the way back. Biases stay f32.
uint copy_at(uint fragment, bool transposed) { return (2 * fragment + uint(transposed)) * FRAGMENT_PIECES; }
