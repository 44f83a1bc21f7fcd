// The input of the built-in kernels: `load_x` gives one element, and `load_x_quad` four neighbouring ones.
// With BY_WORDS they are cut from 32-bit words, for devices that have no 8- or 16-bit storage.
#ifndef INPUT_GLSL
#define INPUT_GLSL

#include <vkiln/prelude.glsl>

#ifdef BY_WORDS
layout(binding = 0) readonly buffer X { uint x[]; };

VALUE(DTYPE) load_x(uint at) {
    const uint PER_WORD = 4 / SIZE_OF(DTYPE);
    if (TYPE_ID(DTYPE) == id_s32) return VALUE(DTYPE)(int(x[at]));
    return VALUE(DTYPE)(decode(x[at / PER_WORD] >> at % PER_WORD * 8 * SIZE_OF(DTYPE), TYPE_ID(DTYPE)));
}

VALUE4(DTYPE) load_x_quad(uint quad) {
    VALUE4(DTYPE) v;
    EACH (i, 4) v[i] = load_x(4 * quad + i);
    return v;
}
#else
layout(binding = 0) readonly buffer X { STORAGE(DTYPE) x[]; };
layout(binding = 0) readonly buffer X4 { STORAGE4(DTYPE) x_quads[]; };

#define load_x(at) LOAD(DTYPE, x[at])
#define load_x_quad(quad) LOAD4(DTYPE, x_quads[quad])
#endif

#endif
