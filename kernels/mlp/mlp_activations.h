// The activations and their derivatives, for both languages. ACTIVATION_FILE names the user's own.
#include <vkiln/functions.h>

// As in network.py. Users' built kernels hold these numbers, so none may change.
#define IDENTITY 0
#define RELU 1
#define LEAKY_RELU 2
#define SIGMOID 3
#define TANH 4
#define GELU 5
#define SWISH 6
#define OWN_ACTIVATION 7
#define RELU6 8

#define LEAKY_RELU_SLOPE 0.01f

#ifdef ACTIVATION_FILE
#include ACTIVATION_FILE
#else
float activation(float z) { return z; }
float activation_derivative(float z) { return 1.0f; }
#endif

// KINDS has a bit for each kind that may occur, so that the compiler drops the others.
#ifndef KINDS
#define KINDS 0x1FFu
#endif
#define IS(name) ((KINDS >> name & 1u) != 0u && kind == name)

// This and derivative_of have one exit. With a return for each kind,
// SwiftShader never finishes compiling layer.comp.
float activate(uint kind, float z) {
    float y = z;
    if (IS(RELU)) y = z < 0.0f ? 0.0f : z;
    else if (IS(LEAKY_RELU)) y = z < 0.0f ? LEAKY_RELU_SLOPE * z : z;
    else if (IS(SIGMOID)) y = logistic(z);
    else if (IS(TANH)) y = hyperbolic_tangent(z);
    else if (IS(GELU)) y = z * normal_cdf(z);
    else if (IS(SWISH)) y = z * logistic(z);
    else if (IS(RELU6)) y = clip(z, 0.0f, 6.0f);
    else if (IS(OWN_ACTIVATION)) y = activation(z);
    return y;
}

// Not s * (1 - s), which loses all its digits where the sigmoid s is close to 1.
float logistic_derivative(float z) {
    float t = bounded_exponential(-magnitude(z));
    return is_nan(z) ? z : t / ((1.0f + t) * (1.0f + t));
}

float derivative_of(uint kind, float z) {
    float slope = 1.0f;
    if (IS(RELU)) slope = z > 0.0f ? 1.0f : 0.0f;
    else if (IS(LEAKY_RELU)) slope = z > 0.0f ? 1.0f : LEAKY_RELU_SLOPE;
    else if (IS(SIGMOID)) slope = logistic_derivative(z);
    else if (IS(TANH)) slope = 4.0f * logistic_derivative(2.0f * z);
    else if (IS(GELU)) slope = normal_cdf(z) + z * 0.39894228f * bounded_exponential(-0.5f * z * z);
    else if (IS(SWISH)) slope = logistic(z) + z * logistic_derivative(z);
    else if (IS(RELU6)) slope = z > 0.0f && z < 6.0f ? 1.0f : 0.0f;
    else if (IS(OWN_ACTIVATION)) slope = activation_derivative(z);
    return slope;
}
