// The activations and their derivatives, for both languages. ACTIVATION_FILE names the user's own.
#include <vkiln/functions.h>

// In the order of ACTIVATIONS in network.py.
#define IDENTITY 0
#define RELU 1
#define LEAKY_RELU 2
#define SIGMOID 3
#define TANH 4
#define GELU 5
#define SWISH 6
#define OWN_ACTIVATION 7

#define LEAKY_RELU_SLOPE 0.01f

#ifdef ACTIVATION_FILE
#include ACTIVATION_FILE
#else
float activation(float z) { return z; }
float activation_derivative(float z) { return 1.0f; }
#endif

// KINDS has a bit for each kind that may occur, so that the compiler drops the others.
#ifndef KINDS
#define KINDS 0xFFu
#endif
#define IS(name) ((KINDS >> name & 1u) != 0u && kind == name)

float activate(uint kind, float z) {
    if (IS(RELU)) return z < 0.0f ? 0.0f : z;
    if (IS(LEAKY_RELU)) return z < 0.0f ? LEAKY_RELU_SLOPE * z : z;
    if (IS(SIGMOID)) return logistic(z);
    if (IS(TANH)) return hyperbolic_tangent(z);
    if (IS(GELU)) return z * normal_cdf(z);
    if (IS(SWISH)) return z * logistic(z);
    if (IS(OWN_ACTIVATION)) return activation(z);
    return z;
}

// Not s * (1 - s), which loses all its digits where the sigmoid s is close to 1.
float logistic_derivative(float z) {
    float t = NATIVE(exp)(-magnitude(z));
    return t / ((1.0f + t) * (1.0f + t));
}

float derivative_of(uint kind, float z) {
    if (IS(RELU)) return z > 0.0f ? 1.0f : 0.0f;
    if (IS(LEAKY_RELU)) return z > 0.0f ? 1.0f : LEAKY_RELU_SLOPE;
    if (IS(SIGMOID)) return logistic_derivative(z);
    if (IS(TANH)) return 4.0f * logistic_derivative(2.0f * z);
    if (IS(GELU)) return normal_cdf(z) + z * 0.39894228f * NATIVE(exp)(-0.5f * z * z);
    if (IS(SWISH)) return logistic(z) + z * logistic_derivative(z);
    if (IS(OWN_ACTIVATION)) return activation_derivative(z);
    return 1.0f;
}
