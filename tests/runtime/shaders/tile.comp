#version 460
// Reverses each workgroup's items through shared memory whose size comes from constants.

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int ROWS = 1;
const int STRIDE = int(gl_WorkGroupSize.x) > 8 ? int(gl_WorkGroupSize.x) : 8;
shared float tile[(ROWS + 1) * STRIDE];
layout(binding = 0) buffer Items { float x[]; };

void main() {
  tile[gl_LocalInvocationID.x] = x[gl_GlobalInvocationID.x];
  barrier();
  x[gl_GlobalInvocationID.x] = tile[gl_WorkGroupSize.x - 1 - gl_LocalInvocationID.x];
}
