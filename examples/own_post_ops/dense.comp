#version 460
// y = chain(weights x). An invocation owns one output.
#include <vkiln/postops.glsl>

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) readonly buffer Weights { float weights[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Sizes { uint inputs, outputs; };

void main() {
    uint row = gl_GlobalInvocationID.x;
    if (row >= outputs) return;
    float sum = 0;
    for (uint i = 0; i < inputs; i++) sum += weights[row * inputs + i] * x[i];
    y[row] = post_ops(sum, row);
}
