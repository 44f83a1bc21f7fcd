// Direct convolution with scalar multiply-adds: direct.comp in OpenCL C, with its specialisation constants
// passed as arguments. strip.glsl and docs/convolution-design.md explain positions, strips and slots.
//
// A work-group owns `per_tile` pixels of ACROSS_FILTERS quads, where a quad is four neighbouring filters. A
// work-item owns 4 or 8 of those pixels for one quad, and keeps their sums in registers. Each step copies a
// strip of input and the matching weights to local memory, and multiplies them.
#include "output.h"

#define SUM4 VALUE4(DTYPE)

// DirectOpencl.launch fills this in. A divisor is in the form that the prelude's `quotient` takes.
typedef struct {
    uint4 phases, slots, filter_tiles, groups, strips, tap_chunks;   // divisors
    uint4 pitch, out_width, out_height, out_plane;                   // divisors
    uint out_rows;                                                   // of the whole batch
    uint per_tile; // pixels that a work-group owns; fewer if the gaps between rows fill the strip
    uint height, width;
    int pad_top, pad_left;
    float output_factor, output_zero_point; // the factor is 1 / output_scale
    uint stride_y, stride_x, dilation_y, dilation_x;
    uint channels, filters; // of a group
    uint taps, phase_slots;
    uint log_depth;  // a step has 2^log_depth channel quads
    uint float_bias; // 0 if the bias has the sums' type
    uint scaled;     // 1 if there are scales, or an output zero point
    int padding;     // the input's zero point
} ConvGeometry;

#define STRIDE_Y (STRIDE ? STRIDE : g.stride_y)
#define STRIDE_X (STRIDE ? STRIDE : g.stride_x)
#define DEPTH (1u << g.log_depth)
#define STRIP_SIZE (g.slots.x | 1) // odd, so that a pixel's channel quads lie in different banks
#define FILTER_QUADS ((g.filters + 3) / 4)
#define PIXEL_STRIDE (NHWC ? g.groups.x * g.channels : 1)
#define CHANNEL_STRIDE (NHWC ? 1 : g.height * g.width)
#define OUT_OF_RANGE (1u << 31) // a row that fails the bounds check at every tap

// clspv makes the work-group's size a specialisation constant. Every other size is known only at run time.
#define ACROSS_PIXELS get_local_size(0)
#define ACROSS_FILTERS get_local_size(1)
#define THREADS (ACROSS_PIXELS * ACROSS_FILTERS)

// The register tile must be a constant, so it follows from the work-group's size: 8 rows in work-groups of
// more than 128, which suit large convolutions, and otherwise 4.
#define MAX_ROWS 8
#define ALL_ROWS (THREADS > 128)

// x and x_quads are the same memory.
#define INPUT_PARAMETERS global const STORAGE(DTYPE) *x, global const STORAGE4(DTYPE) *x_quads

typedef struct {
    uint pixel, group, quad;
    uint own_pixel, own_quad;
} Tile;

// The filter tile varies fastest, so work-groups that run together find their input in the cache. Work-items
// are arranged in 2 x 2 blocks, for the reason given in direct.comp.
Tile own_tile(ConvGeometry g) {
    uint index = workgroup_index(), rest = quotient(index, g.filter_tiles);
    uint own = get_local_linear_id(), block = own / 4;
    return (Tile){
        .pixel = quotient(rest, g.groups) * g.per_tile,
        .group = modulo(rest, g.groups),
        .quad = modulo(index, g.filter_tiles) * ACROSS_FILTERS,
        .own_pixel = own / 2 % 2 + 2 * (NHWC ? block / (ACROSS_FILTERS / 2) : block % (ACROSS_PIXELS / 2)),
        .own_quad = own % 2 + 2 * (NHWC ? block % (ACROSS_FILTERS / 2) : block / (ACROSS_PIXELS / 2)),
    };
}

uint position_of(ConvGeometry g, uint pixel) {
    return pixel + quotient(pixel, g.out_width) * (g.pitch.x - g.out_width.x);
}

// Fills `corners` with (x, y, index in the input, slot) for each column of the strip, as of the first step.
// Slots are de-interleaved by stride, so that neighbouring positions read neighbouring slots.
void find_corners(ConvGeometry g, Tile tile, local uint4 *corners) {
    for (uint column = get_local_linear_id(); column < g.slots.x; column += THREADS) {
        uint along = quotient(column, g.phases), phase = column - along * g.phases.x;
        uint position = position_of(g, tile.pixel) + along;
        uint row = quotient(position, g.pitch), image = quotient(row, g.out_height);
        uint y = (row - image * g.out_height.x) * STRIDE_Y - g.pad_top;
        uint x = (position - row * g.pitch.x) * STRIDE_X - g.pad_left + phase;
        uint index = image * g.groups.x * g.channels * g.height * g.width + (y * g.width + x) * PIXEL_STRIDE +
                     tile.group * g.channels * CHANNEL_STRIDE;
        corners[column] =
            (uint4)(x, row < g.out_rows ? y : OUT_OF_RANGE, index, phase * g.phase_slots + along);
    }
}

// Four channels of a pixel, of which only `count` may exist.
SUM4 load_channels(ConvGeometry g, INPUT_PARAMETERS, uint index, uint count) {
    if (NHWC && g.channels % 4 == 0) return LOAD4(DTYPE, x_quads[index / 4]);
    SUM4 v = 0;
    // Missing channels repeat the last one and are zeroed afterwards. Branches would serialise the loads.
    EACH (i, 4) v[i] = LOAD(DTYPE, x[index + min(i, count - 1) * CHANNEL_STRIDE]);
    return (uint4)(0, 1, 2, 3) < count ? v : 0;
}

void stage_strip(ConvGeometry g, INPUT_PARAMETERS, local const uint4 *corners, local SUM4 *strip,
                 uint strip_index, uint first) {
    uint down = quotient(strip_index, g.tap_chunks) * g.dilation_y;
    uint right = modulo(strip_index, g.tap_chunks) * g.taps * g.dilation_x;
    for (uint i = get_local_linear_id(); i < g.slots.x * DEPTH; i += THREADS) {
        uint depth = NHWC ? i & (DEPTH - 1) : quotient(i, g.slots), channel = 4 * (first + depth);
        uint4 corner = corners[NHWC ? i >> g.log_depth : i - depth * g.slots.x];
        uint index = corner.z + (down * g.width + right) * PIXEL_STRIDE + channel * CHANNEL_STRIDE;
        SUM4 v = IS_INTEGER(DTYPE) ? g.padding : 0;
        if ((corner.y + down < g.height) & (corner.x + right < g.width))
            v = load_channels(g, x, x_quads, index, g.channels - channel);
        strip[depth * STRIP_SIZE + corner.w] = v;
    }
}

// weights is [group][filter row][tap chunk][channel quad][tap][channel][quad].
// This copies the step's channel quads and the tile's filters to `taps`.
void stage_taps(ConvGeometry g, Tile tile, global const SUM4 *weights, local SUM4 *taps, uint first_row) {
    uint own = get_local_linear_id(), quad = min(tile.quad + own % (uint)ACROSS_FILTERS, FILTER_QUADS - 1);
    uint from = (first_row + own / ACROSS_FILTERS) * FILTER_QUADS + quad;
    for (uint i = own; i < DEPTH * g.taps * 4 * ACROSS_FILTERS;
         i += THREADS, from += ACROSS_PIXELS * FILTER_QUADS)
        taps[i] = weights[from];
}

void multiply_add(SUM4 channels, const SUM4 *weights, SUM4 *sum) {
    EACH (c, 4) *sum += channels[c] * weights[c];
}

// Workaround for NVIDIA 580: this loop and the kernel's main loop are each one flat do-while loop. In other
// forms, the driver compiles clspv's output to code that copies the sums between registers.
void accumulate(ConvGeometry g, Tile tile, local const SUM4 *strip, local const SUM4 *taps,
                const uint *own_slots, SUM4 *sums) {
    uint n = 0;
#pragma unroll 4
    do {
        uint tap = n >> g.log_depth, depth = n & (DEPTH - 1), offset = tap * g.dilation_x;
        uint slot = depth * STRIP_SIZE + offset % STRIDE_X * g.phase_slots + offset / STRIDE_X;
        uint quad = (depth * g.taps + tap) * 4 * ACROSS_FILTERS + tile.own_quad;
        SUM4 weights[4];
        EACH (c, 4) weights[c] = taps[quad + c * ACROSS_FILTERS];
        EACH (i, 4) multiply_add(strip[slot + own_slots[i]], weights, sums + i);
        if (ALL_ROWS)
            EACH (i, 4) multiply_add(strip[slot + own_slots[4 + i]], weights, sums + 4 + i);
    } while (++n < g.taps << g.log_depth);
}

// The epilogue of one quad: as `finish` in geometry.glsl, which describes `per_filter`, and then the store.
void finish(ConvGeometry g, Tile tile, SUM4 sums, uint pixel, global const uint4 *per_filter,
            OUTPUT_PARAMETERS) {
    uint quad = tile.quad + tile.own_quad, filter = tile.group * g.filters + 4 * quad;
    if (pixel >= g.out_rows * g.out_width.x || quad >= FILTER_QUADS) return;
    uint all_filters = g.groups.x * g.filters, stride = NHWC ? 1 : g.out_plane.x;
    uint first = NHWC ? pixel * all_filters + filter
                      : pixel + (quotient(pixel, g.out_plane) * (all_filters - 1) + filter) * stride;
    uint count = min(g.filters - 4 * quad, 4u);
    uint4 at = quad_indices(first, stride, count), bits;
    uint entry = tile.group * FILTER_QUADS + quad, all_quads = g.groups.x * FILTER_QUADS;
    if (IS_INTEGER(DTYPE)) sums += PASTE(as_, SUM4)(per_filter[entry]);
    if (IS_INTEGER(DTYPE) && STAGES == 0 && !(g.float_bias | g.scaled) && OUT_TYPE == id_s32)
        bits = as_uint4(sums);
    else {
        float4 v = convert_float4(sums), bias = as_float4(per_filter[all_quads + entry]);
        if (g.scaled) v *= as_float4(per_filter[2 * all_quads + entry]);
        v = post_ops(v + bias, at);
        if (g.scaled) v = v * g.output_factor + g.output_zero_point;
        bits = encode_quad(v);
    }
    store_quad(at, count, bits, OUTPUT_ARGUMENTS);
}

kernel void conv(INPUT_PARAMETERS, global const SUM4 *weights, global const uint4 *per_filter,
                 constant ConvGeometry *problem, local uint4 *corners, local SUM4 *staged,
                 OUTPUT_PARAMETERS) {
    ConvGeometry g = *problem;
    Tile tile = own_tile(g);
    local SUM4 *strip = staged, *taps = strip + DEPTH * STRIP_SIZE;
    find_corners(g, tile, corners);

    uint own_slots[MAX_ROWS];
    EACH (i, MAX_ROWS) {
        uint along = min(tile.own_pixel + i * (uint)ACROSS_PIXELS, g.per_tile - 1);
        own_slots[i] = position_of(g, tile.pixel + along) - position_of(g, tile.pixel);
    }
    SUM4 sums[MAX_ROWS];
    EACH (i, MAX_ROWS) sums[i] = 0;
    uint step = 0, channel_quads = (g.channels + 3) / 4;
    do {
        uint depth = quotient(step, g.strips) * DEPTH, strip_index = modulo(step, g.strips);
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_strip(g, x, x_quads, corners, strip, strip_index, depth);
        stage_taps(g, tile, weights, taps,
                   ((tile.group * g.strips.x + strip_index) * channel_quads + depth) * g.taps * 4);
        barrier(CLK_LOCAL_MEM_FENCE);
        accumulate(g, tile, strip, taps, own_slots, sums);
    } while (++step < (channel_quads >> g.log_depth) * g.strips.x);

    // The loop stays rolled so that the post-ops are inlined once. It shifts the sums down because indexing
    // them would move them out of registers.
#pragma nounroll
    for (uint along = tile.own_pixel; along < g.per_tile; along += ACROSS_PIXELS) {
        finish(g, tile, sums[0], tile.pixel + along, per_filter, OUTPUT_ARGUMENTS);
        EACH (k, MAX_ROWS - 1) sums[k] = sums[k + 1];
    }
}
