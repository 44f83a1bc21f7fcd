#version 460
// Softmax of each row. A workgroup owns a row.
layout(local_size_x = THREADS) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Sizes { uint columns; };

shared float peaks[THREADS], totals[THREADS];

void main() {
    uint me = gl_LocalInvocationID.x, first = gl_WorkGroupID.x * columns, end = first + columns;

    float peak = x[first];
    for (uint i = first + me; i < end; i += THREADS) peak = max(peak, x[i]);
    peaks[me] = peak;
    barrier();
    for (uint i = 0; i < THREADS; i++) peak = max(peak, peaks[i]);

    float mine = 0, total = 0;
    for (uint i = first + me; i < end; i += THREADS) mine += exp(x[i] - peak);
    totals[me] = mine;
    barrier();
    for (uint i = 0; i < THREADS; i++) total += totals[i];

    for (uint i = first + me; i < end; i += THREADS) y[i] = exp(x[i] - peak) / total;
}
