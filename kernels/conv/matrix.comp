#version 460
// Convolution as an implicit matrix product on cooperative matrices: positions are rows, filters are columns,
// and channels are the summed axis. A fragment is one cooperative matrix, of the device's M x N x K.
//
// A workgroup owns TILE_POSITIONS x TILE_FILTERS outputs, and a subgroup ROWS x COLUMNS fragments of them.
// With SLICES above 1 (split-K), that many subgroups own the same outputs and each sums a part of the
// channels. The next step's operands load into registers while this step multiplies.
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
layout(constant_id = 31) const uint AT_ONCE = 1; // quads per invocation in one epilogue pass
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

// Multiplies the staged strip by the staged weights, into `sums`.
void multiply() {
    EACH (n, DEPTH / SLICES)
        EACH (tap, TAPS) {
            uint k_fragment = n * SLICES + own_slice;
            uint first_filter =
                TAPS_START + (k_fragment * TILE_FILTERS + own_filter) * FILTER_SIZE + tap * K_PIECES;
            uint first_pixel = (first_slot(tap) + own_pixel) * SLOT_SIZE + k_fragment * K_PIECES;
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

// Vulkan does not say which invocation holds which element of a fragment, and the epilogue needs to know. So
// the sums pass through shared memory, one row of fragments at a time.
void stage_sums(uint row) {
    EACH (i, ROWS)
        if (i == row)
            EACH (j, COLUMNS)
                coopMatStore(sums[i * COLUMNS + j], staged, gl_SubgroupID * M * ROW_SIZE + j * N / 4,
                             ROW_SIZE, gl_CooperativeMatrixLayoutRowMajor);
}

// Adds up the slices' sums for one row of fragments, applies the epilogue and stores the results.
void finish_row(uint row) {
    const uint TEAM = SLICES * LANES; // invocations that share this row
    const uint QUADS = M * ROW_QUADS, FASTEST = NHWC ? ROW_QUADS : M;
    uint own = own_slice * LANES + gl_SubgroupInvocationID;
    [[dont_unroll]] for (uint first = own; first < QUADS; first += AT_ONCE * TEAM) {
        Result results[AT_ONCE];
        EACH (n, AT_ONCE) {
            // If FASTEST divides TEAM, `fast` is the same in every pass, so what depends on it is hoisted.
            uint i = first + n * TEAM, fast = TEAM % FASTEST == 0 ? own % FASTEST : i % FASTEST;
            uint slow = TEAM % FASTEST == 0 ? first / FASTEST + n * TEAM / FASTEST : i / FASTEST;
            uint pixel = NHWC ? slow : fast, quad = NHWC ? fast : slow;
            uint at = ((gl_SubgroupID - own_slice) * M + pixel) * ROW_SIZE + quad;
            SUM4 total = as_sums(staged[at], SUM4(0));
            EACH (slice, SLICES - 1) total += as_sums(staged[at + (slice + 1) * M * ROW_SIZE], total);
            uint position = tile.number * per_tile + own_pixel + row * M + pixel;
            results[n] = finish(total, TAPS > 1 ? pixel_at(position) : position, tile.group,
                                (tile.first_filter + own_filter) / 4 + quad);
        }
        EACH (n, AT_ONCE) store(results[n]);
    }
}

// Synchronises the subgroups that own the same outputs.
void slice_barrier() {
    if (SLICES > 1) barrier();
    else subgroupBarrier();
}

void main() {
    tile = own_tile();
    own_slice = gl_SubgroupID % SLICES;
    own_filter = gl_SubgroupID / SLICES % ACROSS_FILTERS * COLUMNS * N;
    own_pixel = gl_SubgroupID / SLICES / ACROSS_FILTERS * ROWS * M;
    EACH (n, STRIP_LOADS)
        origins[n] = column_origin(tile.number * per_tile, tile.group, column_at(n), has_piece(n));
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
        stage_sums(row);
        slice_barrier();
        finish_row(row);
        slice_barrier();
    }
}
