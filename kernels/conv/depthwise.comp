#version 460
// Depthwise convolution, and narrow groups. Few filters read each input, so it uses no shared memory. An
// invocation owns a block of ACROSS × DOWN pixels for up to four filters. It loads each row of the block's
// window into registers once, and adds it to every row of the block that it reaches.
//
// The host describes the layer to geometry.glsl as one group. A band is a row of blocks: `pitch` counts the
// blocks of a band, and `bands` the bands of a plane.
#define BANDED
#include "geometry.glsl"

const uint THREADS = 128;
layout(local_size_x = THREADS) in;
layout(constant_id = 21) const uint ACROSS = 1; // 1 if the filter is dilated along x
layout(constant_id = 22) const uint DOWN = 1;   // likewise along y
layout(constant_id = 23) const uint GROUP_CHANNELS = 1;
layout(constant_id = 24) const uint GROUP_FILTERS = 1;
layout(constant_id = 25) const uint OWN_FILTERS = 1;
layout(constant_id = 26) const uint STEP_CHANNELS = 1; // of each group, in one step of the sum
layout(constant_id = 27) const uint STEP_ROWS = 1;     // of the filter, likewise
layout(constant_id = 28) const uint RUN = 1;           // neighbours in x that one load fetches
layout(constant_id = 29) const uint SKEW = 0;          // columns from the start of a run to the window's
layout(constant_id = 30) const bool PAIRED = false;    // a quad's halves are contiguous, from even indices
layout(constant_id = 31) const uint SIDE_BY_SIDE = 1;  // neighbouring invocations that share a block

const uint OWNERS = (FILTERS + OWN_FILTERS - 1) / OWN_FILTERS; // invocations that share a block
const uint PIXELS = ACROSS * DOWN, PIXEL_QUADS = (PIXELS + 3) / 4;

// [step][filter row][ROW_QUADS][owner]. The quads of a row hold [tap][channel][filter].
layout(binding = 2) readonly buffer Weights { SUM4 weights[]; };
const uint ROW_QUADS = (FILTER_WIDTH * STEP_CHANNELS * OWN_FILTERS + 3) / 4;

// The invocation's image, its place among the owners, and the first pixel of its block.
uint image, owner, top, left;

#include "window.glsl"

// Sums lie in quads as they do in the output: along the filters in NHWC, and along the pixels in NCHW.
const uint QUADS = NHWC ? PIXELS : OWN_FILTERS * PIXEL_QUADS;
SUM4 sums[QUADS];
#define SUM_OF(pixel, f) sums[NHWC ? (pixel) : (f) * PIXEL_QUADS + (pixel) / 4][NHWC ? (f) : (pixel) % 4]

SUM4 taps[STEP_ROWS * ROW_QUADS];

// Slides a row of the filter over a row of the window, for the block's row `down`.
void add_row(uint row, uint filter_row, uint down) {
    EACH (tap, FILTER_WIDTH) EACH (c, STEP_CHANNELS) EACH (f, OWN_FILTERS) {
        uint n = (tap * STEP_CHANNELS + c) * OWN_FILTERS + f, channel = f / GROUP_FILTERS * STEP_CHANNELS + c;
        SUM weight = taps[filter_row * ROW_QUADS + n / 4][n % 4];
        EACH (i, ACROSS) SUM_OF(down * ACROSS + i, f) += in_window(row, i * STRIDE_X + tap, channel) * weight;
    }
}

void add_step(uint step, uint first_row) {
    uint first = (step * FILTER_HEIGHT + first_row) * ROW_QUADS * OWNERS + owner;
    if (LOAD_AHEAD) EACH (row, WINDOW_HEIGHT) load_row(step, first_row, row);
    EACH (row, WINDOW_HEIGHT) {
        if (row < STEP_ROWS)
            EACH (i, ROW_QUADS) taps[row * ROW_QUADS + i] = weights[first + (row * ROW_QUADS + i) * OWNERS];
        if (!LOAD_AHEAD) load_row(step, first_row, row);
        EACH (down, DOWN) {
            uint filter_row = row - down * STRIDE_Y; // wraps around above the filter
            if (filter_row < STEP_ROWS) add_row(row, filter_row, down);
        }
    }
}

// A row of the epilogue's table, for four filters.
uvec4 of_filters(uint row, uvec4 numbers) {
    if (NHWC && OWN_FILTERS == 4) return per_filter[row * ALL_QUADS + owner];
    uvec4 entries;
    EACH (i, 4) entries[i] = per_filter[row * ALL_QUADS + numbers[i] / 4][numbers[i] % 4];
    return entries;
}

void finish_and_store(SUM4 quad, uint n) {
    uint filter_step = NHWC ? 1 : out_plane.x, pixel_step = NHWC ? FILTERS : 1;
    uint first = image * FILTERS * out_plane.x + (top * out_width.x + left) * pixel_step;
    uvec4 numbers, at;
    bvec4 exists;
    EACH (i, 4) {
        uint pixel = NHWC ? n : n % PIXEL_QUADS * 4 + i, f = NHWC ? i : n / PIXEL_QUADS;
        uint down = pixel / ACROSS, right = pixel % ACROSS;
        numbers[i] = owner * OWN_FILTERS + min(f, OWN_FILTERS - 1);
        at[i] = first + numbers[i] * filter_step + (down * out_width.x + right) * pixel_step;
        bool has_filter = f < OWN_FILTERS && (FILTERS % OWN_FILTERS == 0 || numbers[i] < FILTERS);
        exists[i] = has_filter && pixel < PIXELS && top + down < out_height.x && left + right < out_width.x;
    }
    // Post-ops load their operands for results that do not exist too.
    if (STAGES > 0) at = ALIGNED ? quad_indices(exists.x ? at.x : 0, 1, 4) : mix(uvec4(0), at, exists);
    uvec4 bits =
        output_bits(quad, at, of_filters(0, numbers), of_filters(1, numbers), of_filters(2, numbers));
    if (ALIGNED) store_quad(at, exists.x ? 4 : 0, bits);
    else if (PAIRED && OUT_SIZE == 2) {
        EACH (i, 2) if (exists[2 * i]) y[at[2 * i] / 2] = bits[i];
    } else EACH (i, 4) if (exists[i]) store_one(at[i], bits, i);
}

void main() {
    // Neighbouring invocations own outputs that are neighbours in memory.
    uint own = workgroup_index() * THREADS + gl_LocalInvocationIndex;
    if (own >= invocations) return;
    uint block = own / SIDE_BY_SIDE, band = quotient(block, pitch), plane = quotient(band, bands);
    image = plane / (OWNERS / SIDE_BY_SIDE);
    owner = plane % (OWNERS / SIDE_BY_SIDE) * SIDE_BY_SIDE + own % SIDE_BY_SIDE;
    top = (band - plane * bands.x) * DOWN;
    left = (block - band * pitch.x) * ACROSS;

    EACH (n, QUADS) sums[n] = SUM4(0);
    [[dont_unroll]] for (uint step = 0; step < GROUP_CHANNELS / STEP_CHANNELS; step++)
        [[dont_unroll]] for (uint row = 0; row < FILTER_HEIGHT; row += STEP_ROWS) add_step(step, row);

#if STAGES <= 4 && !defined(ROLLED_STAGES)
    EACH (n, QUADS) finish_and_store(sums[n], n);
#else
    // Rolled, with the sums shifted down, for the same reason as in direct.comp.
    [[dont_unroll]] for (uint n = 0; n < QUADS; n++) {
        finish_and_store(sums[0], n);
        EACH (k, QUADS - 1) sums[k] = sums[k + 1];
    }
#endif
}
