#version 460
// The optimiser step that follows fused.comp. A workgroup owns one block of parameters. It sums the
// partial gradients in a fixed order, updates the f32 master copy, and rewrites the f16 copy. One further
// workgroup sums the loss.
#include "fragments.glsl"
#include "mlp_optimizers.h"

layout(constant_id = 11) const uint RULE = SGD;

layout(binding = 1) buffer Parameters { vec4 parameters[]; };
layout(binding = 2) writeonly buffer Weights { uvec4 weights[]; };
layout(binding = 2) writeonly buffer Halves { float16_t halves[]; };
layout(binding = 3) readonly buffer Gradients { vec4 gradients[]; };
layout(binding = 4) readonly buffer Losses { float losses[]; };
layout(binding = 5) writeonly buffer Loss { float loss; };
layout(binding = 6) buffer Moments { vec4 moments[]; }; // all the first, then all the second
layout(binding = 7) buffer Progresses { Progress progress[]; };
// For REPORT and ASSIGN: each layer's weights, (outputs, inputs), and then its biases, with no padding.
layout(binding = 8) buffer Plain { float plain[]; };
// Where each element of a row-major block goes in the f16 copies, a byte for each: in the column-major block
// and its transpose, and then in those for BY_LANE.
layout(binding = 9) readonly buffer Places { uvec4 places[]; };
layout(push_constant) uniform Step {
    uint blocks, parts, loss_parts; // how many blocks, partial gradients and partial losses
    float lr, lr_bias, mean_factor, weight_decay, momentum, gain, square_gain, eps;
};

const uint SLICES = THREADS / BLOCK_QUADS;
shared vec4 totals[THREADS];
shared uint count; // of this step, for all invocations after the barrier in summed_gradient

void add_up_loss() {
    float total = 0;
    for (uint i = gl_LocalInvocationIndex; i < loss_parts; i += THREADS) total += losses[i];
    total = subgroupAdd(total);
    if (subgroupElect()) totals[gl_SubgroupID].x = total;
    barrier();
    if (gl_LocalInvocationIndex > 0) return;
    for (uint i = 1; i < gl_NumSubgroups; i++) totals[0].x += totals[i].x;
    loss = totals[0].x * mean_factor;
}

// Sums one quad of the partial gradients. SLICES invocations split the work, and only the first of them
// returns the full sum.
vec4 summed_gradient(uint at) {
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

void store_copies(uint block, uint own_places, float16_t weight) {
    EACH (copy, BY_LANE ? 4 : 2) {
        uint at = copy < 2 ? f16_copy_at(block, copy == 1) : lane_copy_at(block, copy == 3);
        halves[8 * at + (own_places >> 8 * copy & 0xFF)] = weight;
    }
}

// Four parameters of a layer: its biases or its weights from input `row`, for the outputs from `column` on.
struct Quad {
    uint layer, row, column;
    bool of_biases;
};

// Whether element `e` is a parameter. The others are padding, which no step may change: weights from padding
// units must stay 0, or padding would reach the next layer.
bool is_real(Quad quad, uint e) {
    Layer layer = layers[quad.layer];
    return quad.column + e < layer.outputs && (quad.of_biases || quad.row < layer.inputs);
}

// Where element `e` is in `plain`. Padding units copy the last real unit, because a user's activation may
// give NaN at 0.
uint plain_at(Quad quad, uint e) {
    uint start = 0, inputs = layers[quad.layer].inputs, outputs = layers[quad.layer].outputs;
    for (uint i = 0; i < quad.layer; i++) start += layers[i].outputs * (layers[i].inputs + 1);
    uint unit = min(quad.column + e, outputs - 1);
    return start + (quad.of_biases ? outputs * inputs + unit : unit * inputs + quad.row);
}

void store_gradient(Quad quad, vec4 gradient) {
    if (quad.of_biases && quad.row > WIDTH) return; // the other rows repeat the first
    EACH (e, 4) if (is_real(quad, e)) plain[plain_at(quad, e)] = gradient[e];
}

vec4 assigned(Quad quad) {
    vec4 value = vec4(0);
    if (quad.of_biases || quad.row < layers[quad.layer].inputs)
        EACH (e, 4) value[e] = plain[plain_at(quad, e)];
    return value;
}

vec4 after_step(Quad quad, uint at, vec4 value, vec4 gradient) {
    Optimizer optimizer = {RULE, weight_decay, momentum, gain, square_gain, eps};
    uint second_at = blocks * BLOCK_QUADS + at;
    vec4 first = RULE >= MOMENTUM ? moments[at] : vec4(0);
    vec4 second = RULE >= ADAM ? moments[second_at] : vec4(0);
    EACH (e, 4) {
        Parameter p = {value[e], first[e], second[e]};
        p = stepped(optimizer, p, gradient[e], quad.of_biases ? lr_bias : lr, count);
        value[e] = is_real(quad, e) ? p.value : value[e];
        first[e] = p.first_moment, second[e] = p.second_moment;
    }
    if (RULE >= MOMENTUM) moments[at] = first;
    if (RULE >= ADAM) moments[second_at] = second;
    return value;
}

void main() {
    uint block = workgroup_index();
    if (block == blocks) add_up_loss();
    if (block >= blocks) return;
    uint from = block / ACROSS % (ACROSS + 1), to = block % ACROSS;
    uint own = gl_LocalInvocationIndex % BLOCK_QUADS, at = block * BLOCK_QUADS + own;
    Quad quad = {block / block_at(1, 0, 0), from * SIDE + own / SIDE_QUADS, to * SIDE + own % SIDE_QUADS * 4,
                 from == BIASES};
    Layer layer = layers[quad.layer];
    if (RULE >= MOMENTUM && gl_LocalInvocationIndex == 0)
        count = progress[block].steps = next_step(progress[block].steps);
    bool exists = from != BIASES || progress[block].has_bias != 0;
    uvec4 own_places = places[own]; // loaded early, to hide the latency

    bool in_layer = to * SIDE < layer.outputs && (from == BIASES || from * SIDE < layer.inputs);
    // Only the first MAT_M rows of a block of biases get a gradient, and those are all alike.
    uint source = from == BIASES ? block * BLOCK_QUADS + own % (MAT_M * SIDE_QUADS) : at;
    vec4 value = parameters[at], gradient = in_layer ? summed_gradient(source) * mean_factor : vec4(0);
    if (gl_LocalInvocationIndex >= BLOCK_QUADS) return;
    if (RULE == REPORT) {
        store_gradient(quad, gradient);
        return;
    }
    if (RULE == ASSIGN) value = assigned(quad);
    else if (exists && in_layer) value = after_step(quad, at, value, gradient);
    parameters[at] = value;
    if (from == BIASES) weights[at] = bits_of(value);
    else EACH (e, 4) store_copies(block, own_places[e], float16_t(value[e]));
}
