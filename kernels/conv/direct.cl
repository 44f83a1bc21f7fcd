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
    uint4 pitch, out_height, phases, slots, filter_tiles, groups; // divisors
    uint out_width, out_rows, height, width;
    int pad_top, pad_left;
    uint stride_y, stride_x, dilation_y, dilation_x;
    uint channels, filters; // of a group
    uint filter_height, filter_width, taps, phase_slots;
    uint log_depth;          // a step has 2^log_depth fours of channels
    uint float_bias;         // else it has the sums' type
    uint spare_0, spare_1;   // a uniform buffer holds whole vectors
} Problem;

#define STRIDE_Y (STRIDE ? STRIDE : p.stride_y)
#define STRIDE_X (STRIDE ? STRIDE : p.stride_x)
#define DEPTH (1u << p.log_depth)
#define STRIP_SIZE (p.slots.x | 1) // odd, so that a pixel's fours lie in different banks

// The work-group's shape is the one thing that the driver knows as a constant. Its first axis runs along memory.
#define PIXEL_AXIS (NHWC ? 1 : 0)
#define ACROSS_PIXELS get_local_size(PIXEL_AXIS)
#define ACROSS_FILTERS get_local_size(1 - PIXEL_AXIS)
#define THREADS (ACROSS_PIXELS * ACROSS_FILTERS)
#define TILE_QUADS (COLUMNS * ACROSS_FILTERS)
#define FILTER_QUADS ((p.filters + 3) / 4)

typedef struct {
    uint position, group, quad;
} Tile;

// Filters vary fastest, so that work-groups which run together share their input in the cache.
Tile own_tile(Problem p) {
    uint index = workgroup_index(), rest = quotient(index, p.filter_tiles);
    return (Tile){quotient(rest, p.groups) * ROWS * ACROSS_PIXELS, modulo(rest, p.groups),
                  modulo(index, p.filter_tiles) * TILE_QUADS};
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
    SUM4 v = 0;
    if (row >= p.out_rows || in_y >= p.height || in_x >= p.width) return v;
    if (NHWC && p.channels % 4 == 0) return LOAD4(DTYPE, x_quads[index / 4]);
    EACH (i, 4) if (channel + i < p.channels) v[i] = LOAD(DTYPE, x[index + i * step]);
    return v;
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

void accumulate(Problem p, local const SUM4 *strip, local const SUM4 *taps, SUM4 *sums) {
    for (uint tap = 0; tap < p.taps; tap++) {
        uint offset = tap * p.dilation_x;
        uint slot = offset % STRIDE_X * p.phase_slots + offset / STRIDE_X + get_local_id(PIXEL_AXIS);
        uint quad = tap * 4 * TILE_QUADS + get_local_id(1 - PIXEL_AXIS);
        for (uint four = 0; four < DEPTH; four++, slot += STRIP_SIZE, quad += p.taps * 4 * TILE_QUADS) {
            SUM4 pixels[ROWS];
            EACH (i, ROWS) pixels[i] = strip[slot + i * ACROSS_PIXELS];
            EACH (c, 4) EACH (j, COLUMNS) {
                SUM4 weight = taps[quad + c * TILE_QUADS + j * ACROSS_FILTERS];
                EACH (i, ROWS) sums[i * COLUMNS + j] += pixels[i][c] * weight;
            }
        }
    }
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
    for (uint four = 0; four < channel_fours; four += DEPTH)
        for (uint row = 0; row < p.filter_height; row++)
            for (uint tap = 0; tap < p.filter_width; tap += p.taps) {
                uint first_tap = (tile.group * p.filter_height + row) * p.filter_width + tap;
                barrier(CLK_LOCAL_MEM_FENCE);
                stage_strip(p, tile, x, x_quads, strip, row * p.dilation_y, tap * p.dilation_x, four);
                stage_taps(p, tile, weights, taps, 4 * (first_tap * channel_fours + four * p.taps));
                barrier(CLK_LOCAL_MEM_FENCE);
                accumulate(p, strip, taps, sums);
            }

    // Shifting the sums down, rather than indexing them, keeps them in registers and the chain's code single.
#pragma nounroll
    for (uint i = 0; i < ROWS * COLUMNS; i++) {
        finish(p, sums[0], tile.position + get_local_id(PIXEL_AXIS) + i / COLUMNS * ACROSS_PIXELS, tile.group,
               tile.quad + get_local_id(1 - PIXEL_AXIS) + i % COLUMNS * ACROSS_FILTERS, bias, OUTPUT_ARGUMENTS);
        EACH (k, ROWS * COLUMNS - 1) sums[k] = sums[k + 1];
    }
}
