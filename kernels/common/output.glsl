// The epilogue of the built-in kernels: applies the post-ops to a quad (four results), converts it to the
// output's type and stores it. DTYPE is the input's type; the output's is chosen at run time.
#ifndef OUTPUT_GLSL
#define OUTPUT_GLSL

#include <vkiln/postops.glsl>

layout(constant_id = 900) const uint OUT_TYPE = id_f32;
layout(constant_id = 901) const bool ALIGNED = false; // quads are contiguous, from multiples of 4
const uint OUT_SIZE = 1u << (OUT_TYPE & 3u);

layout(binding = 1) buffer Y { uint y[]; };
layout(binding = 1) buffer Y2 { uvec2 y_pairs[]; };
layout(binding = 1) buffer Y4 { uvec4 y_quads[]; };
#ifndef BY_WORDS
layout(binding = 1) buffer YNarrow { BITS(DTYPE) y_narrow[]; };
#endif

// The flat indices of `count` results that lie `stride` apart. Unused components repeat the last.
uvec4 quad_indices(uint first, uint stride, uint count) {
    const uvec4 LANES = uvec4(0, 1, 2, 3);
    return first + (ALIGNED ? LANES : min(LANES, count - 1) * stride);
}

// Whether this device's packing needs no help. Vulkan lets it truncate, so it is tried on the hard cases.
// Their sign is known only at run time, or the compiler would answer in the device's place.
bool packing_rounds_to_even() {
#ifdef ENABLE_F16_ROUNDING
    return true;
#else
#define PACKED(a, b) (f16_pair(float_of(uvec2(a, b) | gl_WorkGroupID.x << 31)) & 0x7FFF7FFFu)
    uint wrong = PACKED(0x3F801000u, 0x3F801001u) ^ 0x3C013C00u; // a tie that rounds down, and the next float
    wrong |= PACKED(0x33C00000u, 0x477FF000u) ^ 0x7C000002u;     // ties that round up: subnormal; to infinity
    wrong |= PACKED(0x7F800000u, 0x7FC00000u) & 0x7E007FFFu ^ 0x7E007C00u; // infinity and NaN
    return wrong == 0;
#endif
}

// Converts in pairs, which is faster than one by one.
uvec2 f16_quad(vec4 v) {
    if (packing_rounds_to_even()) return uvec2(f16_pair(v.xy), f16_pair(v.zw));
    vec4 rounded;
    EACH (i, 4) rounded[i] = round_finite_to_f16(v[i]);
    uvec2 pairs = uvec2(f16_pair(rounded.xy), f16_pair(rounded.zw));
    // A value out of range is rare. On SwiftShader it spoils its neighbour too.
    [[dont_flatten]] if (!all(lessThan(abs(v), vec4(F16_OVERFLOW))))
        EACH (i, 2) pairs[i] = encode(v[2 * i], id_f16) | encode(v[2 * i + 1], id_f16) << 16;
    return pairs;
}

// The results as they lie in memory, in the first OUT_SIZE words.
uvec4 encode_quad(vec4 v) {
    if (OUT_TYPE == id_f16) return uvec4(f16_quad(v), 0, 0);
    uvec4 words = uvec4(0);
    EACH (i, 4) words[i * OUT_SIZE / 4] |= encode(v[i], OUT_TYPE) << i * OUT_SIZE % 4 * 8;
    return words;
}

uvec4 encode_results(vec4 v, uvec4 at) { return encode_quad(post_ops(v, at)); }

// With no post-ops, s32 results are stored as they are: a trip through f32 would keep only 24 bits.
uvec4 encode_results(ivec4 v, uvec4 at) {
    return STAGES == 0 && OUT_TYPE == id_s32 ? uvec4(v) : encode_results(vec4(v), at);
}

// Stores the `i`th result of an encoded quad.
void store_one(uint at, uvec4 words, uint i) {
    uint mask = ~0u >> 32 - 8 * OUT_SIZE, bits = words[i * OUT_SIZE / 4] >> i * OUT_SIZE % 4 * 8 & mask;
    if (OUT_SIZE == 4) y[at] = bits;
#ifndef BY_WORDS
    else if (OUT_SIZE == SIZE_OF(DTYPE)) y_narrow[at] = BITS(DTYPE)(bits);
#endif
    else {
        // Writes part of a word with atomics, so that a narrow output needs no 8- or 16-bit storage feature.
        uint word = at / (4 / OUT_SIZE), shift = at * OUT_SIZE % 4 * 8;
        atomicAnd(y[word], ~(mask << shift));
        atomicOr(y[word], bits << shift);
    }
}

void store_quad(uvec4 at, uint count, uvec4 words) {
    if (!ALIGNED) {
        EACH (i, 4) if (i < count) store_one(at[i], words, i);
    } else if (count > 0) {
        if (OUT_SIZE == 4) y_quads[at.x / 4] = words;
        else if (OUT_SIZE == 2) y_pairs[at.x / 4] = words.xy;
        else y[at.x / 4] = words.x;
    }
}

#endif
