// Filling fragments straight from an invocation's registers. Vulkan does not say which invocation holds which
// element, so the host uses a pipeline with BY_LANE only if its own report shows these functions to be right.

// The host measures the order of the weights, so any would do.
MatrixB as_weights(uvec4 piece) {
    MatrixB right = MatrixB(0);
    EACH (e, 8) if (e < right.length()) right[e] = unpackFloat2x16(piece[e / 2])[e % 2];
    return right;
}

// Right only if an invocation holds the same elements of both kinds of matrix.
MatrixA as_operand(HalfAccumulator outputs) {
    MatrixA left = MatrixA(0);
    EACH (e, 8) if (e < left.length() && e < outputs.length()) left[e] = outputs[e];
    return left;
}

// Numbers the elements by who holds them, and stores three blocks: weights, outputs, and those as operands.
void report_layout() {
    HalfAccumulator outputs = HalfAccumulator(0);
    uvec4 piece = uvec4(0);
    EACH (e, 8) {
        uint bits = f16_bits(float(8 * gl_SubgroupInvocationID + e));
        piece[e / 2] |= bits << e % 2 * 16;
        if (e < outputs.length()) outputs[e] = unpackFloat2x16(bits).x;
    }
    MatrixB right = as_weights(piece);
    MatrixA left = as_operand(outputs);
    if (gl_SubgroupID > 0 || right.length() != 8 || outputs.length() != 8 || left.length() != 8) return;
    coopMatStore(right, y_pieces, 0, SIDE_PIECES, ROW_MAJOR);
    coopMatStore(outputs, y_pieces, BLOCK_PIECES, SIDE_PIECES, ROW_MAJOR);
    coopMatStore(left, y_pieces, 2 * BLOCK_PIECES, SIDE_PIECES, ROW_MAJOR);
}
