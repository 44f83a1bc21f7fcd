#version 460
// Adds up `count` parts in a fixed order, and scales them: those from `biases` on by a factor of their own.
// The result is added to a layer's parameters, or stored as the loss.
#include <vkiln/prelude.glsl>

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Parts { float parts[]; };
layout(binding = 1) buffer Result { float result[]; };
layout(push_constant) uniform Sizes {
    uint size, count, biases, add;
    float factor, bias_factor;
};

void main() {
    uint i = workgroup_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (i >= size) return;
    float total = 0;
    for (uint part = 0; part < count; part++) total += parts[part * size + i];
    result[i] = (add != 0 ? result[i] : 0) + (i < biases ? factor : bias_factor) * total;
}
