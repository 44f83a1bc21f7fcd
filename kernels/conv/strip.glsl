// The tiles and strips of direct.comp and matrix.comp. See docs/convolution-design.md.
//
// A workgroup owns a tile: TILE_FILTERS filters at up to TILE_POSITIONS neighbouring positions. Each step of
// its main loop copies a strip to shared memory: the input that those positions read through one filter row,
// for some of the channels. A slot holds one input pixel of the strip. TAPS taps of the filter row then read
// the same strip, each from its own first slot.
layout(constant_id = 11) const uint TAPS = 1; // taps that share a strip; divides the filter's width

// A filter row that is too wide for one strip is split into chunks of TAPS taps.
const uint TAP_CHUNKS = FILTER_WIDTH / TAPS;

// The strip is stored de-interleaved: phase p holds the input columns p, p + STRIDE_X, and so on.
// Neighbouring positions then read neighbouring slots at any stride, which avoids bank conflicts.
const uint REACH = (TAPS - 1) * DILATION_X;
const uint PHASES = STRIDE_X > REACH ? REACH + 1 : STRIDE_X;
const uint PHASE_SLOTS = TILE_POSITIONS + REACH / STRIDE_X, SLOTS = PHASES * PHASE_SLOTS;

uint first_slot(uint tap) { return tap * DILATION_X % STRIDE_X * PHASE_SLOTS + tap * DILATION_X / STRIDE_X; }

// The slot of the strip's `column`th input pixel. Loads go in column order, so that they coalesce.
uint slot_of(uint column) { return column % PHASES * PHASE_SLOTS + column / PHASES; }

struct Tile {
    uint number, group, first_filter; // tiles are numbered along the positions
};

// The filter tile varies fastest, so workgroups that run together find their input in the cache.
Tile own_tile() {
    const uint FILTER_TILES = (FILTERS + TILE_FILTERS - 1) / TILE_FILTERS;
    uint index = workgroup_index(), rest = index / FILTER_TILES;
    return Tile(rest / GROUPS, rest % GROUPS, index % FILTER_TILES * TILE_FILTERS);
}

// The input pixel that a column of the strip holds in the first step. With a single chunk of taps, later
// steps only move down, so x is checked here once and then set to a value that always passes.
InputPixel column_origin(uint first_position, uint group, uint column, bool wanted) {
    uint position = first_position + column / PHASES, row = quotient(position, pitch);
    InputPixel origin = shifted(window_origin(row, position - row * pitch.x, group), 0, column % PHASES);
    if (!wanted || (TAP_CHUNKS == 1 && origin.x >= width)) origin.y = OUT_OF_RANGE;
    if (TAP_CHUNKS == 1) origin.x = 0;
    return origin;
}

// The same column's pixel in another strip. Strips are numbered by filter row, then by chunk of taps.
InputPixel in_strip(InputPixel origin, uint strip) {
    return shifted(origin, strip / TAP_CHUNKS * DILATION_Y, strip % TAP_CHUNKS * TAPS * DILATION_X);
}

// A workgroup copies items together. An invocation's nth item is n * THREADS + its own index.
uint item_at(uint n) { return n * THREADS + gl_LocalInvocationIndex; }
