// What every GLSL kernel starts from: element types, feature switches, PRINT and ASSUME. See docs/prelude.md.
#ifndef VKILN_PRELUDE_GLSL
#define VKILN_PRELUDE_GLSL

// Enabling an extension adds no capability until a kernel uses it.
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require

#if defined(ENABLE_F16) || defined(ENABLE_F16_ROUNDING)
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#ifdef ENABLE_F64
#extension GL_EXT_shader_explicit_arithmetic_types_float64 : require
#endif
#ifdef ENABLE_ATOMICS
#define ATOMIC_ADD(target, value) atomicAdd(target, value)
#define ATOMIC_MIN(target, value) atomicMin(target, value)
#define ATOMIC_MAX(target, value) atomicMax(target, value)
#endif
#ifdef ENABLE_FLOAT_ATOMICS
#extension GL_EXT_shader_atomic_float : require
#define ATOMIC_ADD_FLOAT(target, value) atomicAdd(target, value)
#endif

#include <vkiln/debug.glsl>

// Spellings that let one header serve both GLSL and OpenCL C.
#define CAST(type, value) type(value)
#define bits_of floatBitsToUint
#define float_of uintBitsToFloat
#define magnitude abs
#define round_even roundEven
#define NATIVE(function) function
#define f16_value(bits) unpackHalf2x16(bits).x
#ifdef ENABLE_F16_ROUNDING
// RoundingModeRTE for 16-bit floats: the device rounds, which saves ten instructions a store.
#extension GL_EXT_spirv_intrinsics : require
spirv_execution_mode(capabilities = [4467], 4462, 16);
#define f16_pair(v) packFloat2x16(f16vec2(v))
#else
#define f16_pair packHalf2x16
#endif
#define f16_bits(v) f16_pair(vec2(v, 0.0))

#include <vkiln/types.h>

#define VECTOR4_float vec4
#define VECTOR4_double dvec4
#define VECTOR4_int ivec4
#define highest_f64 1.7976931348623157e308lf

#define storage_f16 float16_t
#define storage_f32 float
#define storage_f64 double
#define storage_bf16 uint16_t
#define storage_s8 int8_t
#define storage_s32 int
#define storage_u8 uint8_t

#define storage4_f16 f16vec4
#define storage4_f32 vec4
#define storage4_f64 dvec4
#define storage4_bf16 u16vec4
#define storage4_s8 i8vec4
#define storage4_s32 ivec4
#define storage4_u8 u8vec4

// These are macros because a function with a narrow parameter would need 8- or 16-bit arithmetic features.
#define load_f16(v) float(v)
#define load_f32(v) (v)
#define load_f64(v) (v)
#define load_bf16(v) float_of(uint(v) << 16)
#define load_s8(v) int(v)
#define load_s32(v) (v)
#define load_u8(v) int(uint(v))

#define load4_f16(v) vec4(v)
#define load4_f32(v) (v)
#define load4_f64(v) (v)
#define load4_bf16(v) float_of(uvec4(v) << 16)
#define load4_s8(v) ivec4(v)
#define load4_s32(v) (v)
#define load4_u8(v) ivec4(uvec4(v))

#define store_f16(v) float16_t(round_to_f16(float(v)))
#define store_f32(v) float(v)
#define store_f64(v) double(v)
#define store_bf16(v) uint16_t(bf16_bits(float(v)))
#define store_s8(v) int8_t(saturate_to(float(v), lowest_s8, highest_s8))
#define store_u8(v) uint8_t(uint(saturate_to(float(v), lowest_u8, highest_u8)))
int store_s32(float v) { return saturate_to_s32(v); }
int store_s32(int v) { return v; }

#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); i++)

// This workgroup's flat index in the 2-D grid that the host's `spread` chose. The grid may hold a few more
// workgroups than were asked for, so check bounds.
uint workgroup_index() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }

// n / d for n below 2^31, by multiplying. `d` is the host's `divisor(d)`: the value, a multiplier and a
// shift.
uint quotient(uint n, uvec4 d) {
    uint high, low;
    umulExtended(n, d.y, high, low);
    return (high + n) >> d.z;
}

uint modulo(uint n, uvec4 d) { return n - quotient(n, d) * d.x; }

#endif
