#version 460
// y = FACTOR * x. An invocation owns one element.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "config.h"

layout(local_size_x = GROUP_SIZE) in;
layout(binding = 0) readonly buffer X { T x[]; };
layout(binding = 1) writeonly buffer Y { T y[]; };
layout(push_constant) uniform Arguments { uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = T(FACTOR) * x[i];
}
