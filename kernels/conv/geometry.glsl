// What the GLSL convolutions share: the geometry, loads from the input, and the epilogue.
//
// A quad is four neighbouring filters (or channels) of one pixel. Output pixels are numbered row by row
// through the whole batch. Positions number them in the same order, but with `pitch` to a row, so each row is
// followed by a gap of positions that have no pixel. See docs/convolution-design.md.
#include "input.glsl"
#include "output.glsl"

#define SUM VALUE(DTYPE)
#define SUM4 VALUE4(DTYPE)

layout(constant_id = 1) const uint GROUPS = 1;
layout(constant_id = 2) const uint CHANNELS = 1; // of a group
layout(constant_id = 3) const uint FILTERS = 1;  // of a group
layout(constant_id = 4) const uint FILTER_HEIGHT = 1;
layout(constant_id = 5) const uint FILTER_WIDTH = 1;
layout(constant_id = 6) const uint DILATION_Y = 1;
layout(constant_id = 7) const uint DILATION_X = 1;
layout(constant_id = 8) const uint ANY_STRIDE_Y = 1;
layout(constant_id = 9) const uint ANY_STRIDE_X = 1;
layout(constant_id = 10) const bool FLOAT_BIAS = true; // false if the bias has the sums' type
layout(constant_id = 12) const bool SCALED = false;    // there are scales, or an output zero point
layout(constant_id = 13) const int PADDING = 0;        // the input's zero point
layout(constant_id = 14) const uint UNIT = 1;          // elements for each step of an InputPixel's index
layout(constant_id = 15) const bool BIASED = true;     // false if adding the bias would change nothing
// The macro STRIDE is 0 in the variant that takes any stride.
const uint STRIDE_Y = STRIDE > 0 ? STRIDE : ANY_STRIDE_Y, STRIDE_X = STRIDE > 0 ? STRIDE : ANY_STRIDE_X;
const uint FILTER_QUADS = (FILTERS + 3) / 4;

layout(push_constant) uniform Sizes {
    uvec4 pitch, out_width, out_height, out_plane; // as the prelude's `quotient` takes them; .x is the value
    uint out_rows;                                 // of the whole batch
    uint per_tile;                                 // pixels or positions that a workgroup owns
    uint height, width;
    int pad_top, pad_left;
    float output_factor, output_zero_point;        // the factor is 1 / output_scale
#ifdef BANDED // see depthwise.comp
    uvec4 bands;
    uint invocations;
#endif
};

// Three rows, with an entry for each quad: the bias in s32, the bias in f32, and the sums' scale in f32. The
// first also takes the input's zero point, times the filter's sum of weights, off the sums.
layout(binding = 3) readonly buffer PerFilter { uvec4 per_filter[]; };
const uint ALL_QUADS = GROUPS * FILTER_QUADS;

uint pixel_stride() { return NHWC ? GROUPS * CHANNELS / UNIT : 1; }
uint channel_stride() { return NHWC ? 1 : height * width; }

// A row or pixel number that fails every bounds check, even after a tap's offset is added.
const uint OUT_OF_RANGE = 1u << 31;

uint position_of(uint pixel) { return pixel + quotient(pixel, out_width) * (pitch.x - out_width.x); }

// The output pixel at a position, or OUT_OF_RANGE in the gap after a row.
uint pixel_at(uint position) {
    uint row = quotient(position, pitch), column = position - row * pitch.x;
    return column < out_width.x ? row * out_width.x + column : OUT_OF_RANGE;
}

// An input pixel's index in x, and its coordinates. Negative coordinates, in the padding, wrap around to
// large unsigned ones, so one comparison checks both ends of an axis.
struct InputPixel {
    uint index, y, x;
};

// The input pixel under the filter's top left tap, for one output.
InputPixel window_origin(uint row, uint column, uint group) {
    uint image = quotient(row, out_height);
    uint y = (row - image * out_height.x) * STRIDE_Y - pad_top, x = column * STRIDE_X - pad_left;
    uint index = (image * GROUPS * height * width + group * channel_stride()) * (CHANNELS / UNIT);
    return InputPixel(index + (y * width + x) * pixel_stride(), row < out_rows ? y : OUT_OF_RANGE, x);
}

// The input pixel at the place of an output pixel, if both have one size. Its y says only if it exists.
InputPixel nth_pixel(uint pixel, uint group) {
    uint planes = quotient(pixel, out_plane) * (GROUPS * CHANNELS - 1) + group * CHANNELS;
    uint index = NHWC ? pixel * pixel_stride() + group * (CHANNELS / UNIT) : pixel + planes * out_plane.x;
    return InputPixel(index, pixel < out_rows * out_width.x ? 0 : OUT_OF_RANGE, 0);
}

InputPixel shifted(InputPixel from, uint down, uint right) {
    return InputPixel(from.index + (down * width + right) * pixel_stride(), from.y + down, from.x + right);
}

bool inside(InputPixel pixel) { return pixel.y < height && pixel.x < width; }

// 32 bits of padding, as x would store them. Only 8-bit inputs have a zero point.
uint padding_word() { return uint(PADDING & 0xFF) * 0x01010101u; }

// Four channels of a pixel. PADDING lies outside the image, and past the last channel, whose weights are 0.
SUM4 load_channels(InputPixel pixel, uint channel) {
    SUM4 v = SUM4(IS_INTEGER(DTYPE) ? PADDING : 0);
    if (NHWC && CHANNELS % 4 == 0) {
        if (inside(pixel)) v = load_x_quad((pixel.index + channel) / 4);
    } else {
        EACH (i, 4)
            if (inside(pixel) && channel + i < CHANNELS)
                v[i] = load_x(pixel.index + (channel + i) * channel_stride());
    }
    return v;
}

// Reinterprets bits as SUM4. `like` only selects the overload.
vec4 as_sums(uvec4 bits, vec4 like) { return uintBitsToFloat(bits); }
ivec4 as_sums(uvec4 bits, ivec4 like) { return ivec4(bits); }

// A quad ready to store. One that lies outside the output has a count of 0.
struct Result {
    uvec4 at, bits;
    uint count;
};

// The epilogue of four sums: scale, bias, post-ops, the output's scale and zero point, and conversion to its
// type. It has no run-time branch, so the post-ops' loads for several quads can be in flight together.
uvec4 output_bits(SUM4 sums, uvec4 at, uvec4 integer_bias, uvec4 bias, uvec4 scale) {
    if (IS_INTEGER(DTYPE)) sums += as_sums(integer_bias, sums);
    if (IS_INTEGER(DTYPE) && STAGES == 0 && !FLOAT_BIAS && !SCALED && OUT_TYPE == id_s32) return uvec4(sums);
    vec4 v = vec4(sums);
    if (SCALED) v *= uintBitsToFloat(scale);
    if (BIASED) v += uintBitsToFloat(bias);
    v = post_ops(v, at);
    return encode_quad(SCALED ? v * output_factor + output_zero_point : v);
}

uint output_index(uint pixel, uint channel) {
    return NHWC ? pixel * GROUPS * FILTERS + channel
                : pixel + (quotient(pixel, out_plane) * (GROUPS * FILTERS - 1) + channel) * out_plane.x;
}

// Finishes a quad of filters at one pixel.
Result finish(SUM4 sums, uint pixel, uint group, uint quad) {
    bool exists = pixel < out_rows * out_width.x && quad < FILTER_QUADS;
    quad = min(quad, FILTER_QUADS - 1);
    uint count = FILTERS % 4 == 0 ? 4 : min(FILTERS - 4 * quad, 4), entry = group * FILTER_QUADS + quad;
    uint first = NHWC && ALIGNED ? 4 * (pixel * ALL_QUADS + entry)
                                 : output_index(pixel, group * FILTERS + 4 * quad);
    uvec4 at = quad_indices(exists || STAGES == 0 ? first : 0, NHWC ? 1 : out_plane.x, count);
    uvec4 bits = output_bits(sums, at, per_filter[entry], per_filter[ALL_QUADS + entry],
                             per_filter[2 * ALL_QUADS + entry]);
    return Result(at, bits, exists ? count : 0);
}

// Finishes one filter at four pixels, from a multiple of 4. This needs NCHW and ALIGNED.
Result finish_pixels(SUM4 sums, uint pixel, uint group, uint number) {
    bool exists = pixel < out_rows * out_width.x && number < FILTERS;
    number = min(number, FILTERS - 1);
    uvec4 at = quad_indices(exists ? output_index(pixel, group * FILTERS + number) : 0, 1, 4);
    uint entry = group * FILTER_QUADS + number / 4, i = number % 4;
    uvec4 bits = output_bits(sums, at, uvec4(per_filter[entry][i]), uvec4(per_filter[ALL_QUADS + entry][i]),
                             uvec4(per_filter[2 * ALL_QUADS + entry][i]));
    return Result(at, bits, exists ? 4 : 0);
}

void store(Result result) { store_quad(result.at, result.count, result.bits); }
