// A chain of up to STAGES post-ops for any GLSL kernel: call post_ops on each result before storing it.
// The chain takes two bindings of descriptor set POST_OPS_SET, and constant ids 1000 to 1032.
// `vkiln.Chain` supplies both. See docs/post-ops.md.
#ifndef VKILN_POSTOPS_GLSL
#define VKILN_POSTOPS_GLSL

#include <vkiln/prelude.glsl>

#if STAGES == 0
vec4 post_ops(vec4 v, uvec4 at) { return v; }
#else

#include <vkiln/stages.h>

#ifndef POST_OPS_SET
#define POST_OPS_SET 1
#endif

// The codes are constants so that the driver keeps only each stage's own operation and loads.
#define DECLARE_CODE(name, i) layout(constant_id = 1000 + i) const uint name = 0;
EACH_STAGE(DECLARE_CODE, STAGE_CODE_)

// One for each stage that has an operand, and at least one, as no array is empty.
layout(constant_id = 1032) const uint OPERAND_BINDINGS = 1;

layout(set = POST_OPS_SET, binding = 0) uniform StageTable {
    uvec4 stage_table[STAGE_ENTRIES * STAGES];
};

layout(set = POST_OPS_SET, binding = 1) readonly buffer Operand { uint at[]; } operands[OPERAND_BINDINGS];
layout(set = POST_OPS_SET, binding = 1)
    readonly buffer Operand2 { uvec2 at[]; } operand_pairs[OPERAND_BINDINGS];
layout(set = POST_OPS_SET, binding = 1)
    readonly buffer Operand4 { uvec4 at[]; } operand_quads[OPERAND_BINDINGS];

// Maps a flat index in the output to one in the stage's broadcast operand. stages.h describes the runs.
uint operand_index(uint stage, uint code, uint at) {
    uint runs = RUNS(code), index = 0;
    if (runs == RUNS_ALL) return at;
#ifdef ROLLED_STAGES
    [[dont_unroll]] for (uint run = 0; run < runs; run++) {
#else
    EACH (run, MAX_RUNS) if (run < runs) {
#endif
        uint entry = STAGE_ENTRIES * (stage - RUNS_BACK(code)) + 2 * run + 1;
        uvec4 step = stage_table[entry], size = stage_table[entry + 1];
        index += modulo(quotient(at, step), size) * step.w;
    }
    return index;
}

#ifdef ROLLED_STAGES
// Each binding is indexed by a constant, because SwiftShader takes an index from a lane that may be inactive.
uvec4 load_operand(uint stage, uint code, uvec4 at) {
    if (ACCESS(code) == ACCESS_NONE) return uvec4(0);
    uint per_word = 4 / size_of(OPERAND_TYPE(code));
    uvec4 bits;
    [[dont_unroll]] for (uint lane = 0; lane < 4; lane++) {
        uint index = operand_index(stage, code, at[lane]), word = 0;
#define LOAD_IF_CURRENT(name, i) \
    if (OPERAND_BINDING(code) == i) word = operands[min(i, OPERAND_BINDINGS - 1)].at[index / per_word];
        EACH_STAGE(LOAD_IF_CURRENT, unused)
        bits[lane] = word >> index % per_word * (32 / per_word);
    }
    return bits;
}
#else
uint operand_bits(uint binding, uint index, uint size) {
    uint per_word = 4 / size;
    return operands[binding].at[index / per_word] >> (index % per_word * size * 8);
}

uvec4 wide_operand_bits(uint binding, uint index, uint size) {
    if (size == 4) return operand_quads[binding].at[index / 4];
    if (size == 2) return operand_pairs[binding].at[index / 4].xxyy >> uvec4(0, 16, 0, 16);
    return uvec4(operands[binding].at[index / 4]) >> uvec4(0, 8, 16, 24);
}

uvec4 load_operand(uint stage, uint code, uvec4 at) {
    uint size = size_of(OPERAND_TYPE(code)), first = operand_index(stage, code, at.x);
    uint binding = OPERAND_BINDING(code);
    if (ACCESS(code) == ACCESS_NONE) return uvec4(0);
    if (ACCESS(code) == ACCESS_WIDE) return wide_operand_bits(binding, first, size);
    if (ACCESS(code) == ACCESS_SAME) return uvec4(operand_bits(binding, first, size));
    uvec4 bits;
    EACH (i, 4) bits[i] = operand_bits(binding, operand_index(stage, code, at[i]), size);
    return bits;
}
#endif

vec4 apply_stage(uint stage, uint code, vec4 v, uvec4 at, inout bvec4 condition) {
    vec3 p = float_of(stage_table[STAGE_ENTRIES * stage].xyz);
    uvec4 bits = load_operand(stage, code, at);
    EACH (i, 4) {
        float operand = decode(bits[i], OPERAND_TYPE(code));
        if (OPERATION(code) == OP_CONDITION) condition[i] = operand != 0;
        if (OPERATION(code) == OP_SELECT) v[i] = condition[i] ? v[i] : operand;
        v[i] = apply_operation(OPERATION(code), v[i], operand, p.x, p.y);
    }
    return SCALED(code) ? p.z * v : v;
}

// Applies the chain to four results. `at` holds their flat indices in the output, which must all be in range.
vec4 post_ops(vec4 v, uvec4 at) {
    bvec4 condition = bvec4(false);
#ifdef ROLLED_STAGES
    // For drivers that do not fold constants. SwiftShader takes minutes over 32 copies of every operation.
    [[dont_unroll]] for (uint stage = 0; stage < STAGES; stage++) {
        uint code = stage_table[STAGE_ENTRIES * stage].w;
        if (code == 0) break;
        v = apply_stage(stage, code, v, at, condition);
    }
#else
    // Workaround for NVIDIA 580: the stages are expanded by a macro, not a loop. The driver decides whether
    // to unroll before it folds the stages' codes, finds the loop too large, and leaves them to run time.
#define APPLY_STAGE(code, i) if (code != 0) v = apply_stage(min(i, STAGES - 1), code, v, at, condition);
    EACH_STAGE(APPLY_STAGE, STAGE_CODE_)
#endif
    return v;
}
#endif

float post_ops(float v, uint at) { return post_ops(vec4(v), uvec4(at)).x; }

#endif
