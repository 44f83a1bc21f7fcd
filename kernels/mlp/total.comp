#version 460
// Sums `count` partial gradients or losses in a fixed order. An invocation owns one element of the result. It
// scales the sum by `factor`, or by `bias_factor` from element `biases` on. With `add` the sum is added to
// the result, which updates a layer's parameters; otherwise it is stored, as the loss is.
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
