// What teams.glsl records of each layer. A record has a row of WIDTH f16 values for each sample of a tile.
#define LAYER_INPUTS 0
#define DELTAS 1          // divided by the tile's scale
#define PRE_ACTIVATIONS 2 // only if some activation's derivative cannot be read from its output

layout(constant_id = 7) const uint RECORDS = 2; // for each layer

uint record_at(uint tile, uint layer, uint record) { return (tile * LAYERS + layer) * RECORDS + record; }
