// Training a large network. Each subgroup of a team computes one column of fragments of every layer, so it
// reads only that column's weights. The team records each layer's inputs and deltas, from which
// fused_gradient.comp computes the weight gradients.
#include "records.glsl"

// An invocation reads only the pieces that it wrote, so this need not be coherent.
layout(binding = 8) buffer Records { uvec4 records[]; };
layout(binding = 10) writeonly buffer Scales { float scales[]; };

Accumulator column_sums[ROWS]; // pre-activations, and in the backward pass deltas

const uint RECORD_ITEMS = OWN_SAMPLES * ROW_PIECES;

// Where the team's rows of a record start.
uint own_record(uint layer, uint record) {
    return (record_at(workgroup_index(), layer, record) * TILE_SAMPLES + FIRST_ROW) * ROW_PIECES;
}

// Copies the half of each staged row that starts at piece `from`.
void record_staged(uint layer, uint record, uint from) {
    uint first = own_record(layer, record);
    EACH_ITEM (i, RECORD_ITEMS) records[first + i] = staged[own_row(i / ROW_PIECES) + from + i % ROW_PIECES];
}

// Brings a layer's pre-activations, or its outputs if `saves_output`, to the first half of each staged row.
void stage_saved(uint layer) {
    uint first =
        saves_output(layer) ? own_record(layer + 1, LAYER_INPUTS) : own_record(layer, PRE_ACTIVATIONS);
    EACH_ITEM (i, RECORD_ITEMS) staged[own_row(i / ROW_PIECES) + i % ROW_PIECES] = records[first + i];
}

// Adds the product of the layer's inputs and its weights, or of its deltas and their transpose.
void add_product(uint layer, bool transposed) {
    LOOP (k, ACROSS, UNROLL) {
        MatrixB right = weights_at(layer, k, MEMBER, transposed);
        EACH (i, ROWS) {
            MatrixA left;
            uint piece = (transposed ? SECOND_HALF : 0) + k * SIDE_PIECES;
            coopMatLoad(left, staged, own_row(i * MAT_M) + piece, PITCH, ROW_MAJOR);
            column_sums[i] = coopMatMulAdd(left, right, column_sums[i]);
        }
    }
}

void stage_sums() {
    EACH (i, ROWS) coopMatStore(column_sums[i], staged, quads_at(i, MEMBER), PITCH, ROW_MAJOR);
}

// Replaces the staged inputs with the layer's outputs, or the last layer's with its f32 pre-activations.
void team_forward(uint layer) {
    bool last = layer == LAYERS - 1;
    uint kind = activation_of(layer);
    Accumulator biases = biases_at(layer, MEMBER);
    EACH (i, ROWS) column_sums[i] = biases;
    record_staged(layer, LAYER_INPUTS, 0);
    add_product(layer, false);
    team_barrier();
    if (last) {
        stage_sums();
    } else {
        EACH (i, ROWS)
            coopMatStore(activated(kind, column_sums[i]), staged, pieces_at(i, MEMBER), PITCH, ROW_MAJOR);
        if (!saves_output(layer)) EACH (i, ROWS) {
            HalfAccumulator z = HalfAccumulator(column_sums[i]);
            coopMatStore(z, staged, pieces_at(i, MEMBER) + SECOND_HALF, PITCH, ROW_MAJOR);
        }
    }
    team_barrier();
    if (!last && !saves_output(layer)) record_staged(layer, PRE_ACTIVATIONS, SECOND_HALF);
}

// Records this layer's deltas, and replaces them with the previous layer's or with the input's gradient.
void team_backward(uint layer) {
    float largest = 0;
    EACH (i, ROWS) {
        Accumulator deltas = column_sums[i];
        EACH_ELEMENT (e, deltas) largest = max(largest, abs(deltas[e]));
    }
    float scale = delta_scale(largest);
    EACH (i, ROWS) stage_deltas(i, MEMBER, column_sums[i], scale);
    if (layer > 0) stage_saved(layer - 1);
    barrier();
    record_staged(layer, DELTAS, SECOND_HALF);
    if (gl_LocalInvocationIndex == 0) scales[workgroup_index() * LAYERS + layer] = scale;
    if (layer == 0 && !INPUT_GRADIENT) return;

    EACH (i, ROWS) column_sums[i] = Accumulator(0);
    add_product(layer, true);
    if (INPUT_GRADIENT && layer == 0) {
        EACH (i, ROWS) column_sums[i] = column_sums[i] * scale;
    } else EACH (i, ROWS) {
        HalfAccumulator saved;
        coopMatLoad(saved, staged, pieces_at(i, MEMBER), PITCH, ROW_MAJOR);
        Accumulator z = Accumulator(saved), deltas = column_sums[i];
        EACH_ELEMENT (e, z) deltas[e] *= scale * derivative_of(activation_of(layer - 1), z[e]);
        column_sums[i] = deltas;
    }
}

void train_in_teams() {
    [[dont_unroll]] for (uint layer = 0; layer < LAYERS * OPAQUE_ONE; layer++) team_forward(layer);
    apply_loss(activation_of(LAYERS - 1));
    EACH (i, ROWS) coopMatLoad(column_sums[i], staged, quads_at(i, MEMBER), PITCH, ROW_MAJOR);
    [[dont_unroll]] for (uint back = 0; back < LAYERS * OPAQUE_ONE; back++) team_backward(LAYERS - 1 - back);
    if (!INPUT_GRADIENT) return;
    barrier();
    stage_sums();
    store_input_gradient();
}
