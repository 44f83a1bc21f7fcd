// The work of a tiled convolution. See docs/convolution-design.md.
//
// A workgroup owns TILE_FILTERS filters of the pixels at up to TILE_POSITIONS neighbouring positions. Each
// step stages one strip: the input that those positions see through one filter row, for some channels. TAPS
// taps of that row then read the same strip, each shifted by a few slots.
layout(constant_id = 11) const uint TAPS = 1; // divides the filter's width

const uint RUNS_OF_TAPS = FILTER_WIDTH / TAPS;

// With a stride, the columns are dealt into phases, so that neighbouring positions read neighbouring slots.
const uint REACH = (TAPS - 1) * DILATION_X;
const uint PHASES = STRIDE_X > REACH ? REACH + 1 : STRIDE_X;
const uint PHASE_SLOTS = TILE_POSITIONS + REACH / STRIDE_X, SLOTS = PHASES * PHASE_SLOTS;

uint first_slot(uint tap) { return tap * DILATION_X % STRIDE_X * PHASE_SLOTS + tap * DILATION_X / STRIDE_X; }

// Slots are filled in the order of their columns, which is the order of memory.
uint slot_of(uint column) { return column % PHASES * PHASE_SLOTS + column / PHASES; }

struct Tile {
    uint number, group, first_filter; // tiles are numbered along the positions
};

// Filters vary fastest, so that workgroups which run together share their input in the cache.
Tile own_tile() {
    const uint FILTER_TILES = (FILTERS + TILE_FILTERS - 1) / TILE_FILTERS;
    uint index = workgroup_index(), rest = index / FILTER_TILES;
    return Tile(rest / GROUPS, rest % GROUPS, index % FILTER_TILES * TILE_FILTERS);
}

// Where a slot is filled from in the first step. If no later one moves sideways, only the row needs checks.
Corner corner_of_column(uint first_position, uint group, uint column, bool wanted) {
    Corner corner = moved(corner_of(first_position + column / PHASES, group), 0, column % PHASES);
    if (!wanted || (RUNS_OF_TAPS == 1 && corner.x >= width)) corner.y = NOWHERE;
    if (RUNS_OF_TAPS == 1) corner.x = 0;
    return corner;
}

// A step's strips are numbered by filter row, and within it by run of taps.
Corner in_strip(Corner corner, uint strip) {
    return moved(corner, strip / RUNS_OF_TAPS * DILATION_Y, strip % RUNS_OF_TAPS * TAPS * DILATION_X);
}

// The invocations take the items to be staged in turns.
#define TURNS(count) (((count) + THREADS - 1) / THREADS)
uint item_at(uint turn) { return turn * THREADS + gl_LocalInvocationIndex; }
bool has_item(uint turn, uint count) { return (turn + 1) * THREADS <= count || item_at(turn) < count; }

// For fetching, which must not branch: the driver would wait for the loads where the branches join.
uint item_or_last(uint turn, uint count) { return has_item(turn, count) ? item_at(turn) : count - 1; }
