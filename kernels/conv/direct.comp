#version 460
// Convolution by plain multiply-adds. An invocation owns ROWS positions, ACROSS_PIXELS apart,
// of COLUMNS quads, ACROSS_FILTERS apart, and keeps their sums in registers.
#include "problem.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 1;
layout(constant_id = 20) const uint ROWS = 1;
layout(constant_id = 21) const uint COLUMNS = 1;
layout(constant_id = 22) const uint ACROSS_PIXELS = 1;
layout(constant_id = 23) const uint ACROSS_FILTERS = 1;
layout(constant_id = 24) const uint DEPTH = 1; // fours of channels in a step
const uint TILE_QUADS = COLUMNS * ACROSS_FILTERS;
const uint TILE_PIXELS = ROWS * ACROSS_PIXELS, TILE_FILTERS = 4 * TILE_QUADS;

#include "strip.glsl"

const uint CHANNEL_FOURS = (CHANNELS + 3) / 4;
const uint STRIP_SIZE = SLOTS | 1; // odd, so that a pixel's fours lie in different banks

// [group][filter row][run of taps][four channels][tap][channel][quad]
layout(binding = 2) readonly buffer Weights { SUM4 weights[]; };

shared SUM4 strip[DEPTH * STRIP_SIZE];           // [four channels][slot]
shared SUM4 taps[DEPTH * TAPS * 4 * TILE_QUADS]; // [four channels][tap][channel][quad]

void stage_strip(Tile tile, uint down, uint right, uint first_four) {
    EACH (turn, (SLOTS * DEPTH + THREADS - 1) / THREADS) {
        uint i = turn * THREADS + gl_LocalInvocationIndex;
        uint column = NHWC ? i / DEPTH : i % SLOTS, four = NHWC ? i % DEPTH : i / SLOTS;
        if (i < SLOTS * DEPTH)
            strip[four * STRIP_SIZE + slot_of(column)] =
                load_channels(moved(corner_of_column(tile, column), down, right), 4 * (first_four + four));
    }
}

void stage_taps(Tile tile, uint first_row) {
    const uint COUNT = 4 * DEPTH * TAPS * TILE_QUADS;
    EACH (turn, (COUNT + THREADS - 1) / THREADS) {
        uint i = turn * THREADS + gl_LocalInvocationIndex;
        uint quad = min(tile.first_filter / 4 + i % TILE_QUADS, FILTER_QUADS - 1);
        if (i < COUNT) taps[i] = weights[(first_row + i / TILE_QUADS) * FILTER_QUADS + quad];
    }
}

SUM4 sums[ROWS * COLUMNS];

void accumulate(uint own_pixel, uint own_quad) {
    [[dont_unroll]] for (uint tap = 0; tap < TAPS; tap++) EACH (four, DEPTH) {
        SUM4 pixels[ROWS];
        EACH (i, ROWS) pixels[i] = strip[four * STRIP_SIZE + first_slot(tap) + own_pixel + i * ACROSS_PIXELS];
        EACH (c, 4) EACH (j, COLUMNS) {
            SUM4 weight = taps[((four * TAPS + tap) * 4 + c) * TILE_QUADS + own_quad + j * ACROSS_FILTERS];
            EACH (i, ROWS) sums[i * COLUMNS + j] += pixels[i][c] * weight;
        }
    }
}

void main() {
    const uint RUNS_OF_TAPS = FILTER_WIDTH / TAPS, STRIPS = FILTER_HEIGHT * RUNS_OF_TAPS;
    Tile tile = own_tile();
    // Neighbouring invocations own neighbours in memory.
    uint own_pixel = NHWC ? gl_LocalInvocationIndex / ACROSS_FILTERS : gl_LocalInvocationIndex % ACROSS_PIXELS;
    uint own_quad = NHWC ? gl_LocalInvocationIndex % ACROSS_FILTERS : gl_LocalInvocationIndex / ACROSS_PIXELS;

    EACH (i, ROWS * COLUMNS) sums[i] = SUM4(0);
    [[dont_unroll]] for (uint step = 0; step < CHANNEL_FOURS / DEPTH * STRIPS; step++) {
        uint four = step / STRIPS * DEPTH, which = step % STRIPS;
        barrier();
        stage_strip(tile, which / RUNS_OF_TAPS * DILATION_Y, which % RUNS_OF_TAPS * TAPS * DILATION_X, four);
        stage_taps(tile, ((tile.group * STRIPS + which) * CHANNEL_FOURS + four) * 4 * TAPS);
        barrier();
        accumulate(own_pixel, own_quad);
    }

    // Shifting the sums down, rather than indexing them, keeps them in registers and the chain's code single.
    [[dont_unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) {
        uint position = tile.position + own_pixel + i / COLUMNS * ACROSS_PIXELS;
        store(finish(sums[0], position, tile.group, tile.first_filter / 4 + own_quad + i % COLUMNS * ACROSS_FILTERS));
        EACH (k, ROWS * COLUMNS - 1) sums[k] = sums[k + 1];
    }
}
