#version 460
// The sum of each row. A workgroup owns a row, and each invocation keeps UNROLL independent sums.
layout(constant_id = 0) const uint THREADS = 1;  // a power of two
layout(local_size_x_id = 0) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Sizes { uint columns; };

shared float totals[THREADS];

void main() {
    uint me = gl_LocalInvocationID.x, row = gl_WorkGroupID.x;

    float sums[UNROLL];
    for (uint u = 0; u < UNROLL; u++) sums[u] = 0;
    for (uint first = me; first < columns; first += UNROLL * THREADS) {
        for (uint u = 0; u < UNROLL; u++) {
            uint column = first + u * THREADS;
            if (column < columns) sums[u] += x[row * columns + column];
        }
    }
    totals[me] = 0;
    for (uint u = 0; u < UNROLL; u++) totals[me] += sums[u];

    for (uint step = THREADS / 2; step > 0; step /= 2) {
        barrier();
        if (me < step) totals[me] += totals[me + step];
    }
    if (me == 0) y[row] = totals[0];
}
