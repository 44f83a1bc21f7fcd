// update.comp in OpenCL C. A work-item owns one element of the result.
#include <vkiln/prelude.h>
typedef struct Optimizer Optimizer;
typedef struct Progress Progress;
typedef struct Parameter Parameter;
#include "mlp_optimizers.h"

__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void update(global const float *partials, global float *result, global float *moments,
                   global Progress *progress, uint size, uint parts, uint first_bias, uint rule, float lr,
                   float lr_bias, float mean_factor, float weight_decay, float momentum, float gain,
                   float square_gain, float eps) {
    uint group = workgroup_index(), i = group * get_local_size(0) + get_local_id(0);
    local uint count;
    if (rule >= MOMENTUM && get_local_id(0) == 0)
        count = progress[group].steps = next_step(progress[group].steps);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i >= size) return;

    float total = 0.0f;
    for (uint part = 0; part < parts; part++) total += partials[part * size + i];
    if (rule == REPORT) result[i] = mean_factor * total;
    else if (i < first_bias || progress[group].has_bias) {
        Optimizer optimizer = {rule, weight_decay, momentum, gain, square_gain, eps};
        Parameter p = {result[i], rule >= MOMENTUM ? moments[i] : 0, rule >= ADAM ? moments[size + i] : 0};
        p = stepped(optimizer, p, mean_factor * total, i < first_bias ? lr : lr_bias, count);
        result[i] = p.value;
        if (rule >= MOMENTUM) moments[i] = p.first_moment;
        if (rule >= ADAM) moments[size + i] = p.second_moment;
    }
}
