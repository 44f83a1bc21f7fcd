// The loss and the way back. Deltas pass through shared memory, where all of a workgroup's samples meet:
// each subgroup owns some fragments of a layer's gradient, and adds them to the workgroup's own total.
#include "mlp_losses.h"

layout(constant_id = 30) const uint LOSS = MSE;
layout(constant_id = 31) const uint TARGET_TYPE = id_f16;
layout(constant_id = 32) const uint SPAN = 1; // fragments of a gradient that share one load of deltas

layout(binding = 5) readonly buffer Target { uint target[]; };
layout(binding = 6) buffer Gradients { vec4 gradients[]; };
layout(binding = 7) writeonly buffer Losses { float losses[]; };

shared Softmax softmaxes[LEARN && LOSS == CROSS_ENTROPY ? TILE_SAMPLES : 1];
shared float of_subgroups[SUBGROUPS];

Sums deltas[ROWS][ACROSS];
float own_loss = 0;

float target_at(uint row, uint column) {
    uint word = target[target_word(TARGET_TYPE, sample_at(row), column, OUTPUTS)];
    return target_in(word, TARGET_TYPE, sample_at(row), column, OUTPUTS);
}

void find_softmaxes(uint kind) {
    for (uint row = gl_SubgroupInvocationID; row < OWN_SAMPLES; row += LANES) {
        Softmax softmax = empty_softmax();
        for (uint column = 0; column < OUTPUTS; column++) {
            float z = float_of(staged[own_row(row) + column / 4][column % 4]);
            softmax = with_output(softmax, activate(kind, z), target_at(row, column));
        }
        softmaxes[gl_SubgroupID * OWN_SAMPLES + row] = softmax;
    }
    subgroupBarrier();
}

// Turns the staged outputs into the last layer's deltas.
void apply_loss(uint kind) {
    const uint QUADS = LAST_ACROSS * SIDE_QUADS, ITEMS = OWN_SAMPLES * QUADS;
    if (LOSS == CROSS_ENTROPY) find_softmaxes(kind);
    float total = 0;
    EACH_ITEM (i, ITEMS) {
        uint row = i / QUADS, quad = i % QUADS;
        Softmax softmax = LOSS == CROSS_ENTROPY ? softmaxes[gl_SubgroupID * OWN_SAMPLES + row] : Softmax(0);
        vec4 z = float_of(staged[own_row(row) + quad]), delta;
        EACH (e, 4) {
            float result = activate(kind, z[e]), wanted = target_at(row, min(4 * quad + e, OUTPUTS - 1));
            bool counts = first_sample + row < batch && 4 * quad + e < OUTPUTS;
            total += counts ? loss_term(LOSS, result, wanted, softmax) : 0;
            delta[e] = counts ? loss_slope(LOSS, result, wanted, softmax) * slope(kind, z[e]) : 0;
        }
        staged[own_row(row) + quad] = bits_of(delta);
    }
    own_loss += total;
    subgroupBarrier();
    EACH (i, ROWS) EACH_RESULT (j, LAST_ACROSS)
        coopMatLoad(deltas[i][j], staged, own_row(i * SIDE) + j * SIDE_QUADS, PITCH, BY_ROWS);
}

// The power of two that is the unit of this layer's f16 deltas. It puts the workgroup's largest at the top of
// f16's range, so that none overflows, and small ones do not underflow however small they all are.
float agree_on_unit(uint layer) {
    float largest = 0;
    EACH (i, ROWS) EACH_RESULT (j, fragments_out(layer)) EACH_ELEMENT (e, deltas[i][j])
        largest = max(largest, abs(deltas[i][j][e]));
    largest = subgroupMax(largest);
    if (subgroupElect()) of_subgroups[gl_SubgroupID] = largest;
    barrier();
    EACH (other, SUBGROUPS) largest = max(largest, of_subgroups[other]);
    return float_of(max(bits_of(largest) >> 23 & 0xFF, 15) - 14 << 23);
}

void stage_for_gradient(uint layer, float unit) {
    float per_unit = float_of((254 << 23) - bits_of(unit));
    EACH (i, ROWS) EACH_RESULT (j, fragments_out(layer))
        coopMatStore(Halves(deltas[i][j] * per_unit), staged,
                     own_row(i * SIDE) + ROW_PIECES + j * SIDE_PIECES, PITCH, BY_ROWS);
    if (layer == 0) stage_inputs();
    else EACH (i, ROWS) EACH_RESULT (k, fragments_in(layer)) {
        Halves inputs = remembered[layer - 1][i][k];
        if (!output_suffices(layer - 1)) inputs = activated(kind_of(layer - 1), Sums(inputs));
        coopMatStore(inputs, staged, own_row(i * SIDE) + k * SIDE_PIECES, PITCH, BY_ROWS);
    }
    barrier();
}

// Fragments `from` to `from + SPAN` of a column of the gradient. The first span has the biases too.
void add_gradient(uint layer, uint from, uint to, float unit, bool first) {
    Sums totals[SPAN + 1], sums[SPAN + 1];
    uint places[SPAN + 1];
    bool exists[SPAN + 1];
    EACH (k, SPAN + 1) {
        exists[k] = k == SPAN ? from == 0 : fragments_in(layer) % SPAN == 0 || from + k < fragments_in(layer);
        uint fragment = fragment_at(layer, k == SPAN ? BIASES : from + k, to);
        places[k] = (workgroup_index() * fragment_at(LAYERS, 0, 0) + fragment) * FRAGMENT_QUADS;
        totals[k] = sums[k] = Sums(0);
        if (exists[k] && !first) coopMatLoad(totals[k], gradients, places[k], SIDE_QUADS, BY_ROWS);
    }
    LOOP (i, SUBGROUPS * ROWS, UNROLL) {
        Right right;
        coopMatLoad(right, staged, i * SIDE * PITCH + ROW_PIECES + to * SIDE_PIECES, PITCH, BY_ROWS);
        EACH (k, SPAN + 1) if (k == SPAN || exists[k]) {
            Left inputs = Left(1);
            if (k < SPAN) coopMatLoad(inputs, staged, i * SIDE * PITCH + (from + k) * SIDE_PIECES, PITCH, BY_COLUMNS);
            sums[k] = coopMatMulAdd(inputs, right, sums[k]);
        }
    }
    EACH (k, SPAN + 1) if (exists[k])
        coopMatStore(totals[k] + sums[k] * unit, gradients, places[k], SIDE_QUADS, BY_ROWS);
}

// Replaces the deltas with those of the layer before.
void pass_back(uint layer, float unit) {
    load_operands(fragments_out(layer), ROW_PIECES);
    EACH_RESULT (k, fragments_in(layer)) {
        Sums sums[ROWS];
        EACH (i, ROWS) sums[i] = Sums(0);
        EACH_OPERAND (j, fragments_out(layer)) {
            Right right = weights_at(fragment_at(layer, k, j), true);
            EACH (i, ROWS) sums[i] = coopMatMulAdd(operands[i][j], right, sums[i]);
        }
        EACH (i, ROWS) {
            Sums z = Sums(remembered[layer - 1][i][k]);
            EACH_ELEMENT (e, z) sums[i][e] *= unit * slope(kind_of(layer - 1), z[e]);
            deltas[i][k] = sums[i];
        }
    }
}

// `first` says that this is the workgroup's first tile, so its totals hold nothing yet.
void learn(bool first) {
    apply_loss(kind_of(LAYERS - 1));
    EACH_LAYER (back) {
        uint layer = LAYERS - 1 - back, columns = fragments_out(layer), spans = (fragments_in(layer) + SPAN - 1) / SPAN;
        float unit = agree_on_unit(layer);
        stage_for_gradient(layer, unit);
        [[dont_unroll]] for (uint job = gl_SubgroupID; job < spans * columns; job += SUBGROUPS)
            add_gradient(layer, job / columns * SPAN, job % columns, unit, first);
        if (layer > 0) pass_back(layer, unit);
    }
    barrier();
}

void store_loss() {
    float total = subgroupAdd(own_loss);
    if (subgroupElect()) losses[workgroup_index() * SUBGROUPS + gl_SubgroupID] = total;
}
