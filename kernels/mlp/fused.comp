#version 460
// A whole network in one kernel. A subgroup owns ROWS fragments of samples and takes them through every
// layer, so activations never leave the chip. Weights come through the cache. See docs/mlp-design.md.
#if NV
#extension GL_NV_cooperative_matrix2 : require
#endif
#include "fragments.glsl"

layout(constant_id = 10) const uint LAYERS = 1;
layout(constant_id = 11) const uint INPUTS = 1;
layout(constant_id = 12) const uint HIDDEN = 1; // the widest layer in between
layout(constant_id = 13) const uint OUTPUTS = 1;
layout(constant_id = 14) const uint KINDS_USED = 0;
layout(constant_id = 15) const uint CODES = 0; // four bits for the activation of each layer, if STRAIGHT
layout(constant_id = 16) const bool STRAIGHT = true; // unroll layers and results, which takes many registers
layout(constant_id = 17) const bool UNROLL = true;   // unroll the inner loops
layout(constant_id = 18) const uint ROWS = 1;
layout(constant_id = 19) const uint X_TYPE = id_f16;
layout(constant_id = 20) const bool KEEP = false;
layout(constant_id = 21) const bool LEARN = false;
layout(constant_id = 22) const bool PREFETCH = false; // load the next tile's inputs during this one
const uint SUBGROUPS = THREADS / LANES, OWN_SAMPLES = ROWS * SIDE, TILE_SAMPLES = SUBGROUPS * OWN_SAMPLES;
const bool IN_REGISTERS = NV == 1 && STRAIGHT; // how one layer's outputs reach the next
const uint FIRST_ACROSS = (INPUTS + SIDE - 1) / SIDE, LAST_ACROSS = (OUTPUTS + SIDE - 1) / SIDE;

layout(binding = 2) readonly buffer Weights { uvec4 weights[]; };
layout(push_constant) uniform Sizes { uint batch, kept_rows; };

// One of the two loops has a single turn. The number of groups along z is 1, but keeps a driver from
// unrolling the outer one. A single loop with such a count is not unrolled even when it should be.
#define LOOP(i, count, unrolled)                                                                             \
    EACH (i##_from, unrolled ? 1 : count * gl_NumWorkGroups.z)                                               \
        [[unroll]] for (uint i##_turn = 0, i = i##_from; i##_turn < (unrolled ? count : 1); i##_turn++, i++)
#define EACH_LAYER(i) LOOP(i, LAYERS, STRAIGHT)
#define EACH_RESULT(i, count) LOOP(i, ACROSS, STRAIGHT) if (i < (count))
#define EACH_OPERAND(i, count) LOOP(i, ACROSS, UNROLL) if (i < (count))
#define EACH_ELEMENT(i, matrix) [[unroll]] for (int i = 0; i < matrix.length(); i++)

#define KINDS KINDS_USED
#include "mlp_activations.h"
#include "samples.glsl"

Left operands[ROWS][ACROSS];
// What the way back needs of each layer: its sums before activation, or its outputs where those say as much.
Halves remembered[LEARN ? LAYERS : 1][ROWS][ACROSS];

uint kind_of(uint layer) { return STRAIGHT ? CODES >> 4 * layer & 15 : layers[layer].activation; }
bool output_suffices(uint layer) { return kind_of(layer) <= RELU; }
uint fragments_in(uint layer) { return layer == 0 ? FIRST_ACROSS : (HIDDEN + SIDE - 1) / SIDE; }
uint fragments_out(uint layer) { return layer == LAYERS - 1 ? LAST_ACROSS : (HIDDEN + SIDE - 1) / SIDE; }

Right weights_at(uint fragment, bool transposed) {
    Right right;
    if (BY_LANE) {
        uvec4 piece = weights[copy_at(fragment, transposed) + gl_SubgroupInvocationID];
        EACH (e, 8) right[e] = unpackFloat2x16(piece[e / 2])[e % 2];
    } else coopMatLoad(right, weights, copy_at(fragment, transposed), SIDE_PIECES, BY_COLUMNS);
    return right;
}

Halves activated(uint kind, Sums z) {
    EACH_ELEMENT (e, z) z[e] = activate(kind, z[e]);
    return Halves(z);
}

void load_operands(uint count, uint start) {
    EACH (i, ROWS) EACH_OPERAND (k, count)
        coopMatLoad(operands[i][k], staged, own_row(i * SIDE) + start + k * SIDE_PIECES, PITCH, BY_ROWS);
}

// Leaves the outputs in `operands`. The last layer's are staged instead: in training as f32, not yet activated.
void forward(uint layer) {
    bool last = layer == LAYERS - 1, through_shared = !IN_REGISTERS || KEEP || last;
    Halves outputs[ROWS][ACROSS];
    if (through_shared) subgroupBarrier();
    EACH_RESULT (j, fragments_out(layer)) {
        Sums z[ROWS];
        coopMatLoad(z[0], weights, copy_at(fragment_at(layer, BIASES, j), false), 0, BY_ROWS);
        EACH (i, ROWS) z[i] = z[0];
        EACH_OPERAND (k, fragments_in(layer)) {
            Right right = weights_at(fragment_at(layer, k, j), false);
            EACH (i, ROWS) z[i] = coopMatMulAdd(operands[i][k], right, z[i]);
        }
        EACH (i, ROWS) if (LEARN && last) {
            coopMatStore(z[i], staged, own_row(i * SIDE) + j * SIDE_QUADS, PITCH, BY_ROWS);
        } else {
            Halves result = activated(kind_of(layer), z[i]);
            if (IN_REGISTERS) outputs[i][j] = result;
            if (LEARN) remembered[layer][i][j] = output_suffices(layer) ? result : Halves(z[i]);
            if (through_shared) coopMatStore(result, staged, own_row(i * SIDE) + j * SIDE_PIECES, PITCH, BY_ROWS);
        }
    }
    if (through_shared) subgroupBarrier();
    if (last) return;
#if NV
    if (IN_REGISTERS) EACH (i, ROWS) EACH_RESULT (j, fragments_out(layer)) operands[i][j] = Left(outputs[i][j]);
#endif
    if (!IN_REGISTERS) load_operands(fragments_out(layer), 0);
}

#include "backward.glsl"

void main() {
    uint groups = gl_NumWorkGroups.x * gl_NumWorkGroups.y;
    first_sample = workgroup_index() * TILE_SAMPLES + gl_SubgroupID * OWN_SAMPLES;
    if (PREFETCH) fetch_inputs(0);
    for (uint tile = workgroup_index(); tile * TILE_SAMPLES < batch; tile += groups) {
        first_sample = tile * TILE_SAMPLES + gl_SubgroupID * OWN_SAMPLES;
        stage_inputs();
        if (PREFETCH) fetch_inputs(groups * TILE_SAMPLES);
        subgroupBarrier();
        load_operands(FIRST_ACROSS, 0);
        EACH_LAYER (layer) {
            // Always true. The branch stops a driver from loading every layer's weights at once.
            if (!PREFETCH || layer < gl_NumWorkGroups.z << 10) forward(layer);
            if (KEEP) store_outputs(kept_rows * layers[layer].earlier_outputs, layers[layer].outputs);
        }
        if (LEARN) learn(tile < groups);
        else if (!KEEP) store_outputs(0, OUTPUTS);
        if (!LEARN && !PREFETCH) return; // such a launch has a workgroup for each tile
    }
    if (LEARN) store_loss();
}
