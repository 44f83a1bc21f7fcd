#version 460
// Takes as long as asked. The loop is short because lavapipe ends any loop after 65,535 turns.

layout(local_size_x = 1) in;
layout(binding = 0) buffer State { uint state; };

void main() {
  uint word = state | 1u;
  for (uint i = 0; i < 60000; i++) word = (word ^ (word >> 7)) * 2654435761u + i;
  state = word;
}
