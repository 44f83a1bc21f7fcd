// ASSUME(condition) and PRINT(("format", values...)). See docs/debugging.md.
#ifndef VKILN_DEBUG_GLSL
#define VKILN_DEBUG_GLSL

#if defined(VKILN_DEBUG) && VKILN_DEBUG

#extension GL_EXT_debug_printf : require

// GLSL has no variadic macros, hence the second pair of parentheses.
#define PRINT(arguments) debugPrintfEXT arguments

// The runtime recognises a failed assumption by the word ASSUME. The condition is passed as an argument, not
// as part of the format, so it may contain a %.
#define ASSUME(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition)) debugPrintfEXT("ASSUME %v3u %s", gl_GlobalInvocationID, #condition);               \
    } while (false)

#else

#extension GL_EXT_spirv_intrinsics : require

// OpUnreachable gives the hint on every device, where OpAssumeTrueKHR needs an optional feature.
// It must end its block, which glslang allows only at the end of a function.
spirv_instruction(id = 255) void vkiln_op_unreachable();
void vkiln_unreachable() { vkiln_op_unreachable(); }

#define PRINT(arguments)
#define ASSUME(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition)) vkiln_unreachable();                                                               \
    } while (false)

#endif
#endif
