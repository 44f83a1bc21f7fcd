// How matrix.comp loads a step's pixels: `fetch_strip` reads them from memory into registers, and
// `stage_strip` writes those to shared memory.

// Operands move in pieces of 16 bytes, which hold PIECE elements. Rows in shared memory are padded to an odd
// number of pieces (`| 1`), which avoids bank conflicts.
const uint PIECE = K < 16 / SIZE_OF(DTYPE) ? K : 16 / SIZE_OF(DTYPE), K_PIECES = K / PIECE;
const uint SLOT_PIECES = DEPTH * K_PIECES, SLOT_SIZE = SLOT_PIECES | 1;

// For a 1x1 filter in NCHW, a piece can be neighbouring pixels of one channel. The strip then has a row for
// each channel, and not a slot for each pixel.
layout(constant_id = 40) const bool PLANAR = false;
const uint PLANE_PIECES = (TILE_POSITIONS + PIECE - 1) / PIECE, PLANE_SIZE = PLANE_PIECES | 1;

const uint STRIP_PIECES = SLOTS * SLOT_PIECES;
const uint STRIP_SIZE = PLANAR ? DEPTH * K * PLANE_SIZE : SLOTS * SLOT_SIZE;
const uint STRIP_LOADS = FOLDED ? PER_THREAD(SLOTS) * SLOT_PIECES : PER_THREAD(STRIP_PIECES);

// The length of the summed axis under one tap, and the fragments that cover it.
const uint SUMMED = FOLDED ? FILTER_HEIGHT * CHANNELS : CHANNELS, FRAGMENTS = (SUMMED + K - 1) / K;
const uint STRIPS = (FOLDED ? 1 : FILTER_HEIGHT) * TAP_CHUNKS, STEPS = FRAGMENTS / DEPTH * STRIPS;

layout(binding = 0) readonly buffer XBits { BITS(DTYPE) x_bits[]; };
layout(binding = 0) readonly buffer XPieces { uvec4 x_pieces[]; };

// During the main loop: the strips. In the epilogue of sums.glsl: a row of fragments for each subgroup.
layout(constant_id = 32) const uint STAGED_PIECES = 1;
shared uvec4 staged[STAGED_PIECES];
uint strip_start(uint step) { return step % BUFFERS * STRIP_SIZE; }

InputPixel origins[STRIP_LOADS];
uvec4 next_pieces[STRIP_LOADS];
BITS(DTYPE) next_elements[STRIP_LOADS * PIECE];

// Whether a piece is contiguous and aligned in x, and so takes one load instead of one for each element.
bool whole_pieces() {
    return PLANAR || (NHWC && !FOLDED && CHANNELS % PIECE == 0 && PIECE * SIZE_OF(DTYPE) == 16);
}

// Which piece of its slot an invocation's nth load fills. When FOLDED this depends on n alone, so the filter
// row and channel of each element are constants once the loop is unrolled.
uint piece_at(uint n) {
    return whole_pieces() ? item_at(n) % SLOT_PIECES : FOLDED ? n % SLOT_PIECES : item_at(n) / SLOTS;
}

uint channel_at(uint n) { return PLANAR ? item_at(n) / PLANE_PIECES : piece_at(n) * PIECE; }

uint column_at(uint n) {
    if (PLANAR) return item_at(n) % PLANE_PIECES * PIECE;
    return whole_pieces() ? item_at(n) / SLOT_PIECES
           : FOLDED       ? item_at(n / SLOT_PIECES)
                          : item_at(n) % SLOTS;
}

bool has_piece(uint n) {
    return FOLDED ? has_item(n / SLOT_PIECES, SLOTS) : has_item(n, STRIP_PIECES);
}

void fetch_piece(uint n, InputPixel pixel, uint fragment) {
    uint first = fragment * K + channel_at(n);
    if (whole_pieces()) {
        next_pieces[n] = uvec4(padding_word());
        if (inside(pixel) && (CHANNELS % K == 0 || first < CHANNELS))
            next_pieces[n] = x_pieces[(pixel.index + first * channel_stride()) / PIECE];
    } else
        EACH (i, PIECE) {
            uint k = first + i, row = FOLDED ? k / CHANNELS : 0;
            InputPixel from = shifted(pixel, row * DILATION_Y, 0);
            next_elements[n * PIECE + i] = BITS(DTYPE)(padding_word());
            if (inside(from) && (SUMMED % K == 0 || k < SUMMED))
                next_elements[n * PIECE + i] = x_bits[from.index + (k - row * CHANNELS) * channel_stride()];
        }
}

void fetch_strip(uint step) {
    uint fragment = step / STRIPS * DEPTH, strip_index = step % STRIPS;
    EACH (n, STRIP_LOADS) fetch_piece(n, in_strip(origins[n], strip_index), fragment);
}

uvec4 fetched_piece(uint n) {
    const uint PER_WORD = 4 / SIZE_OF(DTYPE);
    uvec4 piece = whole_pieces() ? next_pieces[n] : uvec4(0);
    if (!whole_pieces())
        EACH (i, PIECE)
            piece[i / PER_WORD] |= uint(next_elements[n * PIECE + i]) << (i % PER_WORD * 32 / PER_WORD);
    // Cooperative matrices multiply s8 only by s8, so u8 inputs have 128 subtracted. The host adds 128 times
    // each filter's sum of weights to the bias.
    return TYPE_ID(DTYPE) == id_u8 ? piece ^ 0x80808080u : piece;
}

void stage_strip(uint step) {
    if (BUFFERS == 1 && STEPS > 1) barrier();
    EACH (n, STRIP_LOADS) {
        uint at = PLANAR ? channel_at(n) * PLANE_SIZE + column_at(n) / PIECE
                         : slot_of(column_at(n)) * SLOT_SIZE + piece_at(n);
        if (has_piece(n)) staged[strip_start(step) + at] = fetched_piece(n);
    }
    barrier();
}

// The subgroup's `i`th fragment of pixels, for one of a step's fragments of channels, under one tap.
Pixels staged_pixels(uint step, uint fragment, uint tap, uint i) {
    Pixels pixels;
    uint position = own_pixel + i * M;
    uint at = PLANAR ? fragment * K * PLANE_SIZE + position / PIECE
                     : (first_slot(tap) + position) * SLOT_SIZE + fragment * K_PIECES;
    if (PLANAR) coopMatLoad(pixels, staged, strip_start(step) + at, PLANE_SIZE, ROW_MAJOR);
    else coopMatLoad(pixels, staged, strip_start(step) + at, SLOT_SIZE, COLUMN_MAJOR);
    return pixels;
}
