#version 460
// The memory ceiling. A workgroup copies one contiguous block of 16 KiB, and each invocation has all
// its loads in flight before its first store.
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x = 256, local_size_x_id = 0) in;
layout(constant_id = 0) const uint WIDTH = 256;
const uint LOADS = 1024 / WIDTH;

layout(binding = 0) readonly restrict buffer Source { uvec4 source[]; };
layout(binding = 1) writeonly restrict buffer Target { uvec4 target[]; };

void main() {
  uint first = gl_WorkGroupID.x * WIDTH * LOADS + gl_LocalInvocationID.x;
  uvec4 held[LOADS];
  [[unroll]] for (uint i = 0; i < LOADS; i++) held[i] = source[first + i * WIDTH];
  [[unroll]] for (uint i = 0; i < LOADS; i++) target[first + i * WIDTH] = held[i];
}
