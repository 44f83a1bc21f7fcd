#version 460
// Depthwise convolution, which has no sum over channels to tile. The host poses it as one group whose
// filter i reads only channel i. An invocation owns one quad of ROWS neighbours in an output row.
#include "problem.glsl"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(constant_id = 20) const uint ROWS = 1; // divides the pitch; 1 if the filter is dilated along x

layout(binding = 2) readonly buffer Weights { SUM4 weights[]; }; // [filter row][tap][quad]

void main() {
    // Neighbouring invocations own neighbours in memory.
    uint own = workgroup_index() * THREADS + gl_LocalInvocationIndex;
    uint quad = (NHWC ? own : workgroup_index()) % FILTER_QUADS;
    uint position = ROWS * (NHWC ? own / FILTER_QUADS
                                 : workgroup_index() / FILTER_QUADS * THREADS + gl_LocalInvocationIndex);
    Corner corner = corner_of(position, 0);

    SUM4 sums[ROWS];
    EACH (i, ROWS) sums[i] = SUM4(0);
    for (uint row = 0; row < FILTER_HEIGHT; row++) {
        SUM4 window[(ROWS - 1) * STRIDE_X + FILTER_WIDTH];
        EACH (i, (ROWS - 1) * STRIDE_X + FILTER_WIDTH)
            window[i] = load_channels(moved(corner, row * DILATION_Y, i * DILATION_X), 4 * quad);
        EACH (tap, FILTER_WIDTH) {
            SUM4 weight = weights[(row * FILTER_WIDTH + tap) * FILTER_QUADS + quad];
            EACH (i, ROWS) sums[i] += window[i * STRIDE_X + tap] * weight;
        }
    }

    [[dont_unroll]] for (uint i = 0; i < ROWS; i++) {
        store(finish(sums[0], pixel_at(position + i), 0, quad));
        EACH (k, ROWS - 1) sums[k] = sums[k + 1];
    }
}
