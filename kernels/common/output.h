// The epilogue of the built-in kernels: applies the post-ops to a quad (four results), converts it to the
// output's type and stores it. DTYPE is the input's type; the output's is chosen at run time.
#ifndef OUTPUT_H
#define OUTPUT_H

#include <vkiln/postops.h>

#define OUT_TYPE SPEC_CONSTANT(OUT_TYPE)
#define ALIGNED SPEC_CONSTANT(ALIGNED) // quads are contiguous, from multiples of 4

// y and y_narrow are the same memory.
#define OUTPUT_PARAMETERS global uint *y, global BITS(DTYPE) *y_narrow, POST_OPS_PARAMETERS
#define OUTPUT_ARGUMENTS y, y_narrow, POST_OPS_ARGUMENTS

// The flat indices of `count` results that lie `stride` apart. Unused components repeat the last.
uint4 quad_indices(uint first, uint stride, uint count) {
    uint4 lanes = (uint4)(0, 1, 2, 3);
    return first + (ALIGNED ? lanes : min(lanes, count - 1) * stride);
}

uint4 encode_quad(float4 v) {
    uint4 bits = as_uint4(v);
    if (OUT_TYPE != id_f32) {
#pragma nounroll
        for (uint i = 0; i < 4; i++) {
            UNROLL_IN_DRIVER;
            bits = (uint4)(bits.yzw, encode(as_float(bits.x), OUT_TYPE));
        }
    }
    return bits;
}

__attribute__((overloadable)) uint4 encode_results(float4 v, uint4 at, OUTPUT_PARAMETERS) {
    return encode_quad(post_ops(v, at));
}

// With no post-ops, s32 results are stored as they are: a trip through f32 would keep only 24 bits.
__attribute__((overloadable)) uint4 encode_results(int4 v, uint4 at, OUTPUT_PARAMETERS) {
    if (STAGES == 0 && OUT_TYPE == id_s32) return as_uint4(v);
    return encode_results(convert_float4(v), at, OUTPUT_ARGUMENTS);
}

void store_one(uint at, uint bits, uint size, global uint *y, global BITS(DTYPE) *y_narrow) {
    if (size == 4) y[at] = bits;
    else if (SIZE_OF(DTYPE) < 4 && size == SIZE_OF(DTYPE)) y_narrow[at] = bits;
    else {
        // Writes part of a word with atomics, so that a narrow output needs no 8- or 16-bit storage feature.
        uint word = at * size / 4, shift = at * size % 4 * 8;
        atomic_and(y + word, ~((size == 2 ? 0xFFFFu : 0xFFu) << shift));
        atomic_or(y + word, bits << shift);
    }
}

void store_quad(uint4 at, uint count, uint4 bits, OUTPUT_PARAMETERS) {
    uint size = size_of(OUT_TYPE);
    if (!ALIGNED) {
#pragma nounroll
        for (uint i = 0; i < count; i++, at = at.yzwx, bits = bits.yzwx)
            store_one(at.x, bits.x, size, y, y_narrow);
    } else if (size == 4) vstore4(bits, at.x / 4, y);
    else if (size == 2) vstore2(bits.xz | bits.yw << 16, at.x / 4, y);
    else y[at.x / 4] = bits.x | bits.y << 8 | bits.z << 16 | bits.w << 24;
}

#endif
