#version 460
// The optimiser step that follows fused.comp. A workgroup owns one fragment of parameters. It sums the
// partial gradients in a fixed order, updates the f32 master copy, and rewrites the f16 copy. One further
// workgroup sums the loss.
#include "fragments.glsl"

layout(binding = 1) buffer Parameters { vec4 parameters[]; };
layout(binding = 2) writeonly buffer Weights { uvec4 weights[]; };
layout(binding = 3) readonly buffer Gradients { vec4 gradients[]; };
layout(binding = 4) readonly buffer Losses { float losses[]; };
layout(binding = 5) writeonly buffer Loss { float loss; };
layout(push_constant) uniform Step {
    uint fragments, parts, loss_parts; // how many fragments, partial gradients and partial losses
    float lr, lr_bias, share;          // `share` turns a sum over the batch into a mean
};

const uint SLICES = THREADS / FRAGMENT_QUADS;
shared vec4 totals[THREADS];
shared uvec2 halves[FRAGMENT_QUADS];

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
    for (uint part = gl_LocalInvocationIndex / FRAGMENT_QUADS; part < parts; part += 4 * SLICES)
        EACH (i, 4) if (part + i * SLICES < parts)
            total += gradients[(part + i * SLICES) * fragments * FRAGMENT_QUADS + at];
    totals[gl_LocalInvocationIndex] = total;
    barrier();
    if (gl_LocalInvocationIndex < FRAGMENT_QUADS)
        EACH (slice, SLICES - 1) total += totals[(slice + 1) * FRAGMENT_QUADS + gl_LocalInvocationIndex];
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
    uint fragment = workgroup_index();
    if (fragment == fragments) add_up_loss();
    if (fragment >= fragments) return;
    Layer layer = layers[fragment / fragment_at(1, 0, 0)];
    uint from = fragment / ACROSS % (ACROSS + 1), to = fragment % ACROSS;
    uint quad = gl_LocalInvocationIndex % FRAGMENT_QUADS, at = fragment * FRAGMENT_QUADS + quad;

    // Weights from padding units are never updated. They must stay 0, or padding would reach the next layer.
    bool in_layer = to * SIDE < layer.outputs && (from == BIASES || from * SIDE < layer.inputs);
    vec4 value = parameters[at], gradient = in_layer ? gradient_at(at) * share : vec4(0);
    if (gl_LocalInvocationIndex < FRAGMENT_QUADS) {
        if (from == BIASES) value -= lr_bias * gradient;
        else if (from * SIDE + quad / SIDE_QUADS < layer.inputs) value -= lr * gradient;
        parameters[at] = value;
        if (from == BIASES) weights[at] = bits_of(value);
        halves[quad] = uvec2(packFloat2x16(f16vec2(value.xy)), packFloat2x16(f16vec2(value.zw)));
    }
    barrier();
    if (gl_SubgroupID > 0 || from == BIASES) return;
    MatrixB right;
    coopMatLoad(right, halves, 0, SIDE_QUADS, ROW_MAJOR);
    store_copy(right, f16_copy_at(fragment, false));
    coopMatLoad(right, halves, 0, SIDE_QUADS, COLUMN_MAJOR);
    store_copy(right, f16_copy_at(fragment, true));
}
