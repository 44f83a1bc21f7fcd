#version 460
// Convolution as an implicit matrix product on cooperative matrices: filters are rows, positions are columns,
// and channels are the summed axis. A fragment is one cooperative matrix, of N filters, M positions and K
// channels.
//
// A workgroup owns TILE_POSITIONS x TILE_FILTERS outputs, and a subgroup ROWS x COLUMNS fragments of them.
// With SLICES above 1 (split-K), that many subgroups own the same outputs and each sums a part of the
// channels. Pixels pass through shared memory, where several taps reuse them. Weights go straight to
// registers. Both are loaded ahead, while earlier ones multiply.
//
// A fragment's positions lie side by side, unless the tile is STACKED. They are then one column of M output
// rows, so the next tap reads the next column's fragment of pixels, which is in registers already.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#extension GL_EXT_bfloat16 : require
#define ENABLE_F16_ROUNDING
#include "geometry.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 1;
layout(constant_id = 20) const uint ROWS = 1;
layout(constant_id = 21) const uint COLUMNS = 1;
layout(constant_id = 22) const uint ACROSS_PIXELS = 1;
layout(constant_id = 23) const uint ACROSS_FILTERS = 1;
layout(constant_id = 24) const uint DEPTH = 1; // fragments of channels in a step
layout(constant_id = 25) const uint SLICES = 1;
layout(constant_id = 26) const bool FOLDED = false; // the filter's rows count as further channels
layout(constant_id = 27) const uint LANES = 32; // the subgroup size
layout(constant_id = 28) const uint M = 16;
layout(constant_id = 29) const uint N = 16;
layout(constant_id = 30) const uint K = 16;
layout(constant_id = 31) const uint BUFFERS = 1; // strips in shared memory; with two, a step has one barrier
layout(constant_id = 41) const bool STACKED = false;
const uint TILE_POSITIONS = ACROSS_PIXELS * ROWS * M, TILE_FILTERS = ACROSS_FILTERS * COLUMNS * N;

#define Filters coopmat<OPERAND, gl_ScopeSubgroup, N, K, gl_MatrixUseA>
#define Pixels coopmat<OPERAND, gl_ScopeSubgroup, K, M, gl_MatrixUseB>
#define Sums coopmat<SUM, gl_ScopeSubgroup, N, M, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

#include "strip.glsl"

Tile tile;
uint own_row, own_filter, own_slice; // the subgroup's first row of fragments, first filter, and slice
Sums sums[ROWS][COLUMNS];

#include "places.glsl"
#include "pixels.glsl"
#include "filters.glsl"
#include "sums.glsl"
#include "touch.glsl"

// Multiplies a step's weights by its strip, into `sums`.
void multiply(uint step) {
    const uint APART = STACKED ? STRIDE_X : 1, LOADED = (ROWS - 1) * APART + (STACKED ? REACH : 0) + 1;
    Pixels pixels[LOADED];
    EACH (product, PRODUCTS) {
        uint fragment = own_slice * SLICE_DEPTH + product / TAPS, tap = product % TAPS;
        if (!STACKED || tap == 0) EACH (i, LOADED) pixels[i] = staged_pixels(step, fragment, tap, i);
        EACH (j, COLUMNS) {
            Filters filters = filters_of(step, product, j);
            uint first = STACKED ? tap * DILATION_X : 0;
            EACH (i, ROWS) sums[i][j] = coopMatMulAdd(filters, pixels[first + i * APART], sums[i][j]);
            fetch_filters(step, product + AHEAD, j);
        }
    }
}

// Tells the host where this pipeline keeps each element of a fragment. layout.py reads the answer.
void report_layout() {
    const uint EACH_BYTE = 0x01010101u, NORMAL = 0x10101010u; // an offset that keeps floats normal
    if (gl_SubgroupID > 0) return;
    uint lane = gl_SubgroupInvocationID;
    Filters lanes = as_filters(uvec4(NORMAL + lane * EACH_BYTE));
    Filters bytes = as_filters(NORMAL + 0x03020100u + uvec4(0, 4, 8, 12) * EACH_BYTE);
    Sums numbers = Sums(0);
    EACH (e, numbers.length()) numbers[e] = SUM(lane * numbers.length() + e);
    coopMatStore(lanes, y, 0, K * SIZE_OF(DTYPE) / 4, ROW_MAJOR);
    coopMatStore(bytes, y, N * K, K * SIZE_OF(DTYPE) / 4, ROW_MAJOR);
    coopMatStore(numbers, y, 2 * N * K, M, ROW_MAJOR);
    if (lane == 0) y[2 * N * K + N * M] = lanes.length() * numbers.length();
}

// Workaround for NVIDIA 580: in a function of its own, this work is not unrolled if there is a chain.
void main() {
    if (out_rows == 0) { // the host asks for the layout by giving no work
        report_layout();
        return;
    }
    tile = own_tile();
    own_slice = gl_SubgroupID % SLICES;
    own_filter = gl_SubgroupID / SLICES % ACROSS_FILTERS * COLUMNS * N;
    own_row = gl_SubgroupID / SLICES / ACROSS_FILTERS % ACROSS_PIXELS * ROWS;
    EACH (n, STRIP_LOADS) origins[n] = origin_of(n);
    EACH (i, ROWS) EACH (j, COLUMNS) sums[i][j] = Sums(0);

    fetch_strip(0);
    EACH (product, AHEAD) EACH (j, COLUMNS) fetch_filters(0, product, j);
    uint zero = touch_weights();
    [[dont_unroll]] for (uint step = 0; step < STEPS; step++) {
        stage_strip(step, zero);
        if (STEPS > 1) fetch_strip(min(step + 1, STEPS - 1));
        multiply(step);
    }

    tile.number += touch_operands();
    if (HELD_PIXELS > 0) finish_in_registers();
    else finish_through_shared_memory();
}
