// How the fused kernels store a network. Every layer is padded to WIDTH x WIDTH, and cut into blocks of
// SIDE x SIDE. The device multiplies fragments, MAT_M x SIDE by SIDE x MAT_N, where both sizes divide SIDE.
// With square matrices, a block is one fragment.
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#define ENABLE_F16_ROUNDING
#include <vkiln/prelude.glsl>

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 32;
layout(constant_id = 1) const uint LANES = 32; // the subgroup size
layout(constant_id = 2) const uint SIDE = 16;
layout(constant_id = 3) const uint WIDTH = 16;
// Whether to use lanes.glsl, and so a copy of the weights in the order in which invocations hold them.
layout(constant_id = 4) const bool BY_LANE = false;
layout(constant_id = 5) const uint M_PER_SIDE = 1;
layout(constant_id = 6) const uint N_PER_SIDE = 1;
layout(constant_id = 10) const uint LAYERS = 1;
const uint MAT_M = SIDE / M_PER_SIDE, MAT_N = SIDE / N_PER_SIDE;
const uint ACROSS = WIDTH / SIDE; // blocks along one side of a layer
const uint SIDE_PIECES = SIDE / 8, SIDE_QUADS = SIDE / 4; // 16 bytes are a piece of f16, or a quad of f32
const uint M_PIECES = MAT_M / 8, N_PIECES = MAT_N / 8, N_QUADS = MAT_N / 4;
const uint ROW_PIECES = WIDTH / 8, BLOCK_PIECES = SIDE * SIDE_PIECES, BLOCK_QUADS = SIDE * SIDE_QUADS;

struct Layer {
    uint activation, inputs, outputs, earlier_outputs; // the last is the sum of the earlier layers' widths
};
layout(binding = 0) readonly buffer Layers { Layer layers[]; };

#include "matrices.glsl"
#define EACH_ELEMENT(i, matrix) [[unroll]] for (int i = 0; i < matrix.length(); i++)

// A block has a row for each input and a column for each output. `from` and `to` count blocks along
// those axes. One more row of blocks, at from == BIASES, repeats the biases in every row. Parameters and
// gradients both have this layout.
const uint BIASES = ACROSS;
uint block_at(uint layer, uint from, uint to) { return (layer * (ACROSS + 1) + from) * ACROSS + to; }

// Where a fragment of a partial gradient starts. `from` and `to` count fragments.
uint gradient_at(uint part, uint layer, uint from, uint to) {
    uint block = block_at(part * LAYERS + layer, from / M_PER_SIDE, to / N_PER_SIDE);
    return block * BLOCK_QUADS + from % M_PER_SIDE * MAT_M * SIDE_QUADS + to % N_PER_SIDE * N_QUADS;
}

// The kernels multiply by an f16 copy of the f32 master weights. It holds each block twice, column-major: as
// it is, and transposed for the backward pass. A block of biases stays f32, and so fills both places.
uint f16_copy_at(uint block, bool transposed) { return (2 * block + uint(transposed)) * BLOCK_PIECES; }
// With BY_LANE, a second copy follows the first.
uint lane_copy_at(uint block, bool transposed) {
    return f16_copy_at(block_at(LAYERS, 0, 0) + block, transposed);
}
