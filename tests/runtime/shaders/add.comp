#version 460
// Adds `amount` to each item, on a launch of one or two axes.

layout(local_size_x = 64) in;
layout(binding = 0) buffer Items { uint x[]; };
layout(push_constant) uniform Arguments { uint amount; };

void main() {
  uint at = gl_GlobalInvocationID.y * gl_NumWorkGroups.x * 64 + gl_GlobalInvocationID.x;
  if (at < x.length()) x[at] += amount;
}
