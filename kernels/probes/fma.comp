#version 460
// The f32 arithmetic ceiling. Each invocation keeps SUMS values in registers and takes each through
// v = v * scale + shift, `turns * STEPS` times. The values are independent, which hides latency.
#extension GL_EXT_control_flow_attributes : require

const uint SUMS = 16, STEPS = 16;

layout(local_size_x = 256, local_size_x_id = 0) in;
layout(binding = 0) readonly buffer Start { float start[SUMS][256]; };
layout(binding = 1) writeonly buffer Totals { float totals[]; };
layout(push_constant) uniform Arguments { float scale; uint turns; };

void main() {
  float values[SUMS];
  [[unroll]] for (uint i = 0; i < SUMS; i++) values[i] = start[i][gl_GlobalInvocationID.x % 256];
  float shift = values[0];

  for (uint repeat = 0; repeat < turns; repeat++)
    [[unroll]] for (uint i = 0; i < SUMS * STEPS; i++) values[i % SUMS] = fma(values[i % SUMS], scale, shift);

  float total = 0;
  [[unroll]] for (uint i = 0; i < SUMS; i++) total += values[i];
  totals[gl_GlobalInvocationID.x] = total;
}
