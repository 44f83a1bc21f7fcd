// Doubles an image's width and height, with the device's bilinear filter. Each work-item owns one pixel.
constant sampler_t BILINEAR = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

kernel void enlarge(read_only image2d_t source, write_only image2d_t target) {
    int2 pixel = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(target, pixel, read_imagef(source, BILINEAR, (convert_float2(pixel) + 0.5f) * 0.5f));
}
