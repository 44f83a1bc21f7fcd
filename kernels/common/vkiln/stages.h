// What a post-op stage computes, for both languages. Kernels include postops.glsl or postops.h instead.
#ifndef VKILN_STAGES_H
#define VKILN_STAGES_H

#include <vkiln/functions.h>

// The host reads these numbers from this file. Code 0 is an unused stage, after a chain's end.
#define OP_SUM 1
#define OP_ADD 2
#define OP_SUB 3
#define OP_MUL 4
#define OP_DIV 5
#define OP_MIN 6
#define OP_MAX 7
#define OP_GE 8
#define OP_GT 9
#define OP_LE 10
#define OP_LT 11
#define OP_EQ 12
#define OP_NE 13
#define OP_PRELU 14
#define OP_RELU 15
#define OP_LEAKY_RELU 16
#define OP_ELU 17
#define OP_LINEAR 18
#define OP_CLIP 19
#define OP_POW 20
#define OP_GELU_ERF 21
#define OP_GELU_TANH 22
#define OP_SWISH 23
#define OP_SOFT_RELU 24
#define OP_MISH 25
#define OP_HARDSIGMOID 26
#define OP_HARDSWISH 27
#define OP_ABS 28
#define OP_EXP 29
#define OP_LOG 30
#define OP_SQRT 31
#define OP_SQUARE 32
#define OP_TANH 33
#define OP_LOGISTIC 34
#define OP_ROUND 35
// A stage reads at most one array, so `select` is two: the first keeps the condition for the second.
#define OP_CONDITION 36
#define OP_SELECT 37

// A stage's code packs, lowest first: the operation; the operand's type id; how many stages back to find its
// runs (see below); the ACCESS_ mode for a quad of the operand; which of the chain's bindings holds it; the
// number of runs; and a bit that is set if the scale is not 1. Stages with equal runs read the same ones, so
// that the driver works out their index once.
// Bit 30 is always clear. Two masks include it so that clspv cannot narrow the switches on those fields to
// 8 bits, which would need shaderInt8.
#define OPERATION(code) ((code) & 0x400000FFu)
#define OPERAND_TYPE(code) (((code) & 0x40000F00u) >> 8)
#define RUNS_BACK(code) ((code) >> 12 & 0xFu)
#define ACCESS(code) ((code) >> 16 & 0x3u)
#define OPERAND_BINDING(code) ((code) >> 18 & 0x3Fu)
#define RUNS(code) ((code) >> 24 & 0x7Fu)
#define SCALED(code) ((code) >> 31 != 0u)

#define ACCESS_NONE 0
#define ACCESS_WIDE 1   // four contiguous elements, in one load
#define ACCESS_SAME 2   // one element serves all four
#define ACCESS_GATHER 3 // four separate loads

// A run is a set of adjacent output axes along which a broadcast operand varies, merged into one axis. A
// stage has STAGE_ENTRIES entries of four words: first (a, b, scale, code), then `step` and `size` for each
// run. `step` is the run's stride in the output and `size` its length, both as divisors. step.w is the run's
// stride in the operand.
#define MAX_RUNS 6
#define RUNS_REACH 16 // RUNS_BACK is less than this
#define RUNS_ALL (MAX_RUNS + 1) // in place of a count of runs: the operand is indexed as the output is
#define STAGE_ENTRIES (1 + 2 * MAX_RUNS)

// EACH_STAGE(F, name) is F(name00000, 0) F(name00001, 1) and so on, up to the power of two that holds STAGES.
#define TWICE_1(F, name, i) F(name##0, 2 * (i)) F(name##1, 2 * (i) + 1)
#define TWICE_2(F, name, i) TWICE_1(F, name##0, 2 * (i)) TWICE_1(F, name##1, 2 * (i) + 1)
#define TWICE_3(F, name, i) TWICE_2(F, name##0, 2 * (i)) TWICE_2(F, name##1, 2 * (i) + 1)
#define TWICE_4(F, name, i) TWICE_3(F, name##0, 2 * (i)) TWICE_3(F, name##1, 2 * (i) + 1)
#if STAGES > 16
#define EACH_STAGE(F, name) TWICE_4(F, name##0, 0) TWICE_4(F, name##1, 1)
#elif STAGES > 8
#define EACH_STAGE(F, name) TWICE_4(F, name##0, 0)
#elif STAGES > 4
#define EACH_STAGE(F, name) TWICE_3(F, name##00, 0)
#elif STAGES > 2
#define EACH_STAGE(F, name) TWICE_2(F, name##000, 0)
#elif STAGES > 0
#define EACH_STAGE(F, name) TWICE_1(F, name##0000, 0)
#else
#define EACH_STAGE(F, name)
#endif

float apply_operation(uint operation, float v, float operand, float a, float b) {
    switch (operation) {
    case OP_SUM: return v + a * (operand - b);
    case OP_ADD: return v + operand;
    case OP_SUB: return v - operand;
    case OP_MUL: return v * operand;
    case OP_DIV: return v / operand;
    case OP_MIN: return least(v, operand);
    case OP_MAX: return greatest(v, operand);
    case OP_GE: return v >= operand ? 1.0f : 0.0f;
    case OP_GT: return v > operand ? 1.0f : 0.0f;
    case OP_LE: return v <= operand ? 1.0f : 0.0f;
    case OP_LT: return v < operand ? 1.0f : 0.0f;
    case OP_EQ: return v == operand ? 1.0f : 0.0f;
    case OP_NE: return v == operand ? 0.0f : 1.0f;
    case OP_PRELU: return v > 0.0f ? v : v * operand;
    case OP_RELU: return v < 0.0f ? 0.0f : v;
    case OP_LEAKY_RELU: return v > 0.0f ? v : a * v;
    case OP_ELU: return v > 0.0f ? v : a * exp_minus_one(v);
    case OP_LINEAR: return a * v + b;
    case OP_CLIP: return clip(v, a, b);
    case OP_POW: return a * power(v, b);
    case OP_GELU_ERF: return v * normal_cdf(v);
    case OP_GELU_TANH: return v * logistic(1.59576912f * (v + 0.044715f * v * v * v));
    case OP_SWISH: return v * logistic(a * v);
    case OP_SOFT_RELU: return a * v > 20.0f ? v : softplus(a * v) / a;
    case OP_MISH: return v * hyperbolic_tangent(softplus(v));
    case OP_HARDSIGMOID: return clip(a * v + b, 0.0f, 1.0f);
    case OP_HARDSWISH: return v * clip(a * v + b, 0.0f, 1.0f);
    case OP_ABS: return magnitude(v);
    case OP_EXP: return exponential(v);
    case OP_LOG: return logarithm(v);
    case OP_SQRT: return square_root(v);
    case OP_SQUARE: return v * v;
    case OP_TANH: return hyperbolic_tangent(v);
    case OP_LOGISTIC: return logistic(v);
    case OP_ROUND: return nearest_whole(v);
    }
    return v;
}

#endif
