#version 460
// Max or average pooling in NHWC. The host passes NCHW as N * C images of one channel. An invocation owns one
// pack of an output pixel: 16 bytes of channels if WIDE, and otherwise one channel.
#include "input.glsl"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(constant_id = 0) const int KH = 1;
layout(constant_id = 1) const int KW = 1;
layout(constant_id = 2) const bool WIDE = false;
const uint PER_WORD = 4 / SIZE_OF(DTYPE), BITS = 8 * SIZE_OF(DTYPE), LANES = WIDE ? 4 * PER_WORD : 1;

layout(binding = 0) readonly buffer X16 { uvec4 x_packs[]; };
#ifdef BY_WORDS
layout(binding = 1) buffer Y { uint y[]; };
#else
layout(binding = 1) writeonly buffer Y { STORAGE(DTYPE) y[]; };
#endif
layout(binding = 1) writeonly buffer Y16 { uvec4 y_packs[]; };
layout(push_constant) uniform Sizes {
    uvec4 packs, out_width, out_height; // as divisors
    ivec2 size, stride, padding;        // (height, width)
    ivec2 counted;                      // how much of the padding counts toward an average
    uint outputs;
};

float results[LANES];

// NaN is tracked apart from the maximum. This module does not ask for NaN preservation, so any driver may
// compile a compare-and-select to a max instruction, which drops NaN. Adding to a magnitude carries into
// its sign bit if it is above infinity, which tests both halves of a word at once.
const bool HALVES = WIDE && BITS == 16;
const uint MAGNITUDES = HALVES ? 0x7FFF7FFFu : 0x7FFFFFFFu;
const uint INFINITIES = !HALVES ? 0x7F800000u : TYPE_ID(DTYPE) == id_f16 ? 0x7C007C00u : 0x7F807F80u;
uvec4 carries = uvec4(0);

bool saw_nan(uint lane) {
    uint sign_bit = HALVES && lane % 2 == 0 ? 15 : 31;
    return !IS_INTEGER(DTYPE) && (carries[HALVES ? lane / 2 : lane] >> sign_bit & 1) != 0;
}

// Adds one tap to the results. A tap on the padding reads the nearest pixel instead. That pixel is in the
// window too, so it cannot change a maximum; an average leaves it out.
void accumulate(uint image, ivec2 tap, uint pack) {
    ivec2 pixel = clamp(tap, ivec2(0), size - 1);
    uint at = ((image * size.x + pixel.x) * size.y + pixel.y) * packs.x + pack;
    uvec4 words = WIDE ? x_packs[at] : uvec4(0);
    EACH (i, LANES) {
        float v = WIDE ? decode(words[i / PER_WORD] >> i % PER_WORD * BITS, TYPE_ID(DTYPE))
                       : load_x(at);
        results[i] = AVERAGE == 1 ? results[i] + (pixel == tap ? v : 0.0) : max(results[i], v);
        if (!WIDE) words.x = bits_of(v);
    }
    carries |= (words & MAGNITUDES) + (MAGNITUDES - INFINITIES);
}

// A maximum is one of the inputs, so it needs no rounding. Only NaN and infinity need `encode`.
bool store_if_finite_f16(uint at) {
    bool finite = ((carries.x | carries.y | carries.z | carries.w) & ~MAGNITUDES) == 0;
    EACH (i, LANES) finite = finite && abs(results[i]) < F16_OVERFLOW;
    uvec4 words;
    EACH (i, LANES / 2) words[i] = f16_pair(vec2(results[2 * i], results[2 * i + 1]));
    if (finite) y_packs[at] = words;
    return finite;
}

void store(uint at) {
    uvec4 words = uvec4(0);
    EACH (i, LANES) words[i / PER_WORD] |= encode(results[i], TYPE_ID(DTYPE)) << i % PER_WORD * BITS;
    if (WIDE) y_packs[at] = words;
#ifdef BY_WORDS
    else {
        // Other invocations own the rest of the word.
        atomicAnd(y[at / PER_WORD], ~((1u << BITS) - 1 << at % PER_WORD * BITS));
        atomicOr(y[at / PER_WORD], words.x << at % PER_WORD * BITS);
    }
#else
    else y[at] = STORE(DTYPE, results[0]);
#endif
}

void main() {
    uint at = workgroup_index() * THREADS + gl_LocalInvocationIndex;
    if (at >= outputs) return;
    uint pixel = quotient(at, packs), row = quotient(pixel, out_width), image = quotient(row, out_height);
    ivec2 corner = ivec2(modulo(row, out_height), modulo(pixel, out_width)) * stride - padding;
    ASSUME(corner.x < size.x && corner.y < size.y);

    EACH (i, LANES) results[i] = AVERAGE == 1 ? 0.0 : -POSITIVE_INFINITY;
    uint pack = modulo(at, packs);
    if (KH <= 3 && KW <= 3) { // unrolled, so that all the loads are in flight together
        EACH (r, KH) EACH (s, KW) accumulate(image, corner + ivec2(r, s), pack);
    } else {
        for (int r = 0; r < KH; r++)
            for (int s = 0; s < KW; s++) accumulate(image, corner + ivec2(r, s), pack);
    }

    if (AVERAGE == 1) {
        ivec2 window = min(corner + ivec2(KH, KW), size + counted) - max(corner, -counted);
        EACH (i, LANES) results[i] /= float(window.x) * float(window.y);
    } else {
        if (WIDE && TYPE_ID(DTYPE) == id_f16 && store_if_finite_f16(at)) return;
        EACH (i, LANES) if (saw_nan(i)) results[i] = NOT_A_NUMBER;
    }
    store(at);
}
