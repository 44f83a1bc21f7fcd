// ASSUME(condition) and PRINT(("format", values...)). See docs/debugging.md.
#ifndef VKILN_DEBUG_H
#define VKILN_DEBUG_H

#if defined(VKILN_DEBUG) && VKILN_DEBUG

// The second pair of parentheses keeps it the same as in GLSL.
#define PRINT(arguments) printf arguments

// The runtime recognises a failed assumption by the word ASSUME. The condition is passed as an argument, not
// as part of the format, so it may contain a %.
#define ASSUME(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            printf("ASSUME %u, %u, %u %s", (uint)get_global_id(0), (uint)get_global_id(1),                   \
                   (uint)get_global_id(2), #condition);                                                      \
    } while (0)

#else

#define PRINT(arguments)
#define ASSUME(condition) __builtin_assume(condition)

#endif
#endif
