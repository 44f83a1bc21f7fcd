// How layer.comp and layer.cl cut a product of (rows, depth) by (depth, columns) into tiles.

// In the order of Product in tiled.py.
#define PREDICT 0  // result = f(a b' + biases)
#define FORWARD 1  // the same, and slopes = f'(a b' + biases)
#define BACKWARD 2 // result *= a b, which turns a layer's slopes into its deltas
#define GRADIENT 3 // result = a' b and then the sums of a's columns, once for each slice of the samples

#define TILE 64
#define STEP 16
#define QUADS (TILE / 4)
#define PITCH (QUADS + 1)
#define THREADS 256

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
struct Place {
    uint index, across, k;
    bool inside;
};

// Neighbouring items are neighbours in memory, whether that is along the depth or across it.
Place place_of(uint item, bool along_depth, uint first, uint size, uint from, uint end, uint depth) {
    Place place;
    place.across = along_depth ? item / STEP : item % TILE;
    place.k = along_depth ? item % STEP : item / TILE;
    uint across = first + place.across, k = from + place.k;
    place.index = along_depth ? across * depth + k : k * size + across;
    place.inside = across < size && k < end;
    return place;
}
