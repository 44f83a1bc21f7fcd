#version 460
// Depthwise convolution. There is no sum over channels, so it uses no shared memory. The host describes it as
// one group in which filter i reads only channel i. An invocation owns one quad of channels at ROWS
// neighbouring pixels of an output row, and slides the filter over a window of inputs in registers.
#include "geometry.glsl"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(constant_id = 20) const uint ROWS = 1; // divides the pitch; 1 if the filter is dilated along x

layout(binding = 2) readonly buffer Weights { SUM4 weights[]; }; // [filter row][tap][quad]

void main() {
    // Neighbouring invocations own outputs that are neighbours in memory.
    uint own = workgroup_index() * THREADS + gl_LocalInvocationIndex;
    uint quad = (NHWC ? own : workgroup_index()) % FILTER_QUADS;
    uint position = ROWS * (NHWC ? own / FILTER_QUADS
                                 : workgroup_index() / FILTER_QUADS * THREADS + gl_LocalInvocationIndex);
    InputPixel origin = window_origin(position, 0);

    SUM4 sums[ROWS];
    EACH (i, ROWS) sums[i] = SUM4(0);
    for (uint row = 0; row < FILTER_HEIGHT; row++) {
        SUM4 window[(ROWS - 1) * STRIDE_X + FILTER_WIDTH];
        EACH (i, (ROWS - 1) * STRIDE_X + FILTER_WIDTH)
            window[i] = load_channels(shifted(origin, row * DILATION_Y, i * DILATION_X), 4 * quad);
        EACH (tap, FILTER_WIDTH) {
            SUM4 weight = weights[(row * FILTER_WIDTH + tap) * FILTER_QUADS + quad];
            EACH (i, ROWS) sums[i] += window[i * STRIDE_X + tap] * weight;
        }
    }

    // Rolled, with the sums shifted down, for the same reason as in direct.comp.
    [[dont_unroll]] for (uint i = 0; i < ROWS; i++) {
        store(finish(sums[0], pixel_at(position + i), 0, quad));
        EACH (k, ROWS - 1) sums[k] = sums[k + 1];
    }
}
