// Convolution by plain multiply-adds: direct.comp with its constants as arguments. See docs/convolution-design.md.
//
// Output rows are laid end to end, `pitch` positions each. A work-item owns ROWS positions of COLUMNS quads
// (four neighbouring filters), and keeps their sums in registers. Each step stages the strip of input that the
// work-group's positions see through one filter row; `taps` taps then read it, each shifted by a few slots.
#include "output.h"

#define SUM4 VALUE4(DTYPE)
#define ROWS 8
#define COLUMNS 2

typedef struct {
    uint4 pitch, out_height, phases, slots, filter_tiles, groups, strips, runs_of_taps; // divisors
    uint out_width, out_rows, height, width;
    int pad_top, pad_left;
    uint stride_y, stride_x, dilation_y, dilation_x;
    uint channels, filters; // of a group
    uint taps, phase_slots;
    uint log_depth;          // a step has 2^log_depth fours of channels
    uint float_bias;         // else it has the sums' type
} Problem;

#define STRIDE_Y (STRIDE ? STRIDE : p.stride_y)
#define STRIDE_X (STRIDE ? STRIDE : p.stride_x)
#define DEPTH (1u << p.log_depth)
#define STRIP_SIZE (p.slots.x | 1) // odd, so that a pixel's fours lie in different banks

// The work-group's shape is the one thing that the driver knows as a constant.
#define ACROSS_PIXELS get_local_size(0)
#define ACROSS_FILTERS get_local_size(1)
#define THREADS (ACROSS_PIXELS * ACROSS_FILTERS)
#define TILE_QUADS (COLUMNS * ACROSS_FILTERS)
#define FILTER_QUADS ((p.filters + 3) / 4)

typedef struct {
    uint position, group, quad;
    uint own_pixel, own_quad;
} Tile;

// Filters vary fastest, so that work-groups which run together share their input in the cache.
// Work-items form squares of four, as local memory serves a pair that reads one address in half the time.
Tile own_tile(Problem p) {
    uint index = workgroup_index(), rest = quotient(index, p.filter_tiles);
    uint own = get_local_linear_id(), square = own / 4;
    return (Tile){
        .position = quotient(rest, p.groups) * ROWS * ACROSS_PIXELS,
        .group = modulo(rest, p.groups),
        .quad = modulo(index, p.filter_tiles) * TILE_QUADS,
        .own_pixel = own / 2 % 2 + 2 * (NHWC ? square / (ACROSS_FILTERS / 2) : square % (ACROSS_PIXELS / 2)),
        .own_quad = own % 2 + 2 * (NHWC ? square % (ACROSS_FILTERS / 2) : square / (ACROSS_PIXELS / 2)),
    };
}

// Four channels of the pixel at an offset from a position's first tap; zero in the padding and past the last channel.
SUM4 load_channels(Problem p, global const STORAGE(DTYPE) *x, global const STORAGE4(DTYPE) *x_quads, uint position,
                   uint down, uint right, uint group, uint channel) {
    uint row = quotient(position, p.pitch), image = quotient(row, p.out_height);
    uint in_y = (row - image * p.out_height.x) * STRIDE_Y - p.pad_top + down;
    uint in_x = (position - row * p.pitch.x) * STRIDE_X - p.pad_left + right;
    uint all_channels = p.groups.x * p.channels, plane = p.height * p.width, step = NHWC ? 1 : plane;
    uint index = image * all_channels * plane + (in_y * p.width + in_x) * (NHWC ? all_channels : 1) +
                 (group * p.channels + channel) * step;
    // One branch around four loads: a branch around each would wait for each in turn.
    if (row >= p.out_rows || in_y >= p.height || in_x >= p.width) return 0;
    if (NHWC && p.channels % 4 == 0) return LOAD4(DTYPE, x_quads[index / 4]);
    uint last = p.channels - 1 - channel;
    SUM4 v = 0;
    EACH (i, 4) v[i] = LOAD(DTYPE, x[index + min(i, last) * step]);
    return (uint4)(0, 1, 2, 3) <= last ? v : 0;
}

// With a stride, the columns are dealt into phases, so that neighbouring positions read neighbouring slots.
void stage_strip(Problem p, Tile tile, global const STORAGE(DTYPE) *x, global const STORAGE4(DTYPE) *x_quads,
                 local SUM4 *strip, uint down, uint right, uint first_four) {
    for (uint i = get_local_linear_id(); i < p.slots.x * DEPTH; i += THREADS) {
        uint four = NHWC ? i & (DEPTH - 1) : quotient(i, p.slots);
        uint column = NHWC ? i >> p.log_depth : i - four * p.slots.x;
        uint along = STRIDE == 1 ? column : quotient(column, p.phases), phase = STRIDE == 1 ? 0 : column - along * p.phases.x;
        strip[four * STRIP_SIZE + phase * p.phase_slots + along] =
            load_channels(p, x, x_quads, tile.position + along, down, right + phase, tile.group, 4 * (first_four + four));
    }
}

// weights is [group][filter row][run of taps][four channels][tap][channel][quad]. taps is a part of the last four axes.
void stage_taps(Problem p, Tile tile, global const SUM4 *weights, local SUM4 *taps, uint first_row) {
    for (uint i = get_local_linear_id(); i < DEPTH * p.taps * 4 * TILE_QUADS; i += THREADS)
        taps[i] = weights[(first_row + i / TILE_QUADS) * FILTER_QUADS + min(tile.quad + i % TILE_QUADS, FILTER_QUADS - 1)];
}

// The loops that carry the sums are flat and test at their ends. Otherwise the driver copies every sum in each turn.
void accumulate(Problem p, Tile tile, local const SUM4 *strip, local const SUM4 *taps, SUM4 *sums) {
    uint turn = 0;
    do {
        uint tap = turn >> p.log_depth, four = turn & (DEPTH - 1), offset = tap * p.dilation_x;
        uint slot = four * STRIP_SIZE + offset % STRIDE_X * p.phase_slots + offset / STRIDE_X + tile.own_pixel;
        uint quad = (four * p.taps + tap) * 4 * TILE_QUADS + tile.own_quad;
        SUM4 pixels[ROWS];
        EACH (i, ROWS) pixels[i] = strip[slot + i * ACROSS_PIXELS];
        EACH (c, 4) EACH (j, COLUMNS) {
            SUM4 weight = taps[quad + c * TILE_QUADS + j * ACROSS_FILTERS];
            EACH (i, ROWS) sums[i * COLUMNS + j] += pixels[i][c] * weight;
        }
    } while (++turn < p.taps << p.log_depth);
}

// bias holds two entries for each quad: one in the sums' type, one in f32.
void finish(Problem p, SUM4 sums, uint position, uint group, uint quad, global const uint4 *bias, OUTPUT_PARAMETERS) {
    uint row = quotient(position, p.pitch), column = position - row * p.pitch.x;
    if (row >= p.out_rows || column >= p.out_width || quad >= FILTER_QUADS) return;
    uint all_filters = p.groups.x * p.filters, filter = group * p.filters + 4 * quad, pixel = row * p.out_width + column;
    uint step = NHWC ? 1 : p.out_height.x * p.out_width, count = min(p.filters - 4 * quad, 4u);
    uint first = NHWC ? pixel * all_filters + filter : pixel + (quotient(row, p.out_height) * (all_filters - 1) + filter) * step;
    uint4 at = quad_indices(first, step, count), bits;
    bias += 2 * (group * FILTER_QUADS + quad);
    if (IS_INTEGER(DTYPE)) sums += PASTE(as_, SUM4)(bias[0]);
    if (IS_INTEGER(DTYPE) && STAGES == 0 && !p.float_bias && out_type == id_s32) bits = as_uint4(sums);
    else bits = encode_results(convert_float4(sums) + as_float4(bias[1]), at, OUTPUT_ARGUMENTS);
    store_quad(at, count, bits, OUTPUT_ARGUMENTS);
}

// x and x_quads are the same memory.
kernel void conv(global const STORAGE(DTYPE) *x, global const STORAGE4(DTYPE) *x_quads, global const SUM4 *weights,
                 global const uint4 *bias, constant Problem *problem, local SUM4 *staged, OUTPUT_PARAMETERS) {
    Problem p = *problem;
    local SUM4 *strip = staged, *taps = staged + DEPTH * STRIP_SIZE;
    Tile tile = own_tile(p);
    uint channel_fours = (p.channels + 3) / 4;

    SUM4 sums[ROWS * COLUMNS];
    EACH (i, ROWS * COLUMNS) sums[i] = 0;
    uint step = 0;
    do {
        uint four = quotient(step, p.strips) * DEPTH, which = modulo(step, p.strips);
        uint down = quotient(which, p.runs_of_taps) * p.dilation_y, right = modulo(which, p.runs_of_taps) * p.taps * p.dilation_x;
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_strip(p, tile, x, x_quads, strip, down, right, four);
        stage_taps(p, tile, weights, taps, ((tile.group * p.strips.x + which) * channel_fours + four) * p.taps * 4);
        barrier(CLK_LOCAL_MEM_FENCE);
        accumulate(p, tile, strip, taps, sums);
    } while (++step < (channel_fours >> p.log_depth) * p.strips.x);

    // Shifting the sums down, rather than indexing them, keeps them in registers and the chain's code single.
#pragma nounroll
    for (uint i = 0; i < ROWS * COLUMNS; i++) {
        finish(p, sums[0], tile.position + tile.own_pixel + i / COLUMNS * ACROSS_PIXELS, tile.group,
               tile.quad + tile.own_quad + i % COLUMNS * ACROSS_FILTERS, bias, OUTPUT_ARGUMENTS);
        EACH (k, ROWS * COLUMNS - 1) sums[k] = sums[k + 1];
    }
}
