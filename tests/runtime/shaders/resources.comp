#version 460
#extension GL_EXT_nonuniform_qualifier : require
// Aliased blocks, a descriptor array, and a uniform buffer in a later set.

layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer Floats { float floats[]; };
layout(binding = 0) readonly buffer Quads { uvec4 quads[]; };
#if UNSIZED
layout(binding = 1) readonly buffer Terms { float value; } terms[];
#else
layout(binding = 1) readonly buffer Terms { float value; } terms[3];
#endif
layout(set = 2, binding = 3) uniform Settings { float gain; uint count; } settings;
layout(set = 2, binding = 7) buffer Result { float total; };

void main() {
  total = floats[0] + uintBitsToFloat(quads[0].w);
  for (uint i = 0; i < settings.count; i++) total += settings.gain * terms[i].value;
}
