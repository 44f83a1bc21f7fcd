#version 460
// A whole network in one kernel. A workgroup owns a tile of TILE_SAMPLES samples. A team of subgroups owns
// OWN_SAMPLES of them and takes them through every layer, so activations stay in registers and shared memory.
// Weights are read through the cache. A team is one subgroup, except in teams.glsl. See docs/mlp-design.md.
#include "fragments.glsl"
#include "bounded.glsl"

layout(constant_id = 11) const uint INPUTS = 1;
layout(constant_id = 12) const uint HIDDEN = 1; // the width of the widest hidden layer
layout(constant_id = 13) const uint OUTPUTS = 1;
layout(constant_id = 14) const uint KINDS_USED = 0; // a bit for each activation that occurs
layout(constant_id = 15) const uint CODES = 0; // four bits for the activation of each layer, if STRAIGHT
layout(constant_id = 16) const bool STRAIGHT = true; // unroll the layers and their output fragments
layout(constant_id = 17) const bool UNROLL = true;   // unroll the inner loops
layout(constant_id = 18) const uint ROWS = 1; // fragments of samples that a team owns
layout(constant_id = 19) const uint X_TYPE = id_f16;
layout(constant_id = 20) const bool KEEP = false;     // store every layer's output
layout(constant_id = 21) const bool LEARN = false;    // run the loss and the backward pass too
layout(constant_id = 22) const bool PREFETCH = false; // load the next tile's inputs during this one
// Loop over the layers, but unroll their output fragments, so no array of matrices is indexed at run time.
layout(constant_id = 23) const bool LEAN = false;
layout(constant_id = 24) const bool TEAMS = false; // train as in teams.glsl, and not as in backward.glsl
layout(constant_id = 25) const bool LAYERS_APART = false; // load a layer's weights only when it starts
const bool UNROLL_OUTPUTS = LEAN ? UNROLL : STRAIGHT;
const bool IN_REGISTERS = BY_LANE && UNROLL_OUTPUTS; // else activations pass through shared memory
const uint OUTPUT_FRAGMENTS = ACROSS * N_PER_SIDE, TEAM = TEAMS ? OUTPUT_FRAGMENTS : 1;
const uint SUBGROUPS = THREADS / LANES;
const uint OWN_SAMPLES = ROWS * MAT_M, TILE_SAMPLES = SUBGROUPS / TEAM * OWN_SAMPLES;
// Teams compute every layer at the full width, which is faster than a branch around each product.
const uint FIRST_ACROSS = TEAMS ? ACROSS : (INPUTS + SIDE - 1) / SIDE;
const uint LAST_ACROSS = TEAMS ? ACROSS : (OUTPUTS + SIDE - 1) / SIDE;

layout(binding = 2) readonly buffer Weights { uvec4 weights[]; };
const uint WEIGHT_PIECES = 4 * LAYERS * (ACROSS + 1) * ACROSS * BLOCK_PIECES;
layout(push_constant) uniform Sizes {
    uint batch, kept_rows;
    uint start;        // the first tile of this dispatch
    float mean_factor; // turns a sum over the batch into a mean
};

// The host always dispatches one workgroup along z, but the driver's compiler cannot know that.
#define OPAQUE_ONE gl_NumWorkGroups.z

// Workaround for NVIDIA 580: a condition that is true for every layer, but that the compiler cannot fold.
// Without a branch around each layer, the driver loads all the layers' weights at once.
#define OPAQUE_TRUE(layer) (layer < OPAQUE_ONE << 10)

// A loop that is unrolled only if the specialisation constant `unrolled` is true. Attributes cannot depend on
// one, so this nests two loops, of which one runs once: the inner loop counts if unrolled, and otherwise the
// outer one, whose opaque bound keeps it rolled. Workaround for NVIDIA 580, which does not unroll a single
// loop that selects between the two bounds.
#define LOOP(i, count, unrolled)                                                                             \
    EACH (i##_from, unrolled ? 1 : count * OPAQUE_ONE)                                                       \
        [[unroll]] for (uint i##_step = 0, i = i##_from; i##_step < (unrolled ? count : 1); i##_step++, i++)

// Calls `run` for each layer. Workaround for NVIDIA 580, which judges a loop too long to unroll before it has
// folded the specialisation constants. Mesa would take up to four times as long to compile the copies.
#if NV
#define IF_LAYER(run, i) if (i < LAYERS) run(i);
#define EACH_LAYER(run)                                                                                      \
    if (STRAIGHT) {                                                                                          \
        IF_LAYER(run, 0) IF_LAYER(run, 1) IF_LAYER(run, 2) IF_LAYER(run, 3)                                  \
        IF_LAYER(run, 4) IF_LAYER(run, 5) IF_LAYER(run, 6) IF_LAYER(run, 7)                                  \
    } else [[dont_unroll]] for (uint i = 0; i < LAYERS * OPAQUE_ONE; i++) run(i)
#else
#define EACH_LAYER(run) LOOP(i, LAYERS, STRAIGHT) run(i)
#endif

// Loops over the fragments in the first `count` blocks of a product's output, and of its summed axis.
#define EACH_OUTPUT(i, count) LOOP(i, OUTPUT_FRAGMENTS, UNROLL_OUTPUTS) if (i < (count) * N_PER_SIDE)
#define EACH_INPUT(i, count) LOOP(i, ACROSS, UNROLL) if (i < (count))

#define KINDS KINDS_USED
#include "mlp_activations.h"
#include "samples.glsl"
#include "lanes.glsl"

uint activation_of(uint layer) { return STRAIGHT ? CODES >> 4 * layer & 15 : layers[layer].activation; }
// The derivatives of identity and ReLU can be read from their outputs.
bool saves_output(uint layer) { return KINDS_USED < 2 << RELU || activation_of(layer) <= RELU; }
uint blocks_in(uint layer) { return layer == 0 ? FIRST_ACROSS : (HIDDEN + SIDE - 1) / SIDE; }
uint blocks_out(uint layer) { return layer == LAYERS - 1 ? LAST_ACROSS : (HIDDEN + SIDE - 1) / SIDE; }

MatrixA operands[ROWS][ACROSS];
// For the backward pass: each hidden layer's pre-activations, or its outputs if `saves_output`.
HalfAccumulator saved[LEARN && !TEAMS ? LAYERS : 1][ROWS][OUTPUT_FRAGMENTS];

// The weights from block `k` of a product's summed axis to fragment `j` of its output.
MatrixB weights_at(uint layer, uint k, uint j, bool transposed) {
    uint first = block_at(layer, 0, 0);
    uint block = transposed ? block_at(0, j / N_PER_SIDE, k) : block_at(0, k, j / N_PER_SIDE);
    if (BY_LANE) {
        uint own = lane_copy_at(first, transposed) + gl_SubgroupInvocationID;
        return as_weights(weights[BOUNDED(own, WEIGHT_PIECES) + f16_copy_at(block, false)]);
    }
    MatrixB right;
    uint at = f16_copy_at(first + block, transposed) + j % N_PER_SIDE * MAT_N * SIDE_PIECES;
    coopMatLoad(right, weights, at, SIDE_PIECES, COLUMN_MAJOR);
    return right;
}

Accumulator biases_at(uint layer, uint j) {
    Accumulator biases;
    uint at = f16_copy_at(block_at(layer, BIASES, j / N_PER_SIDE), false) + j % N_PER_SIDE * N_QUADS;
    coopMatLoad(biases, weights, at, 0, ROW_MAJOR);
    return biases;
}

HalfAccumulator activated(uint kind, Accumulator z) {
    EACH_ELEMENT (e, z) z[e] = activate(kind, z[e]);
    return HalfAccumulator(z);
}

void load_operands(uint count, uint start) {
    EACH (i, ROWS) EACH_INPUT (k, count)
        coopMatLoad(operands[i][k], staged, own_row(i * MAT_M) + start + k * SIDE_PIECES, PITCH, ROW_MAJOR);
}

// Runs one layer, and leaves its outputs in `operands` for the next. The last layer leaves them in `staged`
// instead: in training, as f32 pre-activations.
void forward(uint layer, bool last) {
    bool through_shared = !IN_REGISTERS || KEEP || last;
    HalfAccumulator outputs[ROWS][OUTPUT_FRAGMENTS];
    if (through_shared) subgroupBarrier();
    EACH_OUTPUT (j, blocks_out(layer)) {
        Accumulator z[ROWS];
        z[0] = biases_at(layer, j);
        EACH (i, ROWS) z[i] = z[0];
        EACH_INPUT (k, blocks_in(layer)) {
            MatrixB right = weights_at(layer, k, j, false);
            EACH (i, ROWS) z[i] = coopMatMulAdd(operands[i][k], right, z[i]);
        }
        EACH (i, ROWS) if (LEARN && last) {
            coopMatStore(z[i], staged, quads_at(i, j), PITCH, ROW_MAJOR);
        } else {
            HalfAccumulator result = activated(activation_of(layer), z[i]);
            if (IN_REGISTERS) outputs[i][j] = result;
            if (LEARN) saved[layer][i][j] = saves_output(layer) ? result : HalfAccumulator(z[i]);
            if (through_shared) coopMatStore(result, staged, pieces_at(i, j), PITCH, ROW_MAJOR);
        }
    }
    if (through_shared) subgroupBarrier();
    if (last) return;
    if (!IN_REGISTERS) load_operands(blocks_out(layer), 0);
    else EACH (i, ROWS) EACH_OUTPUT (j, blocks_out(layer)) operands[i][j] = as_operand(outputs[i][j]);
}

void forward_and_keep(uint layer) {
    if (!(PREFETCH || LAYERS_APART) || OPAQUE_TRUE(layer)) forward(layer, layer == LAYERS - 1);
    if (KEEP) store_outputs(kept_rows * layers[layer].earlier_outputs, layers[layer].outputs);
}

#include "deltas.glsl"
#include "backward.glsl"
#include "teams.glsl"

void main() {
    if (BY_LANE && batch == 0) { // the host asks for the layout
        report_layout();
        return;
    }
    uint groups = gl_NumWorkGroups.x * gl_NumWorkGroups.y;
    first_sample = workgroup_index() * TILE_SAMPLES + FIRST_ROW;
    if (PREFETCH) fetch_inputs(0);
    for (uint tile = start + workgroup_index(); tile * TILE_SAMPLES < batch; tile += groups) {
        first_sample = tile * TILE_SAMPLES + FIRST_ROW;
        stage_inputs();
        if (PREFETCH) fetch_inputs(groups * TILE_SAMPLES);
        team_barrier();
        if (TEAMS) {
            train_in_teams();
            break; // the host dispatches a workgroup for each tile
        }
        load_operands(FIRST_ACROSS, 0);
#if NV // Workaround for RADV, whose compiler crashes on this branch even if it is never taken.
        if (LEAN && IN_REGISTERS && !KEEP) { // with the last layer apart, the loop has no branches
            [[dont_unroll]] for (uint i = 0; i < (LAYERS - 1) * OPAQUE_ONE; i++) forward(i, false);
            forward(LAYERS - 1, true);
        } else
#endif
            EACH_LAYER(forward_and_keep);
        first_tile = tile < groups;
        if (LEARN) backward();
        else if (!KEEP) store_outputs(0, OUTPUTS);
        if (!LEARN && !PREFETCH) return; // likewise
    }
    if (LEARN) store_loss();
}
