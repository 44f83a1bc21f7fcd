// Vulkan has no prefetch, so matrix.comp touches memory: it loads a word only to bring its neighbours into
// the cache. Both kinds of touch return 0. The compiler cannot know that, so if the result is used, it keeps
// the loads.
uint opaque_zero(uint loaded) { return loaded & out_rows >> 31; }

layout(constant_id = 44) const uint TOUCHES = 0; // of weights, for each invocation

// In a network, a layer's weights are not in the cache, and every workgroup would wait for the same few at
// each step. So the first workgroups together touch every 64 bytes of them, and each touches its biases.
uint touch_weights() {
    if (TOUCHES == 0) return 0;
    uint quad = min(tile.first_filter / 4 + gl_LocalInvocationIndex, FILTER_QUADS - 1);
    uint loaded = BIASED ? per_filter[ALL_QUADS + tile.group * FILTER_QUADS + quad].x : 0;
    EACH (n, TOUCHES) {
        uint at = 4 * (workgroup_index() * TOUCHES * THREADS + item_at(n));
        if (at < WEIGHT_PIECES) loaded |= weights[at].x;
    }
    return opaque_zero(loaded);
}

// The epilogue may wait for its operands one quad at a time. So a subgroup first touches those that are as
// large as the output, once for each pixel of each fragment.
uint touch_operands() {
    uint loaded = 0;
#if STAGES > 0
    if (NHWC) EACH (n, (ROWS * M * COLUMNS + LANES - 1) / LANES) {
        uint item = n * LANES + gl_SubgroupInvocationID, position = item / COLUMNS;
        uint pixel = own_pixel_at(position / M, position % M);
        uint number = tile.first_filter + own_filter + item % COLUMNS * N;
        bool is_output = position < ROWS * M && pixel < out_rows * out_width.x && number < FILTERS;
        uint at = is_output ? output_index(pixel, tile.group * FILTERS + number) : 0;
#define TOUCH_OPERAND(code, i) \
    if (RUNS(code) == RUNS_ALL) \
        loaded |= operand_bits(OPERAND_BINDING(code), at, size_of(OPERAND_TYPE(code)));
        EACH_STAGE(TOUCH_OPERAND, STAGE_CODE_)
    }
#endif
    return opaque_zero(loaded);
}
