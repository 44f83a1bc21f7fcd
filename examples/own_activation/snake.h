// The snake activation, z + sin²(z), which suits periodic signals. This is both GLSL and OpenCL C.
float activation(float z) { return z + sin(z) * sin(z); }
float activation_derivative(float z) { return 1.0f + sin(2.0f * z); }
