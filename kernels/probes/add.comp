#version 460
// The smallest kernel that takes a scalar. Its sum shows that every dispatch ran with its own value.

layout(local_size_x = 1) in;
layout(binding = 0) buffer Counter { uint counter; };
layout(push_constant) uniform Arguments { int amount; };

void main() { counter += uint(amount); }
