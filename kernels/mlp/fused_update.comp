#version 460
// The optimiser step that follows fused.comp. A workgroup owns one block of parameters. It sums the
// partial gradients in a fixed order, updates the f32 master copy, and rewrites the f16 copy. One further
// workgroup sums the loss.
#include "fragments.glsl"

layout(binding = 1) buffer Parameters { vec4 parameters[]; };
layout(binding = 2) writeonly buffer Weights { uvec4 weights[]; };
layout(binding = 3) readonly buffer Gradients { vec4 gradients[]; };
layout(binding = 4) readonly buffer Losses { float losses[]; };
layout(binding = 5) writeonly buffer Loss { float loss; };
layout(push_constant) uniform Step {
    uint blocks, parts, loss_parts; // how many blocks, partial gradients and partial losses
    float lr, lr_bias, share;          // `share` turns a sum over the batch into a mean
};

const uint SLICES = THREADS / BLOCK_QUADS;
shared vec4 totals[THREADS];
shared uvec2 halves[BLOCK_QUADS];

void add_up_loss() {
    float total = 0;
    for (uint i = gl_LocalInvocationIndex; i < loss_parts; i += THREADS) total += losses[i];
    total = subgroupAdd(total);
    if (subgroupElect()) totals[gl_SubgroupID].x = total;
    barrier();
    if (gl_LocalInvocationIndex > 0) return;
    for (uint i = 1; i < gl_NumSubgroups; i++) totals[0].x += totals[i].x;
    loss = totals[0].x * share;
}

// Sums one quad of the partial gradients. SLICES invocations split the work, and only the first of them
// returns the full sum.
vec4 gradient_at(uint at) {
    vec4 total = vec4(0);
    for (uint part = gl_LocalInvocationIndex / BLOCK_QUADS; part < parts; part += 4 * SLICES)
        EACH (i, 4) if (part + i * SLICES < parts)
            total += gradients[(part + i * SLICES) * blocks * BLOCK_QUADS + at];
    totals[gl_LocalInvocationIndex] = total;
    barrier();
    if (gl_LocalInvocationIndex < BLOCK_QUADS)
        EACH (slice, SLICES - 1) total += totals[(slice + 1) * BLOCK_QUADS + gl_LocalInvocationIndex];
    return total;
}

void store_copy(MatrixB right, uint at) {
    if (BY_LANE) {
        uvec4 piece;
        EACH (i, 4) piece[i] = packFloat2x16(f16vec2(right[2 * i], right[2 * i + 1]));
        weights[at + gl_SubgroupInvocationID] = piece;
    } else coopMatStore(right, weights, at, SIDE_PIECES, COLUMN_MAJOR);
}

void main() {
    uint block = workgroup_index();
    if (block == blocks) add_up_loss();
    if (block >= blocks) return;
    Layer layer = layers[block / block_at(1, 0, 0)];
    uint from = block / ACROSS % (ACROSS + 1), to = block % ACROSS;
    uint quad = gl_LocalInvocationIndex % BLOCK_QUADS, at = block * BLOCK_QUADS + quad;

    // Weights from padding units are never updated. They must stay 0, or padding would reach the next layer.
    bool in_layer = to * SIDE < layer.outputs && (from == BIASES || from * SIDE < layer.inputs);
    // Only the first MAT_M rows of a block of biases get a gradient, and those are all alike.
    uint source = from == BIASES ? block * BLOCK_QUADS + quad % (MAT_M * SIDE_QUADS) : at;
    vec4 value = parameters[at], gradient = in_layer ? gradient_at(source) * share : vec4(0);
    if (gl_LocalInvocationIndex < BLOCK_QUADS) {
        if (from == BIASES) value -= lr_bias * gradient;
        else if (from * SIDE + quad / SIDE_QUADS < layer.inputs) value -= lr * gradient;
        parameters[at] = value;
        if (from == BIASES) weights[at] = bits_of(value);
        halves[quad] = uvec2(packFloat2x16(f16vec2(value.xy)), packFloat2x16(f16vec2(value.zw)));
    }
    barrier();
    if (gl_SubgroupID > 0 || from == BIASES) return;
    EACH (j, N_PER_SIDE) {
        MatrixB right;
        coopMatLoad(right, halves, j * N_QUADS, SIDE_QUADS, ROW_MAJOR);
        store_copy(right, f16_copy_at(block, false) + j * MAT_N * SIDE_PIECES);
        coopMatLoad(right, halves, j * MAT_N * SIDE_QUADS, SIDE_QUADS, COLUMN_MAJOR);
        store_copy(right, f16_copy_at(block, true) + j * MAT_N * SIDE_PIECES);
    }
}
