// total.comp in OpenCL C. A work-item owns one element of the result.
#include <vkiln/prelude.h>

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void total(global const float *parts, global float *result, uint size, uint count, uint biases,
                  uint add, float factor, float bias_factor) {
    uint i = workgroup_index() * get_local_size(0) + get_local_id(0);
    if (i >= size) return;
    float sum = 0.0f;
    for (uint part = 0; part < count; part++) sum += parts[part * size + i];
    result[i] = (add ? result[i] : 0.0f) + (i < biases ? factor : bias_factor) * sum;
}
