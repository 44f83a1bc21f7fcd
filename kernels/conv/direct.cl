// Convolution by plain multiply-adds: direct.comp with its constants as arguments.
// See docs/convolution-design.md.
//
// A work-item owns 4 or 8 pixels of one quad (four neighbouring filters), and keeps their sums in registers.
// Pixels are numbered through the whole batch; positions number them too, but `pitch` to a row. Each step
// stages the strip of input that the work-group's positions see through one filter row, and `taps` taps then
// read it, each shifted by a few slots.
#include "output.h"

#define SUM4 VALUE4(DTYPE)

typedef struct {
    uint4 phases, slots, filter_tiles, groups, strips, runs_of_taps; // divisors
    uint4 pitch, out_width, out_height, out_plane;                   // divisors
    uint out_rows;                                                   // of the whole batch
    uint per_tile; // pixels; fewer than the work-items have rows, if the gaps between rows fill the strip
    uint height, width;
    int pad_top, pad_left;
    uint stride_y, stride_x, dilation_y, dilation_x;
    uint channels, filters; // of a group
    uint taps, phase_slots;
    uint log_depth;  // a step has 2^log_depth fours of channels
    uint float_bias; // else it has the sums' type
} Problem;

#define STRIDE_Y (STRIDE ? STRIDE : p.stride_y)
#define STRIDE_X (STRIDE ? STRIDE : p.stride_x)
#define DEPTH (1u << p.log_depth)
#define STRIP_SIZE (p.slots.x | 1) // odd, so that a pixel's fours lie in different banks
#define FILTER_QUADS ((p.filters + 3) / 4)
#define PIXEL_STEP (NHWC ? p.groups.x * p.channels : 1)
#define CHANNEL_STEP (NHWC ? 1 : p.height * p.width)
#define NOWHERE (1u << 31) // a row that no tap brings inside

// The work-group's shape is the one thing that the driver knows as a constant.
#define ACROSS_PIXELS get_local_size(0)
#define ACROSS_FILTERS get_local_size(1)
#define THREADS (ACROSS_PIXELS * ACROSS_FILTERS)

// So it sets the register tile too: large work-groups, which suit large problems, take 8 rows and not 4.
#define MOST_ROWS 8
#define ALL_ROWS (THREADS > 128)

// x and x_quads are the same memory.
#define INPUT_PARAMETERS global const STORAGE(DTYPE) *x, global const STORAGE4(DTYPE) *x_quads

typedef struct {
    uint pixel, group, quad;
    uint own_pixel, own_quad;
} Tile;

// Filters vary fastest, so that work-groups which run together share their input in the cache.
// Work-items form squares of four, as local memory serves a pair that reads one address in half the time.
Tile own_tile(Problem p) {
    uint index = workgroup_index(), rest = quotient(index, p.filter_tiles);
    uint own = get_local_linear_id(), square = own / 4;
    return (Tile){
        .pixel = quotient(rest, p.groups) * p.per_tile,
        .group = modulo(rest, p.groups),
        .quad = modulo(index, p.filter_tiles) * ACROSS_FILTERS,
        .own_pixel = own / 2 % 2 + 2 * (NHWC ? square / (ACROSS_FILTERS / 2) : square % (ACROSS_PIXELS / 2)),
        .own_quad = own % 2 + 2 * (NHWC ? square % (ACROSS_FILTERS / 2) : square / (ACROSS_PIXELS / 2)),
    };
}

uint position_of(Problem p, uint pixel) {
    return pixel + quotient(pixel, p.out_width) * (p.pitch.x - p.out_width.x);
}

// For each column of the strip: the column, row and index of its pixel in the first step, and its slot.
// With a stride, the columns are dealt into phases, so that neighbouring positions read neighbouring slots.
void find_corners(Problem p, Tile tile, local uint4 *corners) {
    for (uint column = get_local_linear_id(); column < p.slots.x; column += THREADS) {
        uint along = quotient(column, p.phases), phase = column - along * p.phases.x;
        uint position = position_of(p, tile.pixel) + along;
        uint row = quotient(position, p.pitch), image = quotient(row, p.out_height);
        uint y = (row - image * p.out_height.x) * STRIDE_Y - p.pad_top;
        uint x = (position - row * p.pitch.x) * STRIDE_X - p.pad_left + phase;
        uint index = image * p.groups.x * p.channels * p.height * p.width + (y * p.width + x) * PIXEL_STEP +
                     tile.group * p.channels * CHANNEL_STEP;
        corners[column] = (uint4)(x, row < p.out_rows ? y : NOWHERE, index, phase * p.phase_slots + along);
    }
}

// Four channels of a pixel, of which only `count` may exist.
SUM4 load_channels(Problem p, INPUT_PARAMETERS, uint index, uint count) {
    if (NHWC && p.channels % 4 == 0) return LOAD4(DTYPE, x_quads[index / 4]);
    SUM4 v = 0;
    // No branch for each load, which would wait for each in turn.
    EACH (i, 4) v[i] = LOAD(DTYPE, x[index + min(i, count - 1) * CHANNEL_STEP]);
    return (uint4)(0, 1, 2, 3) < count ? v : 0;
}

void stage_strip(Problem p, INPUT_PARAMETERS, local const uint4 *corners, local SUM4 *strip, uint which,
                 uint first) {
    uint down = quotient(which, p.runs_of_taps) * p.dilation_y;
    uint right = modulo(which, p.runs_of_taps) * p.taps * p.dilation_x;
    for (uint i = get_local_linear_id(); i < p.slots.x * DEPTH; i += THREADS) {
        uint four = NHWC ? i & (DEPTH - 1) : quotient(i, p.slots), channel = 4 * (first + four);
        uint4 corner = corners[NHWC ? i >> p.log_depth : i - four * p.slots.x];
        uint index = corner.z + (down * p.width + right) * PIXEL_STEP + channel * CHANNEL_STEP;
        SUM4 v = 0;
        if ((corner.y + down < p.height) & (corner.x + right < p.width))
            v = load_channels(p, x, x_quads, index, p.channels - channel);
        strip[four * STRIP_SIZE + corner.w] = v;
    }
}

// weights is [group][filter row][run of taps][four channels][tap][channel][quad].
// taps gets a part of the last four axes.
void stage_taps(Problem p, Tile tile, global const SUM4 *weights, local SUM4 *taps, uint first_row) {
    uint own = get_local_linear_id(), quad = min(tile.quad + own % (uint)ACROSS_FILTERS, FILTER_QUADS - 1);
    uint from = (first_row + own / ACROSS_FILTERS) * FILTER_QUADS + quad;
    for (uint i = own; i < DEPTH * p.taps * 4 * ACROSS_FILTERS;
         i += THREADS, from += ACROSS_PIXELS * FILTER_QUADS)
        taps[i] = weights[from];
}

void multiply_add(SUM4 channels, const SUM4 *weights, SUM4 *sum) {
    EACH (c, 4) *sum += channels[c] * weights[c];
}

// The loops that carry the sums are flat and test at their ends. Otherwise the driver copies the sums about.
void accumulate(Problem p, Tile tile, local const SUM4 *strip, local const SUM4 *taps, const uint *own_slots,
                SUM4 *sums) {
    uint turn = 0;
#pragma unroll 4
    do {
        uint tap = turn >> p.log_depth, four = turn & (DEPTH - 1), offset = tap * p.dilation_x;
        uint slot = four * STRIP_SIZE + offset % STRIDE_X * p.phase_slots + offset / STRIDE_X;
        uint quad = (four * p.taps + tap) * 4 * ACROSS_FILTERS + tile.own_quad;
        SUM4 weights[4];
        EACH (c, 4) weights[c] = taps[quad + c * ACROSS_FILTERS];
        EACH (i, 4) multiply_add(strip[slot + own_slots[i]], weights, sums + i);
        if (ALL_ROWS)
            EACH (i, 4) multiply_add(strip[slot + own_slots[4 + i]], weights, sums + 4 + i);
    } while (++turn < p.taps << p.log_depth);
}

// bias holds two entries for each quad: one in the sums' type, one in f32.
void finish(Problem p, Tile tile, SUM4 sums, uint pixel, global const uint4 *bias, OUTPUT_PARAMETERS) {
    uint quad = tile.quad + tile.own_quad, filter = tile.group * p.filters + 4 * quad;
    if (pixel >= p.out_rows * p.out_width.x || quad >= FILTER_QUADS) return;
    uint all_filters = p.groups.x * p.filters, step = NHWC ? 1 : p.out_plane.x;
    uint first = NHWC ? pixel * all_filters + filter
                      : pixel + (quotient(pixel, p.out_plane) * (all_filters - 1) + filter) * step;
    uint count = min(p.filters - 4 * quad, 4u);
    uint4 at = quad_indices(first, step, count), bits;
    bias += 2 * (tile.group * FILTER_QUADS + quad);
    if (IS_INTEGER(DTYPE)) sums += PASTE(as_, SUM4)(bias[0]);
    if (IS_INTEGER(DTYPE) && STAGES == 0 && !p.float_bias && out_type == id_s32) bits = as_uint4(sums);
    else bits = encode_results(convert_float4(sums) + as_float4(bias[1]), at, OUTPUT_ARGUMENTS);
    store_quad(at, count, bits, OUTPUT_ARGUMENTS);
}

kernel void conv(INPUT_PARAMETERS, global const SUM4 *weights, global const uint4 *bias,
                 constant Problem *problem, local uint4 *corners, local SUM4 *staged, OUTPUT_PARAMETERS) {
    Problem p = *problem;
    Tile tile = own_tile(p);
    local SUM4 *strip = staged, *taps = strip + DEPTH * STRIP_SIZE;
    find_corners(p, tile, corners);

    uint own_slots[MOST_ROWS];
    EACH (i, MOST_ROWS) {
        uint along = min(tile.own_pixel + i * (uint)ACROSS_PIXELS, p.per_tile - 1);
        own_slots[i] = position_of(p, tile.pixel + along) - position_of(p, tile.pixel);
    }
    SUM4 sums[MOST_ROWS];
    EACH (i, MOST_ROWS) sums[i] = 0;
    uint step = 0, channel_fours = (p.channels + 3) / 4;
    do {
        uint four = quotient(step, p.strips) * DEPTH, which = modulo(step, p.strips);
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_strip(p, x, x_quads, corners, strip, which, four);
        stage_taps(p, tile, weights, taps,
                   ((tile.group * p.strips.x + which) * channel_fours + four) * p.taps * 4);
        barrier(CLK_LOCAL_MEM_FENCE);
        accumulate(p, tile, strip, taps, own_slots, sums);
    } while (++step < (channel_fours >> p.log_depth) * p.strips.x);

    // Shifting the sums down, rather than indexing them, keeps them in registers and the chain's code single.
#pragma nounroll
    for (uint along = tile.own_pixel; along < p.per_tile; along += ACROSS_PIXELS) {
        finish(p, tile, sums[0], tile.pixel + along, bias, OUTPUT_ARGUMENTS);
        EACH (k, MOST_ROWS - 1) sums[k] = sums[k + 1];
    }
}
