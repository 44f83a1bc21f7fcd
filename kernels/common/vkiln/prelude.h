// What every OpenCL C kernel starts from: element types, feature switches, PRINT and ASSUME.
// See docs/prelude.md.
#ifndef VKILN_PRELUDE_H
#define VKILN_PRELUDE_H

// Enabling an extension adds no capability until a kernel uses it. Loading f16 needs this one,
// so ENABLE_F16 has nothing to add.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#ifdef ENABLE_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef ENABLE_ATOMICS
#define ATOMIC_ADD(target, value) atomic_add(&(target), value)
#define ATOMIC_MIN(target, value) atomic_min(&(target), value)
#define ATOMIC_MAX(target, value) atomic_max(&(target), value)
#endif
#ifdef ENABLE_FLOAT_ATOMICS
// clspv has no float atomics, so the target is a uint that holds the float's bits.
#define ATOMIC_ADD_FLOAT(target, value) add_to_float_bits(&(target), value)
float add_to_float_bits(volatile global uint *target, float value) {
    uint expected, found = *target;
    do {
        expected = found;
        found = atomic_cmpxchg(target, expected, as_uint(as_float(expected) + value));
    } while (found != expected);
    return as_float(found);
}
#endif

#include <vkiln/debug.h>

// Spellings that let one header serve both GLSL and OpenCL C.
#define CAST(type, value) ((type)(value))
#define bits_of as_uint
#define float_of as_float
#define magnitude fabs
#define round_even rint
#define NATIVE(function) native_##function

// These two become the pack and unpack instructions, which every device has. clspv's vstore_half would
// round in software first, which callers have done already.
#ifdef VULKAN
__attribute__((const)) uint pack_f16_pair(float2 v) __asm__("spirv.pack.v2f16");
uint f16_bits(float v) { return pack_f16_pair((float2)(v, 0.0f)); }
#else // PoCL, as a kernel's reference
uint f16_bits(float v) {
    uint bits;
    vstore_half2((float2)(v, 0.0f), 0, (half *)&bits);
    return bits;
}
#endif

float f16_value(uint bits) { return vload_half2(0, (half *)&bits).x; }

#include <vkiln/types.h>

#define VECTOR4_float float4
#define VECTOR4_double double4
#define VECTOR4_int int4
#define highest_f64 as_double((uint2)(0xFFFFFFFFu, 0x7FEFFFFFu))

#define storage_f16 half
#define storage_f32 float
#define storage_f64 double
#define storage_bf16 ushort
#define storage_s8 char
#define storage_s32 int
#define storage_u8 uchar

#define storage4_f16 half4
#define storage4_f32 float4
#define storage4_f64 double4
#define storage4_bf16 ushort4
#define storage4_s8 char4
#define storage4_s32 int4
#define storage4_u8 uchar4

#define load_f16(v) ((float)(v))
#define load_f32(v) (v)
#define load_f64(v) (v)
#define load_bf16(v) as_float((uint)(v) << 16)
#define load_s8(v) ((int)(v))
#define load_s32(v) (v)
#define load_u8(v) ((int)(v))

#define load4_f16(v) convert_float4(v)
#define load4_f32(v) (v)
#define load4_f64(v) (v)
#define load4_bf16(v) as_float4(convert_uint4(v) << 16)
#define load4_s8(v) convert_int4(v)
#define load4_s32(v) (v)
#define load4_u8(v) convert_int4(v)

#define store_f16(v) ((half)round_to_f16(v))
#define store_f32(v) ((float)(v))
#define store_f64(v) ((double)(v))
#define store_bf16(v) ((ushort)bf16_bits(v))
#define store_s8(v) ((char)saturate_to(v, lowest_s8, highest_s8))
#define store_u8(v) ((uchar)saturate_to(v, lowest_u8, highest_u8))
__attribute__((overloadable)) int store_s32(float v) { return saturate_to_s32(v); }
__attribute__((overloadable)) int store_s32(int v) { return v; }

#define EACH(i, count) _Pragma("unroll") for (uint i = 0; i < (count); i++)

// A uint that the host sets with `constants={"name": value}`, and that the driver folds. Its default is 0.
#define SPEC_CONSTANT(name) \
    ({ __attribute__((const)) uint __vkiln_constant_##name(void); __vkiln_constant_##name(); })

// A statement for a loop that has `#pragma nounroll`. It asks the driver, which knows the constants, to
// unroll the loop.
#define UNROLL_IN_DRIVER __vkiln_unroll()
void __vkiln_unroll(void);

// This workgroup's flat index in the 2-D grid that the host's `spread` chose. The grid may hold a few more
// workgroups than were asked for, so check bounds.
uint workgroup_index(void) { return get_group_id(1) * get_num_groups(0) + get_group_id(0); }

// n / d for n below 2^31, by multiplying. `d` is the host's `divisor(d)`: the value, a multiplier and a
// shift.
uint quotient(uint n, uint4 d) { return (mul_hi(n, d.y) + n) >> d.z; }

uint modulo(uint n, uint4 d) { return n - quotient(n, d) * d.x; }

#endif
