// How matrix.comp loads its weights. A product multiplies one fragment of channels under one tap.

// Whether the host stored each fragment in the order in which invocations hold it. Each then takes its part
// with one 16-byte load, AHEAD products early. Otherwise fragments are row-major, and loaded when needed.
layout(constant_id = 33) const bool BY_LANE = false;
layout(constant_id = 34) const uint AHEAD = 1;            // divides PRODUCTS
layout(constant_id = 35) const uint FILTER_FRAGMENTS = 1; // of a group, with their padding

// [group][fragment of filters][fragment of channels][strip][tap][FRAGMENT_PIECES]
layout(binding = 2) readonly buffer Weights { uvec4 weights[]; };
const uint FRAGMENT_PIECES = N * K_PIECES, PRODUCTS = DEPTH / SLICES * TAPS; // in a subgroup's step

uvec4 next_filters[AHEAD][COLUMNS];

// Where the subgroup's `j`th fragment of filters starts, for one product. Those past the end repeat the last.
uint filters_at(uint step, uint product, uint j) {
    const uint PER_CHANNELS = STRIPS * TAPS, PER_FILTERS = FRAGMENTS * PER_CHANNELS;
    uint filters = (tile.first_filter + own_filter) / N + j;
    if (FILTER_FRAGMENTS * N % TILE_FILTERS != 0) filters = min(filters, FILTER_FRAGMENTS - 1);
    uint first = (step / STRIPS * DEPTH + own_slice) * PER_CHANNELS + step % STRIPS * TAPS;
    uint in_step = product / TAPS * SLICES * PER_CHANNELS + product % TAPS;
    return ((tile.group * FILTER_FRAGMENTS + filters) * PER_FILTERS + first + in_step) * FRAGMENT_PIECES;
}

// `product` may lie in the next step.
void fetch_filters(uint step, uint product, uint j) {
    if (!BY_LANE || (STEPS == 1 && product >= PRODUCTS)) return;
    uint at = filters_at(product < PRODUCTS ? step : min(step + 1, STEPS - 1), product % PRODUCTS, j);
    next_filters[product % AHEAD][j] = weights[at + gl_SubgroupInvocationID];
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
    coopMatLoad(filters, weights, filters_at(step, product, j), K_PIECES, ROW_MAJOR);
    return filters;
}
