// The backward pass with the weight gradients in the same kernel. Those sum over a workgroup's samples,
// so deltas and inputs pass through shared memory. Each subgroup owns some fragments of a layer's gradient,
// and adds them to its workgroup's partial gradient.

layout(constant_id = 32) const uint SPAN = 1; // fragments of a gradient that share one load of deltas

layout(binding = 6) buffer Gradients { vec4 gradients[]; };

Accumulator deltas[ROWS][OUTPUT_FRAGMENTS];
bool first_tile; // of this workgroup, whose partial gradient is then uninitialised

float choose_delta_scale(uint layer) {
    float largest = 0;
    EACH (i, ROWS) EACH_OUTPUT (j, blocks_out(layer)) EACH_ELEMENT (e, deltas[i][j])
        largest = max(largest, abs(deltas[i][j][e]));
    return delta_scale(largest);
}

// Writes the layer's inputs and its scaled deltas to shared memory, in f16.
void stage_for_gradient(uint layer, float scale) {
    EACH (i, ROWS) EACH_OUTPUT (j, blocks_out(layer)) stage_deltas(i, j, deltas[i][j], scale);
    if (layer == 0) stage_inputs();
    else EACH (i, ROWS) EACH_OUTPUT (k, blocks_in(layer)) {
        HalfAccumulator inputs = saved[layer - 1][i][k];
        if (!saves_output(layer - 1)) inputs = activated(activation_of(layer - 1), Accumulator(inputs));
        coopMatStore(inputs, staged, pieces_at(i, k), PITCH, ROW_MAJOR);
    }
    barrier();
}

// Adds transpose(inputs) * deltas to SPAN fragments of the gradient, starting at `from` in column `to`. The
// span that starts at 0 also computes the bias gradient, in entry SPAN, as the product with a matrix of ones.
void add_gradient(uint layer, uint from, uint to, float scale) {
    Accumulator totals[SPAN + 1], sums[SPAN + 1];
    uint offsets[SPAN + 1], rows = blocks_in(layer) * M_PER_SIDE;
    bool exists[SPAN + 1];
    EACH (k, SPAN + 1) {
        exists[k] = k == SPAN ? from == 0 : rows % SPAN == 0 || from + k < rows;
        offsets[k] = gradient_at(workgroup_index(), layer, k == SPAN ? BIASES * M_PER_SIDE : from + k, to);
        totals[k] = sums[k] = Accumulator(0);
        if (exists[k] && !first_tile) coopMatLoad(totals[k], gradients, offsets[k], SIDE_QUADS, ROW_MAJOR);
    }
    LOOP (i, TILE_SAMPLES / SIDE, UNROLL) {
        MatrixB right;
        coopMatLoad(right, staged, i * SIDE * PITCH + SECOND_HALF + to * N_PIECES, PITCH, ROW_MAJOR);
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
    load_operands(blocks_out(layer), SECOND_HALF);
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
            Accumulator z = Accumulator(saved[layer - 1][i][k]);
            EACH_ELEMENT (e, z) sums[i][e] *= scale * derivative_of(activation_of(layer - 1), z[e]);
            deltas[i][k] = sums[i];
        }
    }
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
    EACH (i, ROWS) EACH_OUTPUT (j, LAST_ACROSS)
        coopMatLoad(deltas[i][j], staged, quads_at(i, j), PITCH, ROW_MAJOR);
    EACH_LAYER(backward_layer);
    barrier();
    if (!INPUT_GRADIENT) return;
    EACH (i, ROWS) EACH_OUTPUT (k, FIRST_ACROSS)
        coopMatStore(deltas[i][k], staged, quads_at(i, k), PITCH, ROW_MAJOR);
    store_input_gradient();
}
