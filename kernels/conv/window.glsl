// How depthwise.comp loads its window: the inputs that a block reads in one step. A load fetches an aligned
// run of x: channels in NHWC, and columns in NCHW. A run lies wholly inside the image or wholly outside it.

layout(binding = 0) readonly buffer XWords { uint x_words[]; };
layout(binding = 0) readonly buffer XWordPairs { uvec2 x_word_pairs[]; };
layout(binding = 0) readonly buffer XWordQuads { uvec4 x_word_quads[]; };
#ifndef BY_WORDS
layout(binding = 0) readonly buffer XBits { BITS(DTYPE) x_bits[]; };
#endif

const uint WINDOW_WIDTH = (ACROSS - 1) * STRIDE_X + FILTER_WIDTH;
const uint WINDOW_HEIGHT = (DOWN - 1) * STRIDE_Y + STEP_ROWS;
// In NHWC an invocation's filters may belong to several groups. A step then reads all their channels.
const uint WINDOW_CHANNELS = (OWN_FILTERS + GROUP_FILTERS - 1) / GROUP_FILTERS * STEP_CHANNELS;
const uint PIXEL_RUNS = NHWC ? WINDOW_CHANNELS / RUN : 1;
const uint ROW_RUNS = NHWC ? WINDOW_WIDTH * PIXEL_RUNS : (SKEW + WINDOW_WIDTH + RUN - 1) / RUN;
uvec4 window[WINDOW_HEIGHT * ROW_RUNS]; // as x stores them

// A small window is loaded before any arithmetic, so that all its loads are in flight together.
const bool LOAD_AHEAD = WINDOW_HEIGHT * ROW_RUNS * ((RUN * SIZE_OF(DTYPE) + 3) / 4) <= 48;

SUM in_window(uint row, uint column, uint channel) {
    const int BITS = 8 * int(SIZE_OF(DTYPE));
    uint n = (SKEW + column) * WINDOW_CHANNELS + channel, i = n % RUN;
    uint word = window[row * ROW_RUNS + n / RUN][i * BITS / 32];
    int shift = int(i) * BITS % 32;
    if (TYPE_ID(DTYPE) == id_f16) return SUM(unpackHalf2x16(word)[i % 2]);
    if (TYPE_ID(DTYPE) == id_s8) return SUM(bitfieldExtract(int(word), shift, BITS));
    if (TYPE_ID(DTYPE) == id_u8) return SUM(bitfieldExtract(word, shift, BITS));
    return SUM(decode(word >> shift, TYPE_ID(DTYPE)));
}

uvec4 load_run(uint run) {
    const uint BYTES = RUN * SIZE_OF(DTYPE), PER_WORD = BYTES < 4 ? 4 / BYTES : 1;
    if (BYTES == 16) return x_word_quads[run];
    if (BYTES == 8) return x_word_pairs[run].xyxy;
#ifndef BY_WORDS
    if (RUN == 1) return uvec4(uint(x_bits[run]));
    if (BYTES < 4) return uvec4(uint(x_bits[2 * run]) | uint(x_bits[2 * run + 1]) << 8);
#endif
    return uvec4(x_words[run / PER_WORD] >> run % PER_WORD * 8 * BYTES);
}

// `row` is constant, and kept apart from `first_row` so that a step's rows share their address arithmetic.
void load_row(uint step, uint first_row, uint row) {
    uint channel = owner * OWN_FILTERS / GROUP_FILTERS * GROUP_CHANNELS + step * STEP_CHANNELS;
    uint y = top * STRIDE_Y - pad_top + first_row * DILATION_Y, x = left * STRIDE_X - pad_left - SKEW;
    uint per_row = NHWC ? width * (CHANNELS / RUN) : width / RUN;
    uint first = NHWC ? (image * height + y) * per_row + x * (CHANNELS / RUN) + channel / RUN
                      : ((image * CHANNELS + channel) * height + y) * per_row + (int(x) >> findLSB(RUN));
    first += row * DILATION_Y * per_row;
    EACH (n, ROW_RUNS) {
        uint right = n / PIXEL_RUNS * DILATION_X, deeper = n % PIXEL_RUNS;
        bool is_inside = y + row * DILATION_Y < height && x + right * (NHWC ? 1 : RUN) < width &&
                         (CHANNELS % WINDOW_CHANNELS == 0 || channel + deeper * RUN < CHANNELS);
        uvec4 words = uvec4(padding_word());
        if (is_inside) words = load_run(first + right * (NHWC ? CHANNELS / RUN : 1) + deeper);
        window[row * ROW_RUNS + n] = words;
    }
}
