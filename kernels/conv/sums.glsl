// How matrix.comp turns its sums into outputs. That needs each sum's pixel and filter, and Vulkan does not
// say which invocation holds which element of a fragment. Either the host has measured that, or the sums
// pass through shared memory.

// How many of a fragment's positions an invocation holds, or 0 if the layout is unknown or does not suit.
layout(constant_id = 36) const uint HELD_PIXELS = 0;
layout(constant_id = 37) const uint RUN = 1;     // fragments in which an invocation's filters are neighbours
layout(constant_id = 38) const uint AT_ONCE = 1; // staged quads that an invocation finishes together
layout(constant_id = 43) const uint PASS_ROWS = 1; // rows of fragments that are staged together; divides ROWS

// Unrolled, the rows' operands load together. A long chain would then take too long to compile.
#if STAGES <= 4
#define EACH_ROW(row) EACH (row, ROWS)
#else
#define EACH_ROW(row) [[dont_unroll]] for (uint row = 0; row < ROWS; row++)
#endif

// The output pixel in a column of the subgroup's `row`th fragment of sums.
uint own_pixel_at(uint row, uint column) {
    if (STACKED) {
        uvec2 at = stack_corner() + uvec2(own_row + row, column);
        return at.x < out_width.x && at.y < out_rows ? at.y * out_width.x + at.x : OUT_OF_RANGE;
    }
    uint position = tile.number * per_tile + (own_row + row) * M + column;
    return TAPS > 1 ? pixel_at(position) : position;
}

Result finish_at(SUM4 total, uint row, uint column, uint quad) {
    return finish(total, own_pixel_at(row, column), tile.group, (tile.first_filter + own_filter) / 4 + quad);
}

// An invocation's element e is filter e / PIXELS of its own, at its pixel e % PIXELS. The host has permuted
// the filters so that its own are neighbours in the output, through RUN fragments.
const uint PIXELS = HELD_PIXELS > 0 ? HELD_PIXELS : 1, PIXEL_LANES = M / PIXELS, PAIR = PIXELS > 1 ? 2 : 1;
const uint HELD_FILTERS = N * M / LANES / PIXELS, RUN_QUADS = HELD_PIXELS > 0 ? RUN * HELD_FILTERS / 4 : 1;

uint held_column(uint pixel) {
    return (pixel / PAIR * PIXEL_LANES + gl_SubgroupInvocationID % PIXEL_LANES) * PAIR + pixel % PAIR;
}

// Stores a run with one instruction, if it fills 8 or 16 aligned bytes.
void store_run(Result run[RUN_QUADS]) {
    const uint BYTES = 4 * RUN_QUADS * OUT_SIZE;
    if (!ALIGNED || RUN_QUADS == 1 || BYTES > 16 || FILTER_QUADS % RUN_QUADS != 0) {
        EACH (n, RUN_QUADS) store(run[n]);
    } else if (run[0].count > 0) {
        uvec4 words = uvec4(0);
        EACH (i, BYTES / 4) words[i % 4] = run[i / OUT_SIZE].bits[i % OUT_SIZE];
        if (BYTES == 16) y_quads[run[0].at.x / (4 * RUN_QUADS)] = words;
        else y_pairs[run[0].at.x / (4 * RUN_QUADS)] = words.xy;
    }
}

void finish_in_registers() {
    EACH_ROW (row) {
        Sums held[COLUMNS];
        EACH (i, ROWS) if (i == row) EACH (j, COLUMNS) held[j] = sums[i][j];
        EACH (run, COLUMNS / RUN) {
            Result results[PIXELS][RUN_QUADS];
            EACH (pixel, PIXELS) EACH (n, RUN_QUADS) {
                SUM4 total;
                EACH (i, 4) {
                    uint own = 4 * n + i;
                    total[i] = held[run * RUN + own / HELD_FILTERS][own % HELD_FILTERS * PIXELS + pixel];
                }
                uint quad = run * RUN * N / 4 + gl_SubgroupInvocationID / PIXEL_LANES * RUN_QUADS + n;
                results[pixel][n] = finish_at(total, row, held_column(pixel), quad);
            }
            EACH (pixel, PIXELS) store_run(results[pixel]);
        }
    }
}

// A pass stages rows of fragments, each as M lines of filters. If quads lie along the pixels, it stages one
// column, as N lines of positions.
const bool BY_COLUMN = NHWC ? false : ALIGNED;
const uint LINES = BY_COLUMN ? N : PASS_ROWS * M;
const uint LINE_QUADS = (BY_COLUMN ? ROWS * M : COLUMNS * N) / 4;
const uint LINE_SIZE = LINE_QUADS | 1, PASS_SIZE = LINES * LINE_SIZE;

void stage_sums(uint pass) {
    EACH (i, ROWS) EACH (j, COLUMNS) {
        uint at = BY_COLUMN ? i * M / 4 : i % PASS_ROWS * M * LINE_SIZE + j * N / 4;
        at += gl_SubgroupID * PASS_SIZE;
        if (BY_COLUMN && j == pass) coopMatStore(sums[i][j], staged, at, LINE_SIZE, ROW_MAJOR);
        if (!BY_COLUMN && i / PASS_ROWS == pass)
            coopMatStore(sums[i][j], staged, at, LINE_SIZE, COLUMN_MAJOR);
    }
}

// Adds up the slices' staged sums, and finishes them.
void finish_staged(uint pass) {
    const uint TEAM = SLICES * LANES; // invocations that share these outputs
    const bool ALONG_LINES = NHWC ? true : BY_COLUMN;
    const uint QUADS = LINES * LINE_QUADS, FASTEST = ALONG_LINES ? LINE_QUADS : LINES;
    uint own = own_slice * LANES + gl_SubgroupInvocationID;
    [[dont_unroll]] for (uint first = own; first < QUADS; first += AT_ONCE * TEAM) {
        Result results[AT_ONCE];
        EACH (n, AT_ONCE) {
            // If FASTEST divides TEAM, `fast` is the same in every round, so what depends on it is hoisted.
            uint i = first + n * TEAM, fast = TEAM % FASTEST == 0 ? own % FASTEST : i % FASTEST;
            uint slow = TEAM % FASTEST == 0 ? first / FASTEST + n * TEAM / FASTEST : i / FASTEST;
            uint line = ALONG_LINES ? slow : fast, quad = ALONG_LINES ? fast : slow;
            uint at = (gl_SubgroupID - own_slice) * PASS_SIZE + line * LINE_SIZE + quad;
            SUM4 total = as_sums(staged[at], SUM4(0));
            EACH (slice, SLICES - 1) total += as_sums(staged[at + (slice + 1) * PASS_SIZE], total);
            if (BY_COLUMN)
                results[n] = finish_pixels(total, own_pixel_at(0, 4 * quad), tile.group,
                                           tile.first_filter + own_filter + pass * N + line);
            else results[n] = finish_at(total, pass * PASS_ROWS + line / M, line % M, quad);
        }
        EACH (n, AT_ONCE) store(results[n]);
    }
}

// Synchronises the subgroups that own the same outputs.
void slice_barrier() {
    if (SLICES > 1) barrier();
    else subgroupBarrier();
}

void finish_through_shared_memory() {
    barrier();
    [[dont_unroll]] for (uint pass = 0; pass < (BY_COLUMN ? COLUMNS : ROWS / PASS_ROWS); pass++) {
        stage_sums(pass);
        slice_barrier();
        finish_staged(pass);
        slice_barrier();
    }
}
