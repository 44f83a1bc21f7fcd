// How matrix.comp loads a step's pixels: `fetch_strip` reads them from memory into registers, and
// `stage_strip` writes those to shared memory.

// The length of the summed axis under one tap, and the fragments that cover it in whole steps.
const uint SUMMED = FOLDED ? FILTER_HEIGHT * CHANNELS : CHANNELS;
const uint FRAGMENTS = (SUMMED + DEPTH * K - 1) / (DEPTH * K) * DEPTH;
const uint STRIPS = (FOLDED ? 1 : FILTER_HEIGHT) * TAP_CHUNKS, STEPS = FRAGMENTS / DEPTH * STRIPS;

layout(binding = 0) readonly buffer XBits { BITS(DTYPE) x_bits[]; };
layout(binding = 0) readonly buffer XPieces { uvec4 x_pieces[]; };

// During the main loop: the strips. In the epilogue of sums.glsl: rows of fragments for each subgroup.
layout(constant_id = 32) const uint STAGED_PIECES = 1;
shared uvec4 staged[STAGED_PIECES];
uint strip_start(uint step) { return step % BUFFERS * STRIP_LINES * LINE_STRIDE; }

InputPixel origins[STRIP_LOADS];
uvec4 next_pieces[STRIP_LOADS];
BITS(DTYPE) next_elements[STRIP_LOADS * PIECE];

bool exists(InputPixel pixel, uint summed) {
    return (POINTWISE ? pixel.y == 0 : inside(pixel)) && (SUMMED == FRAGMENTS * K || summed < SUMMED);
}

void fetch_piece(uint n, InputPixel pixel, uint fragment) {
    uint piece = fragment * K_PIECES + place_of(n).x;
    uint first = PLANAR ? fragment * K + place_of(n).x : piece * PIECE;
    if (WHOLE_PIECES) {
        uint at = PLANAR ? pixel.index / PIECE + first * (out_plane.x / PIECE) : pixel.index + piece;
        next_pieces[n] = uvec4(padding_word());
        if (exists(pixel, first)) next_pieces[n] = x_pieces[at];
    } else
        EACH (i, PIECE) {
            uint k = first + i, row = FOLDED ? k / CHANNELS : 0;
            InputPixel from = shifted(pixel, row * DILATION_Y, 0);
            next_elements[n * PIECE + i] = BITS(DTYPE)(padding_word());
            if (exists(from, k))
                next_elements[n * PIECE + i] = x_bits[from.index + (k - row * CHANNELS) * channel_stride()];
        }
}

void fetch_strip(uint step) {
    uint fragment = step / STRIPS * DEPTH, strip_index = step % STRIPS;
    EACH (n, STRIP_LOADS) fetch_piece(n, in_strip(origins[n], strip_index), fragment);
}

uvec4 fetched_piece(uint n) {
    const uint PER_WORD = 4 / SIZE_OF(DTYPE);
    uvec4 piece = WHOLE_PIECES ? next_pieces[n] : uvec4(0);
    if (!WHOLE_PIECES)
        EACH (i, PIECE)
            piece[i / PER_WORD] |= uint(next_elements[n * PIECE + i]) << (i % PER_WORD * 32 / PER_WORD);
    // Cooperative matrices multiply s8 only by s8, so u8 inputs have 128 subtracted. The host adds 128 times
    // each filter's sum of weights to the bias.
    return TYPE_ID(DTYPE) == id_u8 ? piece ^ 0x80808080u : piece;
}

// `zero` is the result of touch_weights.
void stage_strip(uint step, uint zero) {
    if (BUFFERS == 1 && STEPS > 1) barrier();
    EACH (n, STRIP_LOADS)
        if (has_piece(n)) staged[strip_start(step) + zero + place_in_strip(n)] = fetched_piece(n);
    barrier();
}

// The subgroup's `i`th fragment of pixels, for one of a step's fragments of channels, under one tap. If
// STACKED, `i` counts the input's columns, and the tap is left to the caller.
Pixels staged_pixels(uint step, uint fragment, uint tap, uint i) {
    Pixels pixels;
    uint position = (own_row + i) * M;
    uint at = STACKED  ? (own_row * STRIDE_X + i) * SLOT_PIECES + fragment * K_PIECES
              : PLANAR ? fragment * K * LINE_STRIDE + position / PIECE
                       : (first_slot(tap) + position) * LINE_STRIDE + fragment * K_PIECES;
    if (PLANAR) coopMatLoad(pixels, staged, strip_start(step) + at, LINE_STRIDE, ROW_MAJOR);
    else coopMatLoad(pixels, staged, strip_start(step) + at, LINE_STRIDE, COLUMN_MAJOR);
    return pixels;
}
