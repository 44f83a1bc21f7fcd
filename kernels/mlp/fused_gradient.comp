#version 460
// The weight gradients, from the inputs and deltas that teams.glsl has recorded. A workgroup sums one layer's
// products over some of the tiles. A subgroup owns SPAN fragments in one column of the gradient.
#include "fragments.glsl"
#include "records.glsl"

layout(constant_id = 11) const uint TILE_SAMPLES = 16;
layout(constant_id = 12) const uint SPAN = 1;

layout(binding = 6) buffer Gradients { vec4 gradients[]; };
layout(binding = 8) readonly buffer Records { uvec4 records[]; };
layout(binding = 10) readonly buffer Scales { float scales[]; };
layout(push_constant) uniform Tiles {
    uint tiles;
    uint adds; // whether the partial gradients hold the sums of earlier tiles
};

// A row holds a sample's inputs, and its deltas after them.
const uint PITCH = 2 * ROW_PIECES | 1, PIECES = TILE_SAMPLES * ROW_PIECES;
const uint LOADS = (PIECES + THREADS - 1) / THREADS;
shared uvec4 staged[TILE_SAMPLES * PITCH];

uvec4 fetched[2][LOADS];

#define EACH_PIECE(record, i)                                                                                \
    EACH (record, 2) EACH (n, LOADS)                                                                         \
        [[unroll]] for (uint once = 0, i = n * THREADS + gl_LocalInvocationIndex; once < 1; once++)          \
            if (PIECES % THREADS == 0 || i < PIECES)

// Loads the first `blocks` of each row of the inputs and of the deltas. The rest is padding.
void fetch(uint tile, uint layer, uvec2 blocks) {
    EACH_PIECE (record, i) if (i % ROW_PIECES < blocks[record] * SIDE_PIECES)
        fetched[record][n] = records[record_at(tile, layer, record) * PIECES + i];
}

void store(Accumulator total, uint at) {
    Accumulator earlier = Accumulator(0);
    if (adds != 0) coopMatLoad(earlier, gradients, at, SIDE_QUADS, ROW_MAJOR);
    coopMatStore(earlier + total, gradients, at, SIDE_QUADS, ROW_MAJOR);
}

void main() {
    uint layer = gl_WorkGroupID.y, part = gl_WorkGroupID.z, parts = gl_NumWorkGroups.z;
    uvec2 blocks = (uvec2(layers[layer].inputs, layers[layer].outputs) + SIDE - 1) / SIDE;
    uint rows = blocks.x * M_PER_SIDE, columns = blocks.y * N_PER_SIDE;
    uint first_job = gl_WorkGroupID.x * (THREADS / LANES), job = first_job + gl_SubgroupID;
    if (first_job / columns * SPAN >= rows) return;
    uint from = job / columns * SPAN, to = job % columns;

    Accumulator totals[SPAN], bias_total = Accumulator(0);
    EACH (k, SPAN) totals[k] = Accumulator(0);
    fetch(part, layer, blocks);
    for (uint tile = part; tile < tiles; tile += parts) {
        float scale = scales[tile * LAYERS + layer];
        barrier();
        EACH_PIECE (record, i)
            staged[i / ROW_PIECES * PITCH + record * ROW_PIECES + i % ROW_PIECES] = fetched[record][n];
        barrier();
        if (tile + parts < tiles) fetch(tile + parts, layer, blocks);
        if (from >= rows) continue;
        Accumulator sums[SPAN], bias_sum = Accumulator(0);
        EACH (k, SPAN) sums[k] = Accumulator(0);
        EACH (i, TILE_SAMPLES / SIDE) {
            MatrixB deltas;
            coopMatLoad(deltas, staged, i * SIDE * PITCH + ROW_PIECES + to * N_PIECES, PITCH, ROW_MAJOR);
            EACH (k, SPAN) {
                MatrixA inputs;
                coopMatLoad(inputs, staged, i * SIDE * PITCH + (from + k) * M_PIECES, PITCH, COLUMN_MAJOR);
                sums[k] = coopMatMulAdd(inputs, deltas, sums[k]);
            }
            bias_sum = coopMatMulAdd(MatrixA(1), deltas, bias_sum); // a bias is a weight whose input is 1
        }
        EACH (k, SPAN) totals[k] = totals[k] + sums[k] * scale;
        bias_total = bias_total + bias_sum * scale;
    }
    EACH (k, SPAN) if (from + k < rows) store(totals[k], gradient_at(part, layer, from + k, to));
    if (from == 0) store(bias_total, gradient_at(part, layer, BIASES * M_PER_SIDE, to));
}
