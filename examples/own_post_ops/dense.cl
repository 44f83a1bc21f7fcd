// y = chain(weights x). A work-item owns one output.
#include <vkiln/postops.h>

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void dense(global const float *x, global const float *weights, global float *y, uint inputs, uint outputs,
                  POST_OPS_PARAMETERS) {
    uint row = get_global_id(0);
    if (row >= outputs) return;
    float sum = 0;
    for (uint i = 0; i < inputs; i++) sum += weights[row * inputs + i] * x[i];
    y[row] = post_ops(sum, row);
}
