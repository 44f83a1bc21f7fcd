// How the fused kernels store a network. Every layer is padded to WIDTH x WIDTH, and cut into fragments:
// cooperative matrices of SIDE x SIDE.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#define ENABLE_F16_ROUNDING
#include <vkiln/prelude.glsl>

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 32;
layout(constant_id = 1) const uint LANES = 32; // the subgroup size
layout(constant_id = 2) const uint SIDE = 16;
layout(constant_id = 3) const uint WIDTH = 16;
// Whether the f16 weights are stored in the order in which a subgroup's invocations hold them. Each
// invocation then reads its part of a fragment with one 16-byte load.
layout(constant_id = 4) const bool BY_LANE = false;
const uint ACROSS = WIDTH / SIDE; // fragments along one side of a layer
const uint SIDE_PIECES = SIDE / 8, SIDE_QUADS = SIDE / 4; // 16 bytes are a piece of f16, or a quad of f32
const uint FRAGMENT_PIECES = SIDE * SIDE_PIECES, FRAGMENT_QUADS = SIDE * SIDE_QUADS;

struct Layer {
    uint activation, inputs, outputs, earlier_outputs; // the last is the sum of the earlier layers' widths
};
layout(binding = 0) readonly buffer Layers { Layer layers[]; };

#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB>
#define Accumulator coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define HalfAccumulator coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

// A fragment has a row for each input and a column for each output. `from` and `to` count fragments along
// those axes. One more row of fragments, at from == BIASES, repeats the biases in every row. Parameters and
// gradients both have this layout.
const uint BIASES = ACROSS;
uint fragment_at(uint layer, uint from, uint to) { return (layer * (ACROSS + 1) + from) * ACROSS + to; }

// The kernels multiply by an f16 copy of the f32 master weights. It holds each fragment twice: as it is, and
// transposed for the backward pass. A fragment of biases stays f32, and so fills both places.
uint f16_copy_at(uint fragment, bool transposed) {
    return (2 * fragment + uint(transposed)) * FRAGMENT_PIECES;
}
