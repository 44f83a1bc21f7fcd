#version 460
// Sums `parts` partial gradients of a layer in a fixed order, and takes the optimiser's step. With REPORT it
// stores the sum instead, which also serves for the loss. An invocation owns one element of the result.
#include <vkiln/prelude.glsl>
#include "mlp_optimizers.h"

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Partials { float partials[]; };
layout(binding = 1) buffer Result { float result[]; };
layout(binding = 2) buffer Moments { float moments[]; }; // all the first, then all the second
layout(binding = 3) buffer Progresses { Progress progress[]; };
layout(push_constant) uniform Step {
    uint size, parts, first_bias, rule;
    float lr, lr_bias, mean_factor, weight_decay, momentum, gain, square_gain, eps;
};

shared uint count;

void main() {
    uint group = workgroup_index(), i = group * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (rule >= MOMENTUM && gl_LocalInvocationIndex == 0)
        count = progress[group].steps = next_step(progress[group].steps);
    barrier();
    if (i >= size) return;

    float total = 0;
    for (uint part = 0; part < parts; part++) total += partials[part * size + i];
    if (rule == REPORT) result[i] = mean_factor * total;
    else if (i < first_bias || progress[group].has_bias != 0) {
        Optimizer optimizer = {rule, weight_decay, momentum, gain, square_gain, eps};
        Parameter p = {result[i], rule >= MOMENTUM ? moments[i] : 0, rule >= ADAM ? moments[size + i] : 0};
        p = stepped(optimizer, p, mean_factor * total, i < first_bias ? lr : lr_bias, count);
        result[i] = p.value;
        if (rule >= MOMENTUM) moments[i] = p.first_moment;
        if (rule >= ADAM) moments[size + i] = p.second_moment;
    }
}
