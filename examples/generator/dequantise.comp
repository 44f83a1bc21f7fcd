#version 460
// Each workgroup expands one block to floats.
#include "blocks.glsl"

layout(local_size_x = BLOCK) in;
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() { y[gl_GlobalInvocationID.x] = weight(gl_GlobalInvocationID.x); }
