// What both ways of training share: the loss, and the scaling of deltas. A layer's deltas are the gradient of
// the loss with respect to its pre-activations.
#include "mlp_losses.h"

layout(constant_id = 30) const uint LOSS = MSE;
layout(constant_id = 31) const uint TARGET_TYPE = id_f16;
layout(constant_id = 33) const bool INPUT_GRADIENT = false;

layout(binding = 5) readonly buffer Target { uint target[]; };
layout(binding = 7) writeonly buffer Losses { float losses[]; };
layout(binding = 9) writeonly buffer InputGradient { float input_gradient[]; };

shared Softmax softmaxes[LEARN && LOSS == CROSS_ENTROPY ? TILE_SAMPLES : 1];
shared float subgroup_maxima[SUBGROUPS];

float own_loss = 0; // this invocation's part of the loss

float target_at(uint row, uint column) {
    uint word = target[target_word(TARGET_TYPE, sample_at(row), column, OUTPUTS)];
    return target_in(word, TARGET_TYPE, sample_at(row), column, OUTPUTS);
}

// Computes the softmax statistics of each of the team's samples.
void find_softmaxes(uint kind) {
    for (uint row = TEAM_LANE; row < OWN_SAMPLES; row += TEAM_LANES) {
        Softmax softmax = empty_softmax();
        for (uint column = 0; column < OUTPUTS; column++) {
            float z = float_of(staged[own_row(row) + column / 4][column % 4]);
            softmax = softmax_add(softmax, activate(kind, z), target_at(row, column));
        }
        softmaxes[FIRST_ROW + row] = softmax;
    }
    team_barrier();
}

// Turns the staged pre-activations into the last layer's deltas, and adds to `own_loss`.
void apply_loss(uint kind) {
    const uint QUADS = LAST_ACROSS * SIDE_QUADS, ITEMS = OWN_SAMPLES * QUADS;
    if (LOSS == CROSS_ENTROPY) find_softmaxes(kind);
    float total = 0;
    EACH_ITEM (i, ITEMS) {
        uint row = i / QUADS, quad = i % QUADS;
        Softmax softmax = LOSS == CROSS_ENTROPY ? softmaxes[FIRST_ROW + row] : Softmax(0);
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
    team_barrier();
}

// Loss scaling, for each layer and workgroup. Deltas are divided by this power of two before they become f16.
// It brings the largest to [2^14, 2^15), so none overflows, and they do not underflow when all are small.
// `largest` is the invocation's own.
float delta_scale(float largest) {
    largest = subgroupMax(largest);
    if (subgroupElect()) subgroup_maxima[gl_SubgroupID] = largest;
    barrier();
    EACH (other, SUBGROUPS) largest = max(largest, subgroup_maxima[other]);
    return float_of(max(bits_of(largest) >> 23 & 0xFF, 15) - 14 << 23);
}

void stage_deltas(uint i, uint j, Accumulator deltas, float scale) {
    HalfAccumulator scaled = HalfAccumulator(deltas * float_of((254 << 23) - bits_of(scale)));
    coopMatStore(scaled, staged, pieces_at(i, j) + SECOND_HALF, PITCH, ROW_MAJOR);
}

// Stores the input's gradient from the team's rows of `staged`.
void store_input_gradient() {
    team_barrier();
    [[dont_unroll]] for (uint i = TEAM_LANE; i < OWN_SAMPLES * INPUTS; i += TEAM_LANES) {
        uint row = i / INPUTS, column = i % INPUTS;
        float sum = float_of(staged[own_row(row) + column / 4][column % 4]);
        if (first_sample + row < batch) input_gradient[first_sample * INPUTS + i] = mean_factor * sum;
    }
    team_barrier();
}

void store_loss() {
    float total = subgroupAdd(own_loss);
    if (subgroupElect()) losses[(start + workgroup_index()) * SUBGROUPS + gl_SubgroupID] = total;
}
