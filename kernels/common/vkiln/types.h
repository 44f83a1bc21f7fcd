// Element types, for both languages. `type` is one of f32 f16 bf16 s8 u8 s32 f64, or a macro for one.
#ifndef VKILN_TYPES_H
#define VKILN_TYPES_H

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

// An element in a buffer, and what it widens to for arithmetic; then four of each.
#define STORAGE(type) PASTE(storage_, type)
#define VALUE(type) PASTE(value_, type)
#define STORAGE4(type) PASTE(storage4_, type)
#define VALUE4(type) PASTE(VECTOR4_, VALUE(type))

// The unsigned integer of an element's size (f64 has none).
#define BITS(type) PASTE(bits_, type)

// LOAD widens exactly. STORE rounds a float to nearest even and saturates; s32 and f64 also take their VALUE.
#define LOAD(type, stored) PASTE(load_, type)(stored)
#define LOAD4(type, stored) PASTE(load4_, type)(stored)
#define STORE(type, value) PASTE(store_, type)(value)

// Constants of type VALUE(type). LOWEST and HIGHEST are finite.
#define ZERO(type) CAST(VALUE(type), 0)
#define ONE(type) CAST(VALUE(type), 1)
#define LOWEST(type) PASTE(lowest_, type)
#define HIGHEST(type) PASTE(highest_, type)

// For constant expressions, and for types known only at run time.
#define TYPE_ID(type) PASTE(id_, type)
#define IS_INTEGER(type) (TYPE_ID(type) >= id_s8)
#define SIZE_OF(type) (1u << (TYPE_ID(type) & 3))

// The low two bits of an id are the logarithm of the size in bytes.
#define id_f16 0x01
#define id_f32 0x02
#define id_f64 0x03
#define id_bf16 0x05
#define id_s8 0x08
#define id_s32 0x0A
#define id_u8 0x0C

#define value_f16 float
#define value_f32 float
#define value_f64 double
#define value_bf16 float
#define value_s8 int
#define value_s32 int
#define value_u8 int

#define bits_f16 storage_bf16
#define bits_f32 uint
#define bits_bf16 storage_bf16
#define bits_s8 storage_u8
#define bits_s32 uint
#define bits_u8 storage_u8

#define highest_f16 65504.0f
#define highest_f32 float_of(0x7F7FFFFFu)
#define highest_bf16 float_of(0x7F7F0000u)
#define highest_s8 127
#define highest_s32 2147483647
#define highest_u8 255

#define lowest_f16 (-highest_f16)
#define lowest_f32 (-highest_f32)
#define lowest_f64 (-highest_f64)
#define lowest_bf16 (-highest_bf16)
#define lowest_s8 (-128)
#define lowest_s32 (-2147483647 - 1)
#define lowest_u8 0

#define POSITIVE_INFINITY float_of(0x7F800000u)
#define NOT_A_NUMBER float_of(0x7FC00000u)

// Tests the bits, because a compiler that assumes finite arithmetic folds `v != v` to false.
bool is_nan(float v) { return 2u * bits_of(v) > 0xFF000000u; }

// From here up, a value rounds to infinity in f16.
#define F16_OVERFLOW 65520.0f

// Rounds a value in f16's range to the nearest f16, ties to even. Vulkan lets a device's own conversion
// truncate, so values are rounded here first, which makes that conversion exact.
float round_finite_to_f16(float v) {
#ifdef ENABLE_F16_ROUNDING
    return v;
#else
    uint exponent = clamp(bits_of(v) & 0x7F800000u, (127u - 14u) << 23, (127u + 15u) << 23);
    float spacing = float_of(exponent - (10u << 23)), per_spacing = float_of((264u << 23) - exponent);
    return round_even(v * per_spacing) * spacing;
#endif
}

// The same for any value.
float round_to_f16(float v) {
#ifdef ENABLE_F16_ROUNDING
    return v;
#else
    return magnitude(v) < F16_OVERFLOW ? round_finite_to_f16(v) : v * POSITIVE_INFINITY;
#endif
}

// `packed_bits`, which the device made of v, or the right f16 bits if v is NaN or too large. Vulkan does not say
// what packing does with those, and SwiftShader turns infinity into NaN.
uint with_f16_specials(uint packed_bits, float v) {
#ifdef ENABLE_F16_ROUNDING
    return packed_bits;
#else
    uint special = is_nan(v) ? 0x7FFFu : (bits_of(v) >> 16 & 0x8000u) | 0x7C00u;
    return magnitude(v) < F16_OVERFLOW ? packed_bits : special;
#endif
}

uint bf16_bits(float v) {
    uint bits = bits_of(v);
    return is_nan(v) ? bits >> 16 | 0x40u : (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16;
}

// The nearest integer from `lowest` to `highest`, which are small, and 0 for NaN. From 2^23 up every float is
// whole, so adding 1.5 * 2^23 rounds, and leaves the integer in the low bits. A conversion is slower.
int saturate_to(float v, int lowest, int highest) {
    float whole = min(max(v, CAST(float, lowest)), CAST(float, highest)) + 12582912.0f;
    int nearest = CAST(int, bits_of(whole)) - 0x4B400000;
    return is_nan(v) ? 0 : nearest;
}

int saturate_to_s32(float v) {
    if (v >= CAST(float, highest_s32)) return highest_s32;
    if (v <= CAST(float, lowest_s32)) return lowest_s32;
    return is_nan(v) ? 0 : CAST(int, round_even(v));
}

uint size_of(uint type_id) { return 1u << (type_id & 3u); }

// The element in the low bits of `bits`, whatever the higher ones hold.
float decode(uint bits, uint type_id) {
    switch (type_id) {
    case id_f16: return f16_value(bits);
    case id_bf16: return float_of(bits << 16);
    case id_s8: return CAST(float, CAST(int, bits << 24) >> 24);
    case id_u8: return CAST(float, bits & 0xFFu);
    case id_s32: return CAST(float, CAST(int, bits));
    }
    return float_of(bits);
}

// As STORE, into the low bits of a word whose higher ones are zero.
uint encode(float v, uint type_id) {
    switch (type_id) {
    case id_f16: return with_f16_specials(f16_bits(round_finite_to_f16(v)), v);
    case id_bf16: return bf16_bits(v);
    case id_s8: return CAST(uint, saturate_to(v, lowest_s8, highest_s8)) & 0xFFu;
    case id_u8: return CAST(uint, saturate_to(v, lowest_u8, highest_u8));
    case id_s32: return CAST(uint, saturate_to_s32(v));
    }
    return bits_of(v);
}

#endif
