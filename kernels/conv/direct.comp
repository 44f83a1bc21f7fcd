#version 460
// Convolution by plain multiply-adds. An invocation owns ROWS pixels, ACROSS_PIXELS apart,
// of COLUMNS quads, ACROSS_FILTERS apart, and keeps their sums in registers.
#include "problem.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 1;
layout(constant_id = 20) const uint ROWS = 1;
layout(constant_id = 21) const uint COLUMNS = 1;
layout(constant_id = 22) const uint ACROSS_PIXELS = 1;
layout(constant_id = 23) const uint ACROSS_FILTERS = 1;
layout(constant_id = 24) const uint DEPTH = 1; // fours of channels in a step
const uint TILE_QUADS = COLUMNS * ACROSS_FILTERS;
const uint TILE_PIXELS = ROWS * ACROSS_PIXELS, TILE_FILTERS = 4 * TILE_QUADS;
// Room for the gaps between rows. Where they need more, the workgroup owns fewer pixels.
const uint TILE_POSITIONS = TILE_PIXELS + TILE_PIXELS / 8;

#include "strip.glsl"

const uint CHANNEL_FOURS = (CHANNELS + 3) / 4;
const uint STRIP_SIZE = SLOTS | 1; // odd, so that a pixel's fours lie in different banks

// [group][filter row][run of taps][four channels][tap][channel][quad]
layout(binding = 2) readonly buffer Weights { SUM4 weights[]; };

shared SUM4 strip[DEPTH * STRIP_SIZE];           // [four channels][slot]
shared SUM4 taps[DEPTH * TAPS * 4 * TILE_QUADS]; // [four channels][tap][channel][quad]

const uint STRIP_ITEMS = SLOTS * DEPTH, TAP_ITEMS = DEPTH * TAPS * 4 * TILE_QUADS;
const uint STRIPS = FILTER_HEIGHT * RUNS_OF_TAPS, STEPS = CHANNEL_FOURS / DEPTH * STRIPS;

Tile tile;
Corner corners[TURNS(STRIP_ITEMS)];
SUM4 fetched_pixels[TURNS(STRIP_ITEMS)], fetched_taps[TURNS(TAP_ITEMS)];
uint own_slots[ROWS];
SUM4 sums[ROWS * COLUMNS];

uint column_at(uint turn) { return NHWC ? item_at(turn) / DEPTH : item_at(turn) % SLOTS; }
uint four_at(uint turn) { return NHWC ? item_at(turn) % DEPTH : item_at(turn) / SLOTS; }

void fetch(uint step) {
    uint four = step / STRIPS * DEPTH, which = step % STRIPS;
    EACH (turn, TURNS(STRIP_ITEMS))
        fetched_pixels[turn] = load_channels(in_strip(corners[turn], which), 4 * (four + four_at(turn)));

    uint first_row = ((tile.group * STRIPS + which) * CHANNEL_FOURS + four) * TAPS * 4;
    EACH (turn, TURNS(TAP_ITEMS)) {
        uint i = item_or_last(turn, TAP_ITEMS);
        uint quad = min(tile.first_filter / 4 + i % TILE_QUADS, FILTER_QUADS - 1);
        fetched_taps[turn] = weights[(first_row + i / TILE_QUADS) * FILTER_QUADS + quad];
    }
}

void stage() {
    EACH (turn, TURNS(STRIP_ITEMS))
        if (has_item(turn, STRIP_ITEMS))
            strip[four_at(turn) * STRIP_SIZE + slot_of(column_at(turn))] = fetched_pixels[turn];
    EACH (turn, TURNS(TAP_ITEMS))
        if (has_item(turn, TAP_ITEMS)) taps[item_at(turn)] = fetched_taps[turn];
}

void accumulate(uint own_quad) {
    [[dont_unroll]] for (uint tap = 0; tap < TAPS; tap++)
        EACH (four, DEPTH) {
            SUM4 pixels[ROWS];
            EACH (i, ROWS) pixels[i] = strip[four * STRIP_SIZE + first_slot(tap) + own_slots[i]];
            EACH (c, 4)
                EACH (j, COLUMNS) {
                    SUM4 weight =
                        taps[((four * TAPS + tap) * 4 + c) * TILE_QUADS + own_quad + j * ACROSS_FILTERS];
                    EACH (i, ROWS) sums[i * COLUMNS + j] += pixels[i][c] * weight;
                }
        }
}

void main() {
    // Invocations form squares of four, as shared memory serves a pair that reads one address in half the
    // time. Neighbouring squares own neighbours in the output.
    uint own = gl_LocalInvocationIndex, square = own / 4;
    uint own_pixel = own / 2 % 2 + 2 * (NHWC ? square / (ACROSS_FILTERS / 2) : square % (ACROSS_PIXELS / 2));
    uint own_quad = own % 2 + 2 * (NHWC ? square % (ACROSS_FILTERS / 2) : square / (ACROSS_PIXELS / 2));
    tile = own_tile();
    uint first_pixel = tile.number * per_tile, first_position = position_of(first_pixel);
    EACH (turn, TURNS(STRIP_ITEMS))
        corners[turn] =
            corner_of_column(first_position, tile.group, column_at(turn), has_item(turn, STRIP_ITEMS));
    EACH (i, ROWS)
        own_slots[i] =
            position_of(first_pixel + min(own_pixel + i * ACROSS_PIXELS, per_tile - 1)) - first_position;
    EACH (i, ROWS * COLUMNS) sums[i] = SUM4(0);

    [[dont_unroll]] for (uint step = 0; step < STEPS; step++) {
        fetch(step);
        barrier();
        stage();
        barrier();
        accumulate(own_quad);
    }

    // Shifting the sums down, rather than indexing them, keeps them in registers and the chain's code single.
    [[dont_unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) {
        uint along = own_pixel + i / COLUMNS * ACROSS_PIXELS;
        uint quad = tile.first_filter / 4 + own_quad + i % COLUMNS * ACROSS_FILTERS;
        store(finish(sums[0], along < per_tile ? first_pixel + along : NOWHERE, tile.group, quad));
        EACH (k, ROWS * COLUMNS - 1) sums[k] = sums[k + 1];
    }
}
