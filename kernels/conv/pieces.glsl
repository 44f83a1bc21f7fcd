// How matrix.comp gets a step's operands: `fetch` starts them towards registers, and `stage` shares them.

// Operands move in pieces of 16 bytes. Rows of an odd number of pieces load without bank conflicts.
const uint PIECE = K < 16 / SIZE_OF(DTYPE) ? K : 16 / SIZE_OF(DTYPE), K_PIECES = K / PIECE;
const uint SLOT_PIECES = DEPTH * K_PIECES, SLOT_SIZE = SLOT_PIECES | 1, FILTER_SIZE = TAPS * K_PIECES | 1;
const uint STRIP_PIECES = SLOTS * SLOT_PIECES, TAP_PIECES = DEPTH * TILE_FILTERS * FILTER_SIZE;
const uint TAPS_START = SLOTS * SLOT_SIZE, STAGED_SIZE = TAPS_START + TAP_PIECES;
const uint STRIP_TURNS = FOLDED ? TURNS(SLOTS) * SLOT_PIECES : TURNS(STRIP_PIECES);

const uint SUMMED = FOLDED ? FILTER_HEIGHT * CHANNELS : CHANNELS, FRAGMENTS = (SUMMED + K - 1) / K;
const uint STRIPS = (FOLDED ? 1 : FILTER_HEIGHT) * RUNS_OF_TAPS, STEPS = FRAGMENTS / DEPTH * STRIPS;

layout(binding = 0) readonly buffer XBits { BITS(DTYPE) x_bits[]; };
layout(binding = 0) readonly buffer XPieces { uvec4 x_pieces[]; };
// [group][filter row][run of taps][fragment of channels][filter][FILTER_SIZE], then a tile's worth of slack
layout(binding = 2) readonly buffer Weights { uvec4 weights[]; };

// The strip and the taps while multiplying; one row of fragments of each subgroup's sums afterwards.
shared uvec4 staged[STAGED_SIZE > SUMS_SIZE ? STAGED_SIZE : SUMS_SIZE];

Tile tile;
Corner corners[STRIP_TURNS];
uvec4 next_pieces[STRIP_TURNS], next_taps[TURNS(TAP_PIECES)];
BITS(DTYPE) next_elements[STRIP_TURNS * PIECE];

bool whole_pieces() { return NHWC && !FOLDED && CHANNELS % PIECE == 0 && PIECE * SIZE_OF(DTYPE) == 16; }

// When folded, a turn's piece is a constant, and so are the filter rows and channels of its elements.
uint piece_at(uint turn) {
    return whole_pieces() ? item_at(turn) % SLOT_PIECES : FOLDED ? turn % SLOT_PIECES : item_at(turn) / SLOTS;
}

uint column_at(uint turn) {
    return whole_pieces() ? item_at(turn) / SLOT_PIECES
           : FOLDED       ? item_at(turn / SLOT_PIECES)
                          : item_at(turn) % SLOTS;
}

bool has_piece(uint turn) {
    return FOLDED ? has_item(turn / SLOT_PIECES, SLOTS) : has_item(turn, STRIP_PIECES);
}

void fetch_piece(uint turn, Corner pixel, uint fragment) {
    uint first = fragment * K + piece_at(turn) * PIECE;
    if (whole_pieces()) {
        next_pieces[turn] = uvec4(0);
        if (inside(pixel) && (CHANNELS % K == 0 || first < CHANNELS))
            next_pieces[turn] = x_pieces[(pixel.index + first) / PIECE];
    } else
        EACH (i, PIECE) {
            uint k = first + i, row = FOLDED ? k / CHANNELS : 0;
            Corner from = moved(pixel, row * DILATION_Y, 0);
            next_elements[turn * PIECE + i] = BITS(DTYPE)(0);
            if (inside(from) && (SUMMED % K == 0 || k < SUMMED))
                next_elements[turn * PIECE + i] = x_bits[from.index + (k - row * CHANNELS) * channel_step()];
        }
}

void fetch(uint step) {
    uint fragment = step / STRIPS * DEPTH, which = step % STRIPS;
    EACH (turn, STRIP_TURNS) fetch_piece(turn, in_strip(corners[turn], which), fragment);

    uint first =
        (((tile.group * STRIPS + which) * FRAGMENTS + fragment) * FILTERS + tile.first_filter) * FILTER_SIZE;
    EACH (turn, TURNS(TAP_PIECES)) {
        uint i = item_or_last(turn, TAP_PIECES), deep = DEPTH > 1 ? i / (TILE_FILTERS * FILTER_SIZE) : 0;
        next_taps[turn] = weights[first + i + deep * (FILTERS - TILE_FILTERS) * FILTER_SIZE];
    }
}

uvec4 fetched_piece(uint turn) {
    const uint PER_WORD = 4 / SIZE_OF(DTYPE);
    uvec4 piece = whole_pieces() ? next_pieces[turn] : uvec4(0);
    if (!whole_pieces())
        EACH (i, PIECE)
            piece[i / PER_WORD] |= uint(next_elements[turn * PIECE + i]) << (i % PER_WORD * 32 / PER_WORD);
    // Devices multiply s8 only by s8. The host's bias makes up for the 128 that this takes off.
    return TYPE_ID(DTYPE) == id_u8 ? piece ^ 0x80808080u : piece;
}

void stage() {
    EACH (turn, STRIP_TURNS)
        if (has_piece(turn))
            staged[slot_of(column_at(turn)) * SLOT_SIZE + piece_at(turn)] = fetched_piece(turn);
    EACH (turn, TURNS(TAP_PIECES))
        if (has_item(turn, TAP_PIECES)) staged[TAPS_START + item_at(turn)] = next_taps[turn];
}
