// The shape of matrix.comp's strip: which input each of an invocation's loads reads, and where that goes.

// Operands move in pieces of 16 bytes, which hold PIECE elements. A slot has the pieces of one pixel.
const uint PIECE = K < 16 / SIZE_OF(DTYPE) ? K : 16 / SIZE_OF(DTYPE), K_PIECES = K / PIECE;
const uint SLOT_PIECES = DEPTH * K_PIECES;

layout(constant_id = 42) const bool POINTWISE = false; // an output reads only the pixel at its own place
layout(constant_id = 40) const bool PLANAR = false;    // and a piece is pixels of one channel, in NCHW

// Whether a piece is contiguous and aligned in x, and so takes one load instead of one for each element.
const bool WHOLE_PIECES = PLANAR || UNIT > 1;

// The strip is made of lines, and a fragment of pixels takes its rows from neighbouring lines. A line is one
// slot. But if STACKED, it is the slots of one output row, and if PLANAR, the tile's pixels of one channel.
const uint STACK_SLOTS = (ACROSS_PIXELS * ROWS - 1) * STRIDE_X + REACH + 1;
const uint STRIP_LINES = STACKED ? M : PLANAR ? DEPTH * K : SLOTS;
const uint LINE_PIECES =
    STACKED ? STACK_SLOTS * SLOT_PIECES : PLANAR ? (TILE_POSITIONS + PIECE - 1) / PIECE : SLOT_PIECES;
const uint LINE_STRIDE = LINE_PIECES | 1; // odd, which avoids bank conflicts

// Invocations load in teams. If STACKED, each line has its own, so an invocation stays in one input row.
const uint LOADERS = STACKED && THREADS >= M ? THREADS / M : THREADS;
const uint TEAM_ITEMS = STACKED ? LINE_PIECES : FOLDED ? SLOTS : STRIP_LINES * LINE_PIECES;
const uint ITEM_LOADS = FOLDED ? SLOT_PIECES : 1;
const uint STRIP_LOADS = (TEAM_ITEMS + LOADERS - 1) / LOADERS * ITEM_LOADS;

uint own_team() { return STACKED ? gl_LocalInvocationIndex / LOADERS : 0; }
uint own_in_team() { return STACKED ? gl_LocalInvocationIndex % LOADERS : gl_LocalInvocationIndex; }

bool has_piece(uint n) {
    uint first = n / ITEM_LOADS * LOADERS;
    return first + LOADERS <= TEAM_ITEMS || first + own_in_team() < TEAM_ITEMS;
}

// The remainder and the quotient by `size` of an invocation's nth item. Where it can, it leaves the part
// that depends on n as a constant, which then costs no register.
uvec2 split_item(uint n, uint size) {
    uint first = n * LOADERS, own = own_in_team();
    if (LOADERS % size == 0) return uvec2(own % size, first / size + own / size);
    if (size % LOADERS == 0) return uvec2(first % size + own, first / size);
    return uvec2((first + own) % size, (first + own) / size);
}

// What an invocation's nth load reads: .x is the piece of a slot, and .y the strip's column. If PLANAR, they
// are the channel and the piece of its line. Neighbouring invocations read neighbours in x.
uvec2 place_of(uint n) {
    // Here the piece depends on n alone, so each element's filter row and channel are constants.
    if (FOLDED) return uvec2(n % SLOT_PIECES, item_at(n / SLOT_PIECES));
    if (PLANAR) return split_item(n, LINE_PIECES).yx;
    return WHOLE_PIECES || STACKED ? split_item(n, SLOT_PIECES) : split_item(n, SLOTS).yx;
}

uint place_in_strip(uint n) {
    uvec2 place = place_of(n);
    if (STACKED) return own_team() * LINE_STRIDE + place.y * SLOT_PIECES + place.x;
    return PLANAR ? place.x * LINE_STRIDE + place.y : slot_of(place.y) * LINE_STRIDE + place.x;
}

// A stacked tile's first output: .x is its column, and .y its row. Its positions count columns of M rows.
uvec2 stack_corner() {
    uint position = tile.number * per_tile, band = quotient(position, pitch);
    return uvec2(position - band * pitch.x, band * M);
}

// The input pixel that an invocation's nth load reads in the first step.
InputPixel origin_of(uint n) {
    uint first = tile.number * per_tile, column = place_of(n).y * (PLANAR ? PIECE : 1);
    if (!STACKED && !POINTWISE) return column_origin(first, tile.group, column, has_piece(n));
    uvec2 corner = stack_corner();
    InputPixel origin = POINTWISE ? nth_pixel(first + column, tile.group)
                                  : window_origin(corner.y + own_team(), corner.x, tile.group);
    if (STACKED) origin = shifted(origin, 0, column);
    if (!has_piece(n)) origin.y = OUT_OF_RANGE;
    return origin;
}
