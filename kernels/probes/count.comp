#version 460
// The smallest possible kernel. Its count shows that every dispatch ran, and that no two overlapped.

layout(local_size_x = 1) in;
layout(binding = 0) buffer Counter { uint counter; };

void main() { counter += 1u; }
