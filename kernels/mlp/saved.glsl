// What each hidden layer saves for the backward pass: its pre-activations, or its outputs if `saves_output`.
// They stay in the subgroup's own variables, or if LEAN in its own part of a buffer.

layout(binding = 8) subgroupcoherent buffer Saved { uvec4 saved_pieces[]; };
HalfAccumulator saved[LEARN && !LEAN ? LAYERS : 1][ROWS][OUTPUT_FRAGMENTS];

uint saved_at(uint layer, uint i, uint j) {
    uint subgroup = workgroup_index() * SUBGROUPS + gl_SubgroupID;
    return (((subgroup * LAYERS + layer) * ROWS + i) * OUTPUT_FRAGMENTS + j) * MAT_M * N_PIECES;
}

void save_fragment(uint layer, uint i, uint j, HalfAccumulator values) {
    if (LEAN) coopMatStore(values, saved_pieces, saved_at(layer, i, j), N_PIECES, ROW_MAJOR);
    else saved[layer][i][j] = values;
}

HalfAccumulator saved_fragment(uint layer, uint i, uint j) {
    HalfAccumulator values;
    if (LEAN) coopMatLoad(values, saved_pieces, saved_at(layer, i, j), N_PIECES, ROW_MAJOR);
    else values = saved[layer][i][j];
    return values;
}
