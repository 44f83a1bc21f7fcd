// Scalar functions for both languages. They keep their relative accuracy near zero, and follow IEEE 754 for
// zeros, infinities and NaN. Vulkan promises neither for its own exp, tanh, log, sqrt and pow, even
// under SignedZeroInfNanPreserve, so only finite arguments are left to those.
#ifndef VKILN_FUNCTIONS_H
#define VKILN_FUNCTIONS_H

// Unlike min and max, these propagate NaN.
float least(float a, float b) { return a < b || is_nan(a) ? a : b; }
float greatest(float a, float b) { return a > b || is_nan(a) ? a : b; }
float clip(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

float square_root(float x) {
    if (x < 0.0f) return NOT_A_NUMBER;
    return x < POSITIVE_INFINITY ? NATIVE(sqrt)(x) : x;
}

// From 2^23 up, every float is whole.
float nearest_whole(float x) { return magnitude(x) < 8388608.0f ? round_even(x) : x; }

// e^x for x up to 88. It is 0 below -110. The caller must propagate NaN.
float bounded_exponential(float x) { return NATIVE(exp)(x > -110.0f ? x : -110.0f); }

// The bound is the logarithm of the largest float.
float exponential(float x) { return x < 88.72284f ? bounded_exponential(x) : x * POSITIVE_INFINITY; }

float logarithm(float x) {
    if (x == 0.0f) return -POSITIVE_INFINITY;
    if (x < 0.0f) return NOT_A_NUMBER;
    return x < POSITIVE_INFINITY ? NATIVE(log)(x) : x;
}

// e^x - 1, by its Taylor series where the subtraction would cancel.
float exp_minus_one(float x) {
    float series = 1.0f;
    EACH (i, 8) series = fma(series, x * (1.0f / CAST(float, 9u - i)), 1.0f);
    return magnitude(x) < 0.5f ? x * series : exponential(x) - 1.0f;
}

// ln(1 + e^x). With t = e^-|x|, ln(1 + t) is 2 atanh(t / (2 + t)), whose series is short.
float softplus(float x) {
    float t = bounded_exponential(-magnitude(x)), s = t / (2.0f + t), series = 0.0f;
    EACH (i, 7) series = fma(series, s * s, 2.0f / CAST(float, 13u - 2u * i));
    return greatest(x, 0.0f) + s * series;
}

float logistic(float x) { return 1.0f / (1.0f + exponential(-x)); }

float hyperbolic_tangent(float x) {
    float t = exp_minus_one(-2.0f * magnitude(x));
    return (x < 0.0f ? t : -t) / (t + 2.0f);
}

// (1 + erf(x / sqrt(2))) / 2. The polynomial is a least-squares fit of erfc(z) e^(z z) / t, good to 2e-7.
float normal_cdf(float x) {
    float t = 1.0f / (1.0f + 0.353553391f * magnitude(x));
    float fit = 0.420089185f + t * (-0.120725803f + t * 0.0120418137f);
    fit = -0.0881714001f + t * (0.405213386f + t * (-0.654405296f + t * fit));
    fit = 0.282070637f + t * (0.28273955f + t * (0.239571467f + t * (0.221576408f + t * fit)));
    float tail = 0.5f * t * fit * bounded_exponential(-0.5f * x * x);
    return x < 0.0f ? tail : 1.0f - tail;
}

// |x|^y for a finite y. Small whole powers are products, so that they are exact when they can be.
float power_of_magnitude(float x, float y) {
    float base = magnitude(x), count = magnitude(y);
    if (count <= 8.0f && y == round_even(y)) {
        float product = 1.0f;
        for (float i = 0.0f; i < count; i += 1.0f) product *= base;
        return y < 0.0f ? 1.0f / product : product;
    }
    if (base == 0.0f || base == POSITIVE_INFINITY)
        return (base == 0.0f) == (y > 0.0f) ? 0.0f : POSITIVE_INFINITY;
    return is_nan(x) ? x : NATIVE(exp2)(y * NATIVE(log2)(base));
}

// As C's powf, for a finite y.
float power(float x, float y) {
    bool whole = y == round_even(y), odd = whole && 0.5f * y != round_even(0.5f * y);
    // A finite, negative x has no real power but a whole one.
    if (!whole && bits_of(x) > 0x80000000u && bits_of(x) < 0xFF800000u) return NOT_A_NUMBER;
    return float_of(bits_of(power_of_magnitude(x, y)) | (odd ? bits_of(x) & 0x80000000u : 0u));
}

#endif
