#version 460
// Applies a chain of post-ops to a tensor. A workgroup owns THREADS * QUADS contiguous quads (four elements
// each), and an invocation QUADS of those, THREADS apart.
#include "input.glsl"
#include "output.glsl"

layout(local_size_x = 128, local_size_x_id = 10) in;
layout(constant_id = 10) const uint THREADS = 128;
layout(constant_id = 0) const uint QUADS = 1;

layout(push_constant) uniform Sizes { uint size; };

VALUE4(DTYPE) load_quad(uvec4 at) {
    if (ALIGNED) return load_x_quad(at.x / 4);
    VALUE4(DTYPE) v;
    EACH (i, 4) v[i] = load_x(at[i]);
    return v;
}

void main() {
    uvec4 at[QUADS], bits[QUADS];
    uint count[QUADS];
    VALUE4(DTYPE) values[QUADS];
    // No load waits for a branch or a store, so all of them are in flight together.
    EACH (q, QUADS) {
        uint first = 4 * ((workgroup_index() * QUADS + q) * THREADS + gl_LocalInvocationIndex);
        count[q] = first < size ? size - first : 0;
        at[q] = first < size ? quad_indices(first, 1, count[q]) : quad_indices(0, 0, 1);
        values[q] = load_quad(at[q]);
    }
    EACH (q, QUADS) bits[q] = encode_results(values[q], at[q]);
    EACH (q, QUADS) store_quad(at[q], count[q], bits[q]);
}
