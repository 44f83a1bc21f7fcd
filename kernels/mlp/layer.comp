#version 460
// One layer's matrix products in f32: forward, backward or weight gradient, as `product` selects (see
// tiles.h). A workgroup owns TILE x TILE elements of the result, and an invocation 4 x 4 of those. A layer's
// parameters are one array: the weights, (outputs, inputs), then the biases.
#include <vkiln/prelude.glsl>

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint THREADS = 256;

#include "mlp_activations.h"
#include "tiles.h"

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) buffer Result { float result[]; };
layout(binding = 3) writeonly buffer Slopes { float slopes[]; };
layout(push_constant) uniform Sizes { uint rows, columns, depth, slice_depth, product, which; };

shared vec4 a_tile[STEP][PITCH], b_tile[STEP][PITCH];

// Copies STEP elements of the summed axis of both operands to shared memory.
void stage(Tile tile, uint from) {
    EACH_STAGED (n) {
        uint item = n * THREADS + gl_LocalInvocationIndex;
        Element p = element_of(item, product != GRADIENT, tile.row, rows, from, tile.end, depth);
        a_tile[p.k][p.across / 4][p.across % 4] = p.inside ? a[p.index] : 0;
        p = element_of(item, product <= FORWARD, tile.column, columns, from, tile.end, depth);
        b_tile[p.k][p.across / 4][p.across % 4] = p.inside ? b[p.index] : 0;
    }
}

void finish(uint start, uint row, uint column, float sum) {
    uint at = start + row * columns + column;
    if (product == GRADIENT) result[at] = sum;
    else if (product == BACKWARD) result[at] *= sum;
    else {
        float z = sum + b[columns * depth + column];
        result[at] = activate(which, z);
        if (product == FORWARD) slopes[at] = derivative_of(which, z);
    }
}

void main() {
    Tile tile = tile_of(workgroup_index(), rows, columns, depth, slice_depth);
    if (tile.from >= depth) return;
    uint down = gl_LocalInvocationIndex / QUADS, along = gl_LocalInvocationIndex % QUADS;

    mat4 sums = mat4(0);
    vec4 row_sums = vec4(0);
    for (uint from = tile.from; from < tile.end; from += STEP) {
        stage(tile, from);
        barrier();
        EACH (k, STEP) {
            vec4 left = a_tile[k][down], right = b_tile[k][along];
            EACH (i, 4) sums[i] = fma(vec4(left[i]), right, sums[i]);
            row_sums += left;
        }
        barrier();
    }

    uint start = tile.slice * rows * (columns + 1), column = tile.column + 4 * along;
    EACH (i, 4) {
        uint row = tile.row + 4 * down + i;
        EACH (j, 4) if (row < rows && column + j < columns) finish(start, row, column + j, sums[i][j]);
        if (product == GRADIENT && row < rows && column == 0)
            result[start + rows * columns + row] = row_sums[i];
    }
}
