#version 460
// Reads one array and writes another.

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { uint amount; };

void main() {
  uint at = gl_GlobalInvocationID.x;
  if (at < target.length()) target[at] = source[at] + amount;
}
