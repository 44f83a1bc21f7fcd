#version 460
// Runs for a chosen time. Each invocation takes one word through `steps` xorshift steps, which
// depend on each other and have no closed form that a compiler knows.

layout(local_size_x = 64) in;
layout(binding = 0) buffer Words { uint words[]; };
layout(push_constant) uniform Arguments { uint count, steps; };

uint xorshift(uint word) {
  word ^= word << 13;
  word ^= word >> 17;
  return word ^ (word << 5);
}

void main() {
  uint at = gl_GlobalInvocationID.x;
  if (at >= count) return;
  uint word = words[at];
  for (uint i = 0; i < steps; i++) word = xorshift(word);
  words[at] = word;
}
