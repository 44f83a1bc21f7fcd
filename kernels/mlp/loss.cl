// loss.comp in OpenCL C. A work-group owns blocks of `block` samples, and one entry of `losses`.
#include <vkiln/prelude.h>
#include "mlp_losses.h"

#define THREADS 128

float target_at(global const uint *target, uint type, uint row, uint column, uint outputs) {
    return target_in(target[target_word(type, row, column, outputs)], type, row, column, outputs);
}

__attribute__((reqd_work_group_size(THREADS, 1, 1)))
kernel void apply_loss(global const float *y, global const uint *target, global float *deltas,
                       global float *losses, uint batch, uint outputs, uint block, uint which, uint type) {
    local Softmax softmaxes[THREADS];
    local float totals[THREADS];
    uint item = get_local_id(0);
    totals[item] = 0.0f;
    for (uint first = get_group_id(0) * block; first < batch; first += get_num_groups(0) * block) {
        uint rows = min(block, batch - first), own = first + item;
        Softmax softmax = empty_softmax();
        for (uint column = 0; column < (which == CROSS_ENTROPY && item < rows ? outputs : 0); column++)
            softmax = softmax_add(softmax, y[own * outputs + column],
                                  target_at(target, type, own, column, outputs));
        softmaxes[item] = softmax;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint i = item; i < rows * outputs; i += THREADS) {
            uint row = i / outputs, at = first * outputs + i;
            float expected = target_at(target, type, first + row, i % outputs, outputs);
            totals[item] += loss_term(which, y[at], expected, softmaxes[row]);
            deltas[at] *= loss_gradient(which, y[at], expected, softmaxes[row]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (uint distance = THREADS / 2; distance > 0; distance /= 2) {
        if (item < distance) totals[item] += totals[item + distance];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (item == 0) losses[get_group_id(0)] = totals[0];
}
