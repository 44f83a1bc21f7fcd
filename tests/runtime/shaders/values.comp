#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
// Echoes every kind of push constant and specialisation constant.

struct Pair { int first; float second; };

layout(local_size_x = 1) in;
layout(constant_id = 0) const int WHOLE = -3;
layout(constant_id = 5) const float REAL = 0.5;
layout(constant_id = 6) const bool FLAG = false;
layout(binding = 0) writeonly buffer Echo { double echo[]; };
layout(push_constant) uniform Arguments {
  uint groups;
  int whole;
  float real;
  double wide;
  int64_t big;
  vec3 vector;
  Pair pair;
  uint list[2];
  mat2 columns;
  layout(row_major) mat2 rows;
};

void main() {
  double all[] = {groups, whole, real, wide, double(big), vector.z, pair.first, pair.second, list[1],
                  columns[0][1], rows[0][1], WHOLE, REAL, FLAG ? 1 : 0};
  for (int i = 0; i < all.length(); i++) echo[i] = all[i];
}
