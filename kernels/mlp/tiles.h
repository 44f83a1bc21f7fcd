// How layer.comp and layer.cl cut a product of (rows, depth) by (depth, columns) into tiles.

// In the order of Product in tiled.py.
#define PREDICT 0  // result = f(a * transpose(b) + biases)
#define FORWARD 1  // the same, and slopes = the derivative of f there
#define BACKWARD 2 // result *= a * b, which turns a layer's derivatives into its deltas
#define GRADIENT 3 // result = transpose(a) * b, then a's column sums; once for each slice of the batch

// THREADS is 256, or 64 on a device that cannot run so many. Each invocation owns 4 x 4 results.
#define MAX_TILE 64
#define TILE (THREADS == 256u ? 64u : 32u)
#define STEP 16 // elements of the summed axis that are staged at once
#define QUADS (TILE / 4)
#define PITCH (MAX_TILE / 4 + 1) // padded against bank conflicts
// Loops over the elements of an operand's tile that an invocation stages.
#define EACH_STAGED(n) EACH (n, 8) if (n < TILE * STEP / THREADS)

// A workgroup's first row and column, and its slice [from, end) of the summed axis.
struct Tile {
    uint row, column, slice, from, end;
};

Tile tile_of(uint group, uint rows, uint columns, uint depth, uint slice_depth) {
    uint across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
    Tile tile;
    tile.column = group % across * TILE;
    tile.row = group / across % down * TILE;
    tile.slice = group / across / down;
    tile.from = tile.slice * slice_depth;
    tile.end = min(tile.from + slice_depth, depth);
    return tile;
}

// An element of one operand: where it lies in memory, and where in the staged tile.
struct Element {
    uint index, across, k;
    bool inside;
};

// The element that staging item `item` copies. `along_depth` says that the summed axis is the operand's
// contiguous one. Either way, neighbouring items read neighbouring addresses.
Element element_of(uint item, bool along_depth, uint first, uint size, uint from, uint end, uint depth) {
    Element element;
    element.across = along_depth ? item / STEP : item % TILE;
    element.k = along_depth ? item % STEP : item / TILE;
    uint across = first + element.across, k = from + element.k;
    element.index = along_depth ? across * depth + k : k * size + across;
    element.inside = across < size && k < end;
    return element;
}
