// y = x to the power of EXPONENT. An invocation owns one element.
#include "config.h"

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
kernel void power(global const float *x, global float *y, uint n) {
    uint i = get_global_id(0);
    if (i >= n) return;
    float result = 1.0f;
    for (int k = 0; k < EXPONENT; k++) result *= x[i];
    y[i] = result;
}
