// Copies a team's samples between memory and its rows of shared memory. Where the widths allow, each
// invocation moves a piece of 16 bytes at a time.

layout(binding = 3) readonly buffer X { uint x[]; };
layout(binding = 3) readonly buffer XPieces { uvec4 x_pieces[]; };
layout(binding = 4) writeonly buffer Y { float16_t y[]; };
layout(binding = 4) writeonly buffer YPieces { uvec4 y_pieces[]; };

// A row holds a sample's activations, and in training its deltas after them. An odd pitch avoids bank
// conflicts.
const uint SECOND_HALF = ROW_PIECES, PITCH = (LEARN ? 2 * ROW_PIECES : ROW_PIECES) | 1;
shared uvec4 staged[TILE_SAMPLES * PITCH];

#define MEMBER (TEAM > 1 ? gl_SubgroupID % TEAM : 0)   // the subgroup's place in its team
#define FIRST_ROW (gl_SubgroupID / TEAM * OWN_SAMPLES) // the team's first sample in the tile
uint first_sample;                                     // and in the batch

// Where the team's `row`th sample starts in `staged`, and its fragment (i, j) of f16 or of f32.
uint own_row(uint row) { return (FIRST_ROW + row) * PITCH; }
uint pieces_at(uint i, uint j) { return own_row(i * MAT_M) + j * N_PIECES; }
uint quads_at(uint i, uint j) { return own_row(i * MAT_M) + j * N_QUADS; }

void team_barrier() {
    if (TEAM > 1) barrier();
    else subgroupBarrier();
}

const uint TEAM_LANES = TEAM * LANES;
#define TEAM_LANE (MEMBER * LANES + gl_SubgroupInvocationID)

// With KEEP, AMD's compiler would hold each unrolled item's address in a register through all the layers.
const bool UNROLL_ITEMS = LEAN && KEEP ? false : UNROLL;

// Shares `count` items among the team's invocations. In the body, `i` is the invocation's `n`th item. The
// innermost loop runs once, and only serves to declare `i`.
#define EACH_ITEM(i, count)                                                                                  \
    LOOP(n, (count + TEAM_LANES - 1) / TEAM_LANES, UNROLL_ITEMS)                                             \
        [[unroll]] for (uint once = 0, i = n * TEAM_LANES + TEAM_LANE; once < 1; once++)                     \
            if (count % TEAM_LANES == 0 || i < count)

// Rows past the end of the batch repeat its last sample. Zeros would not do: a user's activation may give NaN
// at 0, which would reach the gradient.
uint sample_at(uint row) { return min(first_sample + row, batch - 1); }

const uint INPUT_PIECES = FIRST_ACROSS * SIDE_PIECES, INPUT_ITEMS = OWN_SAMPLES * INPUT_PIECES;
uvec4 fetched[(INPUT_ITEMS + TEAM_LANES - 1) / TEAM_LANES];

// A piece of the team's inputs, or of those `ahead` samples further on.
uvec4 input_piece(uint item, uint ahead) {
    uint column = item % INPUT_PIECES * 8, first = sample_at(ahead + item / INPUT_PIECES) * INPUTS + column;
    if (X_TYPE == id_f16 && INPUTS % 8 == 0)
        return INPUTS == FIRST_ACROSS * SIDE || column < INPUTS ? x_pieces[first / 8] : uvec4(0);
    uvec4 piece = uvec4(0);
    EACH (e, 8) if (column + e < INPUTS) {
        uint at = first + e;
        uint bits = X_TYPE == id_f16 ? x[at / 2] >> at % 2 * 16 & 0xFFFF : f16_bits(float_of(x[at]));
        piece[e / 2] |= bits << e % 2 * 16;
    }
    return piece;
}

void fetch_inputs(uint ahead) { EACH_ITEM (i, INPUT_ITEMS) fetched[n] = input_piece(i, ahead); }

void stage_inputs() {
    if (PREFETCH) team_barrier();
    EACH_ITEM (i, INPUT_ITEMS)
        staged[own_row(i / INPUT_PIECES) + i % INPUT_PIECES] = PREFETCH ? fetched[n] : input_piece(i, 0);
}

// Stores the staged rows to the array of `width` columns that begins at y[start].
void store_outputs(uint start, uint width) {
    const uint PIECES = KEEP ? ROW_PIECES : (OUTPUTS + 7) / 8, ITEMS = OWN_SAMPLES * PIECES;
    EACH_ITEM (i, ITEMS) {
        uint row = i / PIECES, column = i % PIECES * 8, first = start + (first_sample + row) * width + column;
        uvec4 piece = staged[own_row(row) + i % PIECES];
        if (first_sample + row < batch && column < width) {
            if (width % 8 == 0) y_pieces[first / 8] = piece;
            else EACH (e, 8) if (column + e < width) y[first + e] = unpackFloat2x16(piece[e / 2])[e % 2];
        }
    }
}
