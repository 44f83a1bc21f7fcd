#version 460
// Convolution on cooperative matrices: positions are rows, filters are columns, and channels are summed over.
// A subgroup owns ROWS x COLUMNS fragments of sums. With SLICES above 1, that many share those, and split
// the channels. The next step's operands load into registers while this step multiplies.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#extension GL_EXT_bfloat16 : require
#define ENABLE_F16_ROUNDING
#include "problem.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 1;
layout(constant_id = 20) const uint ROWS = 1;
layout(constant_id = 21) const uint COLUMNS = 1;
layout(constant_id = 22) const uint ACROSS_PIXELS = 1;
layout(constant_id = 23) const uint ACROSS_FILTERS = 1;
layout(constant_id = 24) const uint DEPTH = 1; // fragments of channels in a step
layout(constant_id = 25) const uint SLICES = 1;
layout(constant_id = 26) const bool FOLDED = false; // when channels are few, the filter's rows pose as more
layout(constant_id = 27) const uint LANES = 32;
layout(constant_id = 28) const uint M = 16;
layout(constant_id = 29) const uint N = 16;
layout(constant_id = 30) const uint K = 16;
layout(constant_id = 31) const uint AT_ONCE = 1; // quads that an invocation finishes together
const uint SUBGROUPS = THREADS / LANES;
const uint TILE_POSITIONS = ACROSS_PIXELS * ROWS * M, TILE_FILTERS = ACROSS_FILTERS * COLUMNS * N;
const uint ROW_QUADS = COLUMNS * N / 4, ROW_SIZE = ROW_QUADS | 1, SUMS_SIZE = SUBGROUPS * M * ROW_SIZE;

#include "strip.glsl"
#include "pieces.glsl"

#define Pixels coopmat<OPERAND, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Filters coopmat<OPERAND, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<SUM, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

uint own_pixel, own_filter, own_slice;
Sums sums[ROWS * COLUMNS];

void multiply() {
    EACH (turn, DEPTH / SLICES)
        EACH (tap, TAPS) {
            uint deep = turn * SLICES + own_slice;
            uint first_filter =
                TAPS_START + (deep * TILE_FILTERS + own_filter) * FILTER_SIZE + tap * K_PIECES;
            uint first_pixel = (first_slot(tap) + own_pixel) * SLOT_SIZE + deep * K_PIECES;
            Filters filters[COLUMNS];
            EACH (j, COLUMNS)
                coopMatLoad(filters[j], staged, first_filter + j * N * FILTER_SIZE, FILTER_SIZE,
                            gl_CooperativeMatrixLayoutColumnMajor);
            EACH (i, ROWS) {
                Pixels pixels;
                coopMatLoad(pixels, staged, first_pixel + i * M * SLOT_SIZE, SLOT_SIZE,
                            gl_CooperativeMatrixLayoutRowMajor);
                EACH (j, COLUMNS)
                    sums[i * COLUMNS + j] = coopMatMulAdd(pixels, filters[j], sums[i * COLUMNS + j]);
            }
        }
}

// Which invocation holds which sum is the device's secret, so they pass through shared memory.
void spill_row(uint row) {
    EACH (i, ROWS)
        if (i == row)
            EACH (j, COLUMNS)
                coopMatStore(sums[i * COLUMNS + j], staged, gl_SubgroupID * M * ROW_SIZE + j * N / 4,
                             ROW_SIZE, gl_CooperativeMatrixLayoutRowMajor);
}

void finish_row(uint row) {
    const uint SHARERS = SLICES * LANES, QUADS = M * ROW_QUADS, FASTEST = NHWC ? ROW_QUADS : M;
    uint own = own_slice * LANES + gl_SubgroupInvocationID;
    [[dont_unroll]] for (uint first = own; first < QUADS; first += AT_ONCE * SHARERS) {
        Result results[AT_ONCE];
        EACH (turn, AT_ONCE) {
            // Where it can, an invocation keeps to one quad or one pixel, and works out its part once.
            uint i = first + turn * SHARERS, fast = SHARERS % FASTEST == 0 ? own % FASTEST : i % FASTEST;
            uint slow = SHARERS % FASTEST == 0 ? first / FASTEST + turn * SHARERS / FASTEST : i / FASTEST;
            uint pixel = NHWC ? slow : fast, quad = NHWC ? fast : slow;
            uint spilled = ((gl_SubgroupID - own_slice) * M + pixel) * ROW_SIZE + quad;
            SUM4 total = as_sums(staged[spilled], SUM4(0));
            EACH (slice, SLICES - 1) total += as_sums(staged[spilled + (slice + 1) * M * ROW_SIZE], total);
            uint position = tile.number * per_tile + own_pixel + row * M + pixel;
            results[turn] = finish(total, TAPS > 1 ? pixel_at(position) : position, tile.group,
                                   (tile.first_filter + own_filter) / 4 + quad);
        }
        EACH (turn, AT_ONCE) store(results[turn]);
    }
}

void meet_sharers() {
    if (SLICES > 1) barrier();
    else subgroupBarrier();
}

void main() {
    tile = own_tile();
    own_slice = gl_SubgroupID % SLICES;
    own_filter = gl_SubgroupID / SLICES % ACROSS_FILTERS * COLUMNS * N;
    own_pixel = gl_SubgroupID / SLICES / ACROSS_FILTERS * ROWS * M;
    EACH (turn, STRIP_TURNS)
        corners[turn] =
            corner_of_column(tile.number * per_tile, tile.group, column_at(turn), has_piece(turn));
    EACH (i, ROWS * COLUMNS) sums[i] = Sums(0);

    fetch(0);
    [[dont_unroll]] for (uint step = 0; step < STEPS; step++) {
        barrier();
        stage();
        barrier();
        if (STEPS > 1) fetch(min(step + 1, STEPS - 1));
        multiply();
    }

    barrier();
    [[dont_unroll]] for (uint row = 0; row < ROWS; row++) {
        spill_row(row);
        meet_sharers();
        finish_row(row);
        meet_sharers();
    }
}
