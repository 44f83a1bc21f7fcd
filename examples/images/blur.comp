#version 460
// A box blur. Each invocation owns one pixel, and the sampler decides what lies past the edge.
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba8) uniform writeonly image2D target;

void main() {
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy), size = imageSize(target);
    if (any(greaterThanEqual(pixel, size))) return;

    vec4 sum = vec4(0);
    for (int y = -RADIUS; y <= RADIUS; y++)
        for (int x = -RADIUS; x <= RADIUS; x++)
            sum += textureLod(source, (pixel + vec2(x, y) + 0.5) / size, 0);
    imageStore(target, pixel, sum / ((2 * RADIUS + 1) * (2 * RADIUS + 1)));
}
