// The loss and the backward pass of fused.comp. A layer's deltas are the gradient of the loss with respect to
// its pre-activations.
//
// A weight gradient sums over all of a workgroup's samples, so deltas and inputs pass through shared memory.
// Each subgroup owns some fragments of a layer's gradient, and adds them to its workgroup's partial gradient.
#include "mlp_losses.h"

layout(constant_id = 30) const uint LOSS = MSE;
layout(constant_id = 31) const uint TARGET_TYPE = id_f16;
layout(constant_id = 32) const uint SPAN = 1; // fragments of a gradient that share one load of deltas
layout(constant_id = 33) const bool INPUT_GRADIENT = false;

layout(binding = 5) readonly buffer Target { uint target[]; };
layout(binding = 6) buffer Gradients { vec4 gradients[]; };
layout(binding = 7) writeonly buffer Losses { float losses[]; };
layout(binding = 9) writeonly buffer InputGradient { float input_gradient[]; };

shared Softmax softmaxes[LEARN && LOSS == CROSS_ENTROPY ? TILE_SAMPLES : 1];
shared float subgroup_maxima[SUBGROUPS];

Accumulator deltas[ROWS][OUTPUT_FRAGMENTS];
float own_loss = 0; // this invocation's part of the loss
bool first_tile;    // of this workgroup, whose partial gradient is then uninitialised

float target_at(uint row, uint column) {
    uint word = target[target_word(TARGET_TYPE, sample_at(row), column, OUTPUTS)];
    return target_in(word, TARGET_TYPE, sample_at(row), column, OUTPUTS);
}

// Computes the softmax statistics of each of the subgroup's samples.
void find_softmaxes(uint kind) {
    for (uint row = gl_SubgroupInvocationID; row < OWN_SAMPLES; row += LANES) {
        Softmax softmax = empty_softmax();
        for (uint column = 0; column < OUTPUTS; column++) {
            float z = float_of(staged[own_row(row) + column / 4][column % 4]);
            softmax = softmax_add(softmax, activate(kind, z), target_at(row, column));
        }
        softmaxes[gl_SubgroupID * OWN_SAMPLES + row] = softmax;
    }
    subgroupBarrier();
}

// Turns the staged pre-activations into the last layer's deltas, and adds to `own_loss`.
void apply_loss(uint kind) {
    const uint QUADS = LAST_ACROSS * SIDE_QUADS, ITEMS = OWN_SAMPLES * QUADS;
    if (LOSS == CROSS_ENTROPY) find_softmaxes(kind);
    float total = 0;
    EACH_ITEM (i, ITEMS) {
        uint row = i / QUADS, quad = i % QUADS;
        Softmax softmax = LOSS == CROSS_ENTROPY ? softmaxes[gl_SubgroupID * OWN_SAMPLES + row] : Softmax(0);
        vec4 z = float_of(staged[own_row(row) + quad]), delta;
        EACH (e, 4) {
            float result = activate(kind, z[e]), expected = target_at(row, min(4 * quad + e, OUTPUTS - 1));
            bool exists = first_sample + row < batch && 4 * quad + e < OUTPUTS;
            total += exists ? loss_term(LOSS, result, expected, softmax) : 0;
            delta[e] =
                exists ? loss_gradient(LOSS, result, expected, softmax) * derivative_of(kind, z[e]) : 0;
        }
        staged[own_row(row) + quad] = bits_of(delta);
    }
    own_loss += total;
    subgroupBarrier();
    EACH (i, ROWS) EACH_OUTPUT (j, LAST_ACROSS)
        coopMatLoad(deltas[i][j], staged, own_row(i * MAT_M) + j * N_QUADS, PITCH, ROW_MAJOR);
}

// Loss scaling, for each layer and workgroup. Deltas are divided by this power of two before they become f16.
// It brings the largest to [2^14, 2^15), so none overflows, and they do not underflow when all are small.
float choose_delta_scale(uint layer) {
    float largest = 0;
    EACH (i, ROWS) EACH_OUTPUT (j, blocks_out(layer)) EACH_ELEMENT (e, deltas[i][j])
        largest = max(largest, abs(deltas[i][j][e]));
    largest = subgroupMax(largest);
    if (subgroupElect()) subgroup_maxima[gl_SubgroupID] = largest;
    barrier();
    EACH (other, SUBGROUPS) largest = max(largest, subgroup_maxima[other]);
    return float_of(max(bits_of(largest) >> 23 & 0xFF, 15) - 14 << 23);
}

// Writes the layer's inputs and its scaled deltas to shared memory, in f16.
void stage_for_gradient(uint layer, float scale) {
    float inverse_scale = float_of((254 << 23) - bits_of(scale));
    EACH (i, ROWS) EACH_OUTPUT (j, blocks_out(layer))
        coopMatStore(HalfAccumulator(deltas[i][j] * inverse_scale), staged,
                     own_row(i * MAT_M) + ROW_PIECES + j * N_PIECES, PITCH, ROW_MAJOR);
    if (layer == 0) stage_inputs();
    else EACH (i, ROWS) EACH_OUTPUT (k, blocks_in(layer)) {
        HalfAccumulator inputs = saved_fragment(layer - 1, i, k);
        if (!saves_output(layer - 1)) inputs = activated(activation_of(layer - 1), Accumulator(inputs));
        coopMatStore(inputs, staged, own_row(i * MAT_M) + k * N_PIECES, PITCH, ROW_MAJOR);
    }
    barrier();
}

// Where a fragment of this workgroup's partial gradient starts. `from` and `to` count fragments.
uint gradient_at(uint layer, uint from, uint to) {
    uint block = workgroup_index() * block_at(LAYERS, 0, 0);
    block += block_at(layer, from / M_PER_SIDE, to / N_PER_SIDE);
    return block * BLOCK_QUADS + from % M_PER_SIDE * MAT_M * SIDE_QUADS + to % N_PER_SIDE * N_QUADS;
}

// Adds transpose(inputs) * deltas to SPAN fragments of the gradient, starting at `from` in column `to`. The
// span that starts at 0 also computes the bias gradient, in entry SPAN, as the product with a matrix of ones.
void add_gradient(uint layer, uint from, uint to, float scale) {
    Accumulator totals[SPAN + 1], sums[SPAN + 1];
    uint offsets[SPAN + 1], rows = blocks_in(layer) * M_PER_SIDE;
    bool exists[SPAN + 1];
    EACH (k, SPAN + 1) {
        exists[k] = k == SPAN ? from == 0 : rows % SPAN == 0 || from + k < rows;
        offsets[k] = gradient_at(layer, k == SPAN ? BIASES * M_PER_SIDE : from + k, to);
        totals[k] = sums[k] = Accumulator(0);
        if (exists[k] && !first_tile) coopMatLoad(totals[k], gradients, offsets[k], SIDE_QUADS, ROW_MAJOR);
    }
    LOOP (i, TILE_SAMPLES / SIDE, UNROLL) {
        MatrixB right;
        coopMatLoad(right, staged, i * SIDE * PITCH + ROW_PIECES + to * N_PIECES, PITCH, ROW_MAJOR);
        EACH (k, SPAN + 1) if (k == SPAN || exists[k]) {
            MatrixA inputs = MatrixA(1);
            if (k < SPAN)
                coopMatLoad(inputs, staged, i * SIDE * PITCH + (from + k) * M_PIECES, PITCH, COLUMN_MAJOR);
            sums[k] = coopMatMulAdd(inputs, right, sums[k]);
        }
    }
    EACH (k, SPAN + 1) if (exists[k])
        coopMatStore(totals[k] + sums[k] * scale, gradients, offsets[k], SIDE_QUADS, ROW_MAJOR);
}

// Replaces this layer's deltas with the previous layer's, or the first layer's with the input's gradient.
void propagate_deltas(uint layer, float scale) {
    load_operands(blocks_out(layer), ROW_PIECES);
    EACH_OUTPUT (k, blocks_in(layer)) {
        Accumulator sums[ROWS];
        EACH (i, ROWS) sums[i] = Accumulator(0);
        EACH_INPUT (j, blocks_out(layer)) {
            MatrixB right = weights_at(layer, j, k, true);
            EACH (i, ROWS) sums[i] = coopMatMulAdd(operands[i][j], right, sums[i]);
        }
        EACH (i, ROWS) if (INPUT_GRADIENT && layer == 0) {
            EACH_ELEMENT (e, sums[i]) sums[i][e] *= scale;
            deltas[i][k] = sums[i];
        } else {
            Accumulator z = Accumulator(saved_fragment(layer - 1, i, k));
            EACH_ELEMENT (e, z) sums[i][e] *= scale * derivative_of(activation_of(layer - 1), z[e]);
            deltas[i][k] = sums[i];
        }
    }
}

// The gradient passes through the subgroup's rows of `staged`, which no other subgroup may still be reading.
void store_input_gradient() {
    EACH (i, ROWS) EACH_OUTPUT (k, FIRST_ACROSS)
        coopMatStore(deltas[i][k], staged, own_row(i * MAT_M) + k * N_QUADS, PITCH, ROW_MAJOR);
    subgroupBarrier();
    [[dont_unroll]] for (uint i = gl_SubgroupInvocationID; i < OWN_SAMPLES * INPUTS; i += LANES) {
        uint row = i / INPUTS, column = i % INPUTS;
        float sum = float_of(staged[own_row(row) + column / 4][column % 4]);
        if (first_sample + row < batch) input_gradient[first_sample * INPUTS + i] = mean_factor * sum;
    }
    subgroupBarrier();
}

// `back` counts from the last layer.
void backward_layer(uint back) {
    uint layer = LAYERS - 1 - back, columns = blocks_out(layer) * N_PER_SIDE;
    uint spans = (blocks_in(layer) * M_PER_SIDE + SPAN - 1) / SPAN;
    float scale = choose_delta_scale(layer);
    stage_for_gradient(layer, scale);
    [[dont_unroll]] for (uint job = gl_SubgroupID; job < spans * columns; job += SUBGROUPS)
        add_gradient(layer, job / columns * SPAN, job % columns, scale);
    if (layer > 0 || INPUT_GRADIENT) propagate_deltas(layer, scale);
}

void backward() {
    apply_loss(activation_of(LAYERS - 1));
    EACH_LAYER(backward_layer);
    barrier();
    if (INPUT_GRADIENT) store_input_gradient();
}

void store_loss() {
    float total = subgroupAdd(own_loss);
    if (subgroupElect()) losses[workgroup_index() * SUBGROUPS + gl_SubgroupID] = total;
}
