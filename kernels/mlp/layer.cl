// layer.comp in OpenCL C. A work-group owns TILE x TILE elements of the result, and a work-item 4 x 4.
#include <vkiln/prelude.h>

typedef struct Tile Tile;
typedef struct Element Element;

#define THREADS ((uint)get_local_size(0)) // a constant when the driver compiles

#include "mlp_activations.h"
#include "tiles.h"

void stage(local float *tile, global const float *matrix, Element element) {
    tile[element.k * 4 * PITCH + element.across] = element.inside ? matrix[element.index] : 0.0f;
}

kernel void layer(global const float *a, global const float *b, global float *result, global float *slopes,
                  uint rows, uint columns, uint depth, uint slice_depth, uint product, uint which) {
    local float a_tile[STEP * 4 * PITCH], b_tile[STEP * 4 * PITCH];
    Tile tile = tile_of(workgroup_index(), rows, columns, depth, slice_depth);
    if (tile.from >= depth) return;
    uint down = get_local_id(0) / QUADS, along = get_local_id(0) % QUADS;

    float sums[4][4] = {{0.0f}}, row_sums[4] = {0.0f};
    for (uint from = tile.from; from < tile.end; from += STEP) {
        EACH_STAGED (n) {
            uint item = n * THREADS + get_local_id(0);
            stage(a_tile, a, element_of(item, product != GRADIENT, tile.row, rows, from, tile.end, depth));
            stage(b_tile, b,
                  element_of(item, product <= FORWARD, tile.column, columns, from, tile.end, depth));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH (k, STEP) EACH (i, 4) {
            float left = a_tile[4 * (k * PITCH + down) + i];
            EACH (j, 4) sums[i][j] = fma(left, b_tile[4 * (k * PITCH + along) + j], sums[i][j]);
            row_sums[i] += left;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    uint start = tile.slice * rows * (columns + 1);
    EACH (i, 4) EACH (j, 4) {
        uint row = tile.row + 4 * down + i, column = tile.column + 4 * along + j;
        uint at = start + row * columns + column;
        if (row >= rows || column >= columns) continue;
        if (product == GRADIENT) {
            result[at] = sums[i][j];
            if (column == 0) result[start + rows * columns + row] = row_sums[i];
        } else if (product == BACKWARD) {
            result[at] *= sums[i][j];
        } else {
            float z = sums[i][j] + b[columns * depth + column];
            result[at] = activate(which, z);
            if (product == FORWARD) slopes[at] = derivative_of(which, z);
        }
    }
}
