#version 460
// Transposes a stack of matrices and converts their type. NCHW to NHWC transposes (channels, pixels); a
// change of type alone is a matrix of one row. A workgroup owns one tile, and transposes it in shared memory
// so that both its loads and its stores coalesce.
#include "input.glsl"
#include "output.glsl"

layout(local_size_x = 128, local_size_x_id = 10) in;
layout(constant_id = 10) const uint THREADS = 128;
layout(constant_id = 0) const uint TILE_ROWS = 32;
layout(constant_id = 1) const uint TILE_COLUMNS = 64;
layout(constant_id = 2) const bool WIDE_LOADS = false; // quads of x are contiguous, from multiples of 4
const uint TILE = TILE_ROWS * TILE_COLUMNS, QUADS = (TILE + 4 * THREADS - 1) / (4 * THREADS);
const uint PITCH = TILE_COLUMNS | 1u; // odd, so that a column is spread over the banks

layout(push_constant) uniform Sizes { uint matrices, rows, columns; };

shared VALUE(DTYPE) tile[TILE_ROWS * PITCH];
uint matrix;
uvec2 corner;

// A place is a (row, column) in the tile.
uvec2 in_reading_order(uint i) { return uvec2(i / TILE_COLUMNS, i % TILE_COLUMNS); }
uvec2 in_writing_order(uint i) { return uvec2(i % TILE_ROWS, i / TILE_ROWS); }
uint tile_index(uvec2 place) { return place.x * PITCH + place.y; }
uint x_index(uvec2 place) { return (matrix * rows + corner.x + place.x) * columns + corner.y + place.y; }
uint y_index(uvec2 place) { return (matrix * columns + corner.y + place.y) * rows + corner.x + place.x; }

bool exists(uvec2 place) {
    return all(lessThan(place, min(uvec2(TILE_ROWS, TILE_COLUMNS), uvec2(rows, columns) - corner)));
}

// A place outside the matrix loads element 0, so that no load needs a branch.
VALUE4(DTYPE) load_quad(uint first) {
    uvec4 at;
    EACH (i, 4) at[i] = exists(in_reading_order(first + i)) ? x_index(in_reading_order(first + i)) : 0;
    if (WIDE_LOADS) return load_x_quad(at.x / 4);
    VALUE4(DTYPE) v;
    EACH (i, 4) v[i] = load_x(at[i]);
    return v;
}

void store_from_tile(uint first) {
    uvec4 at;
    VALUE4(DTYPE) v;
    EACH (i, 4) {
        uvec2 place = in_writing_order(first + i);
        at[i] = y_index(place);
        v[i] = tile[tile_index(place)];
    }
    uvec4 bits = encode_results(v, at);
    if (ALIGNED) store_quad(at, exists(in_writing_order(first)) ? 4 : 0, bits);
    else EACH (i, 4) if (exists(in_writing_order(first + i))) store_one(at[i], bits, i);
}

uint first_of(uint quad) { return 4 * (quad * THREADS + gl_LocalInvocationIndex); }

void main() {
    uint down = (rows + TILE_ROWS - 1) / TILE_ROWS, across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
    matrix = workgroup_index() / across / down;
    corner = uvec2(workgroup_index() / across % down * TILE_ROWS, workgroup_index() % across * TILE_COLUMNS);
    if (matrix >= matrices) return;
    ASSUME(TILE % 4 == 0 && corner.x < rows && corner.y < columns);

    VALUE4(DTYPE) held[QUADS];
    EACH (q, QUADS) held[q] = load_quad(first_of(q));
    EACH (q, QUADS) if (first_of(q) < TILE) {
        EACH (i, 4) tile[tile_index(in_reading_order(first_of(q) + i))] = held[q][i];
    }
    barrier();
    EACH (q, QUADS) if (first_of(q) < TILE) store_from_tile(first_of(q));
}
