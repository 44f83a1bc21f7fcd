// Applies a chain of post-ops to a tensor. A work-item owns four neighbouring elements.
#include "output.h"

#define THREADS ((uint)get_local_size(0))

// x and x_quads are the same memory.
kernel void postops(global const STORAGE(DTYPE) *x, global const STORAGE4(DTYPE) *x_quads, uint size,
                    OUTPUT_PARAMETERS) {
    uint first = 4 * (workgroup_index() * THREADS + get_local_id(0));
    if (first >= size) return;
    uint count = min(size - first, 4u);
    uint4 at = quad_indices(first, 1, count);
    VALUE4(DTYPE) v = 0;
    if (ALIGNED) v = LOAD4(DTYPE, x_quads[first / 4]);
    else EACH (i, 4) v[i] = LOAD(DTYPE, x[at[i]]);
    store_quad(at, count, encode_results(v, at, OUTPUT_ARGUMENTS), OUTPUT_ARGUMENTS);
}
