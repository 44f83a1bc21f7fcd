// One pass of a reduction, from (outer, count, inner) to (outer, chunks, inner). `team` work-items own each
// output. They stride through its chunk of the reduced axis, then combine their results in a fixed tree, so
// every run gives the same bits.
#include <vkiln/prelude.h>

#define THREADS ((uint)get_local_size(0))
#define MAX_THREADS 256
#define SUM 1
#define MIN 2
#define MAX 3

// Sums of s32 are made in s64, where they cannot overflow.
#define id_s64 0x0B
#define storage_s64 long
#define value_s64 long
#define load_s64(v) (v)
#if OP == SUM && IS_INTEGER(DTYPE)
typedef long Result;
#else
typedef VALUE(DTYPE) Result;
#endif

#ifdef BY_WORDS // for devices that have no 16-bit storage
typedef uint Input;
#define load_x(at) decode(x[(at) / 2] >> (at) % 2 * 16, TYPE_ID(DTYPE))
#else
typedef STORAGE(DTYPE) Input;
#define load_x(at) LOAD(DTYPE, x[at])
#endif

// Propagates NaN.
Result combine(Result a, Result b) {
    if (OP == SUM) return a + b;
#if !IS_INTEGER(DTYPE)
    if (isnan(a)) return a;
#endif
    return (OP == MIN ? a < b : a > b) ? a : b;
}

// A team's members are `spacing` work-items apart. The host picks it so that neighbouring work-items read
// neighbouring elements.
kernel void reduce(global const Input *x, global Result *y, uint outputs, uint count, uint inner,
                   uint chunks, uint chunk_size, uint team, uint spacing) {
    local Result partials[MAX_THREADS];
    ASSUME(team * spacing <= THREADS);
    uint item = get_local_id(0), member = item / spacing % team;
    uint output = workgroup_index() * (THREADS / team) + item / (spacing * team) * spacing + item % spacing;

    Result result = 0;
    if (output < outputs) {
        uint origin = output / inner / chunks * count * inner + output % inner;
        uint first = output / inner % chunks * chunk_size, end = min(first + chunk_size, count);
        if (OP != SUM) result = load_x(origin + first * inner);
#pragma unroll 4
        for (uint i = first + member; i < end; i += team)
            result = combine(result, load_x(origin + i * inner));
    }

    for (uint distance = team / 2; distance > 0; distance /= 2) {
        if (member / distance == 1) partials[item] = result;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < distance) result = combine(result, partials[item + distance * spacing]);
    }
    if (member == 0 && output < outputs) y[output] = result;
}
