// One pass of a reduction, from (outer, count, inner) to (outer, chunks, inner). `team` work-items own each
// output. They stride through its chunk of the reduced axis, then combine their results in a fixed tree, so
// every run gives the same bits.
#include <vkiln/prelude.h>

#define THREADS 256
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
__attribute__((reqd_work_group_size(THREADS, 1, 1)))
kernel void reduce(global const STORAGE(DTYPE) *x, global Result *y, uint outputs, uint count, uint inner,
                   uint chunks, uint chunk_size, uint team, uint spacing) {
    local Result partials[THREADS];
    ASSUME(team * spacing <= THREADS);
    uint item = get_local_id(0), member = item / spacing % team;
    uint output = workgroup_index() * (THREADS / team) + item / (spacing * team) * spacing + item % spacing;

    Result result = 0;
    if (output < outputs) {
        uint origin = output / inner / chunks * count * inner + output % inner;
        uint first = output / inner % chunks * chunk_size, end = min(first + chunk_size, count);
        if (OP != SUM) result = LOAD(DTYPE, x[origin + first * inner]);
#pragma unroll 4
        for (uint i = first + member; i < end; i += team)
            result = combine(result, LOAD(DTYPE, x[origin + i * inner]));
    }

    for (uint distance = team / 2; distance > 0; distance /= 2) {
        if (member / distance == 1) partials[item] = result;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < distance) result = combine(result, partials[item + distance * spacing]);
    }
    if (member == 0 && output < outputs) y[output] = result;
}
