#version 460
// y += SIGN * a * x. Each invocation owns one element.
#include "update.glsl"

layout(constant_id = 0) const uint THREADS = 1;
layout(local_size_x_id = 0) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Arguments { uint n; float a; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = update(a, x[i], y[i]);
}
