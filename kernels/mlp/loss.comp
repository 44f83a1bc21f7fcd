#version 460
// Applies the loss. `deltas` arrives holding the last activation's derivatives, and is multiplied by the
// loss's gradient. A workgroup owns every gl_NumWorkGroups.x-th block of `block` samples, and writes the sum
// of their loss to its entry of `losses`.
#include <vkiln/prelude.glsl>
#include "mlp_losses.h"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer Y { float y[]; };
layout(binding = 1) readonly buffer Target { uint target[]; };
layout(binding = 2) buffer Deltas { float deltas[]; };
layout(binding = 3) writeonly buffer Losses { float losses[]; };
layout(push_constant) uniform Sizes { uint batch, outputs, block, which, type; };

shared Softmax softmaxes[THREADS];
shared float totals[THREADS];

float target_at(uint row, uint column) {
    return target_in(target[target_word(type, row, column, outputs)], type, row, column, outputs);
}

void main() {
    uint item = gl_LocalInvocationIndex;
    float total = 0;
    for (uint first = gl_WorkGroupID.x * block; first < batch; first += gl_NumWorkGroups.x * block) {
        uint rows = min(block, batch - first);
        Softmax softmax = empty_softmax();
        if (which == CROSS_ENTROPY && item < rows)
            for (uint column = 0; column < outputs; column++)
                softmax = softmax_add(softmax, y[(first + item) * outputs + column],
                                      target_at(first + item, column));
        softmaxes[item] = softmax;
        barrier();
        for (uint i = item; i < rows * outputs; i += THREADS) {
            uint row = i / outputs, at = first * outputs + i;
            float expected = target_at(first + row, i % outputs);
            total += loss_term(which, y[at], expected, softmaxes[row]);
            deltas[at] *= loss_gradient(which, y[at], expected, softmaxes[row]);
        }
        barrier();
    }

    for (uint distance = THREADS / 2; distance > 0; distance /= 2) {
        if (item / distance == 1) totals[item] = total;
        barrier();
        if (item < distance) total += totals[item + distance];
    }
    if (item == 0) losses[gl_WorkGroupID.x] = total;
}
