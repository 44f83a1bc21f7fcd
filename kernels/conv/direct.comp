#version 460
// Direct convolution with scalar multiply-adds. A workgroup owns TILE_PIXELS pixels of TILE_FILTERS filters.
// An invocation owns ROWS of those pixels, ACROSS_PIXELS apart, and COLUMNS quads of the filters,
// ACROSS_FILTERS apart. It keeps their sums in registers.
#include "geometry.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 1;
layout(constant_id = 20) const uint ROWS = 1;
layout(constant_id = 21) const uint COLUMNS = 1;
layout(constant_id = 22) const uint ACROSS_PIXELS = 1;
layout(constant_id = 23) const uint ACROSS_FILTERS = 1;
layout(constant_id = 24) const uint DEPTH = 1; // channel quads in a step
const uint TILE_QUADS = COLUMNS * ACROSS_FILTERS;
const uint TILE_PIXELS = ROWS * ACROSS_PIXELS, TILE_FILTERS = 4 * TILE_QUADS;
// An eighth more positions than pixels, for the gaps between rows. If the gaps need more than that, the host
// gives each workgroup fewer pixels (`per_tile`).
const uint TILE_POSITIONS = TILE_PIXELS + TILE_PIXELS / 8;

#include "strip.glsl"

const uint CHANNEL_QUADS = (CHANNELS + 3) / 4;
const uint STRIP_SIZE = SLOTS | 1; // odd, so that a pixel's channel quads lie in different banks

// [group][filter row][tap chunk][channel quad][tap][channel][quad]
layout(binding = 2) readonly buffer Weights { SUM4 weights[]; };

shared SUM4 strip[DEPTH * STRIP_SIZE];           // [channel quad][slot]
shared SUM4 taps[DEPTH * TAPS * 4 * TILE_QUADS]; // [channel quad][tap][channel][quad]

const uint STRIP_ITEMS = SLOTS * DEPTH, TAP_ITEMS = DEPTH * TAPS * 4 * TILE_QUADS;
const uint STRIPS = FILTER_HEIGHT * TAP_CHUNKS, STEPS = CHANNEL_QUADS / DEPTH * STRIPS;

// An invocation's share of `count` items, and whether its nth exists.
#define PER_THREAD(count) (((count) + THREADS - 1) / THREADS)
bool has_item(uint n, uint count) { return (n + 1) * THREADS <= count || item_at(n) < count; }

Tile tile;
InputPixel origins[PER_THREAD(STRIP_ITEMS)];
SUM4 fetched_pixels[PER_THREAD(STRIP_ITEMS)], fetched_taps[PER_THREAD(TAP_ITEMS)];
uint own_slots[ROWS];
SUM4 sums[ROWS * COLUMNS];

uint column_at(uint n) { return NHWC ? item_at(n) / DEPTH : item_at(n) % SLOTS; }
uint channel_quad_at(uint n) { return NHWC ? item_at(n) % DEPTH : item_at(n) / SLOTS; }

// Workaround for NVIDIA 580: loads past the end repeat the last item instead of being skipped. After a
// branch, that driver waits for the loads where the paths join, so they no longer overlap the arithmetic.
uint item_or_last(uint n, uint count) { return has_item(n, count) ? item_at(n) : count - 1; }

// Loads this invocation's part of a step's strip and weights into registers.
void fetch(uint step) {
    uint depth = step / STRIPS * DEPTH, strip_index = step % STRIPS;
    EACH (n, PER_THREAD(STRIP_ITEMS))
        fetched_pixels[n] =
            load_channels(in_strip(origins[n], strip_index), 4 * (depth + channel_quad_at(n)));

    uint first_row = ((tile.group * STRIPS + strip_index) * CHANNEL_QUADS + depth) * TAPS * 4;
    EACH (n, PER_THREAD(TAP_ITEMS)) {
        uint i = item_or_last(n, TAP_ITEMS);
        uint quad = min(tile.first_filter / 4 + i % TILE_QUADS, FILTER_QUADS - 1);
        fetched_taps[n] = weights[(first_row + i / TILE_QUADS) * FILTER_QUADS + quad];
    }
}

// Writes what `fetch` loaded to shared memory.
void stage() {
    EACH (n, PER_THREAD(STRIP_ITEMS))
        if (has_item(n, STRIP_ITEMS))
            strip[channel_quad_at(n) * STRIP_SIZE + slot_of(column_at(n))] = fetched_pixels[n];
    EACH (n, PER_THREAD(TAP_ITEMS))
        if (has_item(n, TAP_ITEMS)) taps[item_at(n)] = fetched_taps[n];
}

// Multiplies the staged strip by the staged weights, into `sums`.
void accumulate(uint own_quad) {
    [[dont_unroll]] for (uint tap = 0; tap < TAPS; tap++)
        EACH (depth, DEPTH) {
            SUM4 pixels[ROWS];
            EACH (i, ROWS) pixels[i] = strip[depth * STRIP_SIZE + first_slot(tap) + own_slots[i]];
            EACH (c, 4)
                EACH (j, COLUMNS) {
                    SUM4 weight =
                        taps[((depth * TAPS + tap) * 4 + c) * TILE_QUADS + own_quad + j * ACROSS_FILTERS];
                    EACH (i, ROWS) sums[i * COLUMNS + j] += pixels[i][c] * weight;
                }
        }
}

void main() {
    // Invocations are arranged in 2 x 2 blocks, so each pixel and each weight is read by a pair of them.
    // NVIDIA's shared memory serves such a pair in half the time. Neighbouring blocks own neighbouring
    // outputs.
    uint own = gl_LocalInvocationIndex, block = own / 4;
    uint own_pixel = own / 2 % 2 + 2 * (NHWC ? block / (ACROSS_FILTERS / 2) : block % (ACROSS_PIXELS / 2));
    uint own_quad = own % 2 + 2 * (NHWC ? block % (ACROSS_FILTERS / 2) : block / (ACROSS_PIXELS / 2));
    tile = own_tile();
    uint first_pixel = tile.number * per_tile, first_position = position_of(first_pixel);
    EACH (n, PER_THREAD(STRIP_ITEMS))
        origins[n] = column_origin(first_position, tile.group, column_at(n), has_item(n, STRIP_ITEMS));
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

    // The loop stays rolled so that the post-ops are compiled once. It shifts the sums down because indexing
    // them by `i` would move them out of registers.
    [[dont_unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) {
        uint along = own_pixel + i / COLUMNS * ACROSS_PIXELS;
        uint quad = tile.first_filter / 4 + own_quad + i % COLUMNS * ACROSS_FILTERS;
        store(finish(sums[0], along < per_tile ? first_pixel + along : OUT_OF_RANGE, tile.group, quad));
        EACH (k, ROWS * COLUMNS - 1) sums[k] = sums[k + 1];
    }
}
