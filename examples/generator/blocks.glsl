// Weights come in blocks of 32 codes of BITS bits, lowest bits first, with one scale for each block.
const uint BLOCK = 32;
const uint CODES_PER_WORD = 32 / BITS;

struct Block {
    float scale;
    uint words[BLOCK / CODES_PER_WORD];
};
layout(binding = 0) readonly buffer Blocks { Block blocks[]; };

float level(uint code) {
#ifdef TYPE_LOG4  // a sign and a power of two
    return (code < 8 ? 1 : -1) * exp2(-float(code % 8));
#else  // evenly spaced around zero
    return float(code) - float(1 << (BITS - 1));
#endif
}

float weight(uint i) {
    uint word = blocks[i / BLOCK].words[i % BLOCK / CODES_PER_WORD];
    return blocks[i / BLOCK].scale * level(bitfieldExtract(word, int(i % CODES_PER_WORD) * BITS, BITS));
}
