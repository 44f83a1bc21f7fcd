// How matrix.comp loads its weights. A product multiplies one fragment of channels under one tap.
#include "bounded.glsl"

// Whether the host stored each fragment in the order in which invocations hold it. Each then takes its part
// with one 16-byte load, AHEAD products early. Otherwise fragments are row-major, and loaded when needed.
layout(constant_id = 33) const bool BY_LANE = false;
layout(constant_id = 34) const uint AHEAD = 1;            // divides PRODUCTS
layout(constant_id = 35) const uint FILTER_FRAGMENTS = 1; // of a group, padded to a multiple of COLUMNS

// [group][fragment of filters][fragment of channels][strip][tap][FRAGMENT_PIECES]
layout(binding = 2) readonly buffer Weights { uvec4 weights[]; };
const uint PER_CHANNELS = STRIPS * TAPS, PER_FILTERS = FRAGMENTS * PER_CHANNELS; // fragments
const uint FRAGMENT_PIECES = N * K_PIECES;
const uint WEIGHT_PIECES = GROUPS * FILTER_FRAGMENTS * PER_FILTERS * FRAGMENT_PIECES;
const uint SLICE_DEPTH = DEPTH / SLICES, PRODUCTS = SLICE_DEPTH * TAPS; // in a subgroup's step

uvec4 next_filters[AHEAD][COLUMNS];

// Where the subgroup's weights for a step start. A subgroup past the last filter repeats the last one's.
uint step_filters(uint step) {
    uint filters = (tile.first_filter + own_filter) / N;
    uint channels = step / STRIPS * DEPTH + own_slice * SLICE_DEPTH;
    if (FILTER_FRAGMENTS * N % TILE_FILTERS != 0) filters = min(filters, FILTER_FRAGMENTS - COLUMNS);
    uint fragment = (tile.group * FILTER_FRAGMENTS + filters) * PER_FILTERS + channels * PER_CHANNELS;
    return (fragment + step % STRIPS * TAPS) * FRAGMENT_PIECES;
}

// How much further its `j`th fragment of filters lies, for one product.
uint within_step(uint product, uint j) {
    return (j * PER_FILTERS + product / TAPS * PER_CHANNELS + product % TAPS) * FRAGMENT_PIECES;
}

// `product` may lie in the next step.
void fetch_filters(uint step, uint product, uint j) {
    if (!BY_LANE || (STEPS == 1 && product >= PRODUCTS)) return;
    uint first = step_filters(product < PRODUCTS ? step : min(step + 1, STEPS - 1)) + gl_SubgroupInvocationID;
    uint at = BOUNDED(first, WEIGHT_PIECES) + within_step(product % PRODUCTS, j);
    next_filters[product % AHEAD][j] = weights[at];
}

// The `i`th element of a word. On NVIDIA 580, a shift makes 8-bit products 15% faster than unpack8 does.
#define element_f16(word, i) unpackFloat2x16(word)[i]
#define element_bf16(word, i) uintBitsToBFloat16EXT(unpack16(word))[i]
#define element_s8(word, i) int8_t(word >> 8 * (i))
#define element_u8 element_s8
#define ELEMENT_OF PASTE(element_, DTYPE)

// The host measures this order, so any would do. NVIDIA's registers are in this one, which saves moves.
Filters as_filters(uvec4 piece) {
    const uint PER_WORD = 4 / SIZE_OF(DTYPE);
    Filters filters = Filters(0);
    EACH (e, 4 * PER_WORD)
        if (e < filters.length()) filters[e] = ELEMENT_OF(piece.xzyw[e / PER_WORD], e % PER_WORD);
    return filters;
}

Filters filters_of(uint step, uint product, uint j) {
    if (BY_LANE) return as_filters(next_filters[product % AHEAD][j]);
    Filters filters;
    coopMatLoad(filters, weights, step_filters(step) + within_step(product, j), K_PIECES, ROW_MAJOR);
    return filters;
}
