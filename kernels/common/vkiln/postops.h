// A chain of up to STAGES post-ops for any OpenCL C kernel: end its parameters with POST_OPS_PARAMETERS
// and call post_ops on each result before storing it. `vkiln.Chain` supplies what they need.
// clspv inlines every call, so call it from one rolled loop. See docs/post-ops.md.
#ifndef VKILN_POSTOPS_H
#define VKILN_POSTOPS_H

#include <vkiln/prelude.h>
#include <vkiln/stages.h>

// STAGES is also the number of operands, each of which takes a binding. A variant runs longer chains too, if
// their operands fit. That serves devices with few bindings.
#define DECLARE_OPERAND(name, i) , global const uint *name
#define PASS_OPERAND(name, i) , name
#define POST_OPS_PARAMETERS constant uint4 *stage_table EACH_STAGE(DECLARE_OPERAND, operands_)
#define POST_OPS_ARGUMENTS stage_table EACH_STAGE(PASS_OPERAND, operands_)

// The host gives the chain's length and codes as constants, so that the driver keeps only each stage's own
// operation and loads. Without them they are read from the table, where a code of 0 follows the last stage.
// That is also quicker above 8 STAGES, which NVIDIA 580 does not unroll.
#define CHAIN_LENGTH (STAGES <= 8 ? SPEC_CONSTANT(CHAIN_LENGTH) : 0)

// For these cheap operations the switch costs more than the arithmetic, so it is taken once for a whole quad.
#define EACH_CHEAP_OPERATION(F) \
    F(OP_SUM) F(OP_ADD) F(OP_SUB) F(OP_MUL) F(OP_RELU) F(OP_LEAKY_RELU) F(OP_LINEAR) F(OP_CLIP)

// A flat stage needs no loop of its own: its operation is cheap or none, and it has at most one run to index.
bool stage_is_flat(uint code) {
#define OR_BIT(operation) | 1u << operation
    uint cheap = 1u EACH_CHEAP_OPERATION(OR_BIT);
    return (OPERATION(code) < 32) & (cheap >> code % 32) & (RUNS(code) % RUNS_ALL <= 1);
}

// Mesa unrolls the stages only if the loops inside them are gone, so a flat chain skips those.
bool chain_is_flat(void) {
    bool flat = CHAIN_LENGTH != 0;
#define AND_IS_FLAT(name, i) flat &= stage_is_flat(SPEC_CONSTANT(name));
    EACH_STAGE(AND_IS_FLAT, STAGE_CODE_)
    return flat;
}

uint index_along(constant uint4 *run, uint at) { return modulo(quotient(at, run[0]), run[1]) * run[0].w; }

// Maps a flat index in the output to one in the broadcast operand. stages.h describes the runs.
uint operand_index(constant uint4 *run, uint runs, uint at, bool flat) {
    if (runs == RUNS_ALL) return at;
    if (flat) return runs ? index_along(run, at) : 0;
    uint index = 0;
    for (uint i = 0; i < runs; i++, run += 2) index += index_along(run, at);
    return index;
}

uint4 operand_indices(constant uint4 *run, uint code, uint4 at, bool flat) {
    uint4 index = operand_index(run, RUNS(code), at.x, flat);
    if (ACCESS(code) == ACCESS_WIDE) index += (uint4)(0, 1, 2, 3);
    if (ACCESS(code) == ACCESS_GATHER)
        EACH (i, 3) index[i + 1] = operand_index(run, RUNS(code), at[i + 1], flat);
    return index;
}

// Loads the words `at`. If they hold four contiguous elements, `wide` is how many distinct words that is.
uint4 load_words(global const uint *words, uint4 at, uint wide) {
    if (wide == 4) return vload4(at.x / 4, words);
    if (wide == 2) return vload2(at.x / 2, words).xxyy;
    return (uint4)(words[at.x], words[at.y], words[at.z], words[at.w]);
}

uint4 load_operand(uint stage, uint code, uint4 at, bool flat, POST_OPS_PARAMETERS) {
    uint size = size_of(OPERAND_TYPE(code));
    constant uint4 *runs = stage_table + STAGE_ENTRIES * (stage - RUNS_BACK(code)) + 1;
    uint4 byte = operand_indices(runs, code, at, flat) * size, words = 0;
    uint wide = ACCESS(code) == ACCESS_WIDE ? size : 0;
#define LOAD_IF_CURRENT(name, i) \
    if (i < STAGES && (STAGES == 1 || OPERAND_BINDING(code) == i)) words = load_words(name, byte / 4, wide);
    EACH_STAGE(LOAD_IF_CURRENT, operands_)
    return words >> (byte % 4 * 8);
}

float4 decode_quad(uint4 bits, uint type_id) {
    float4 v = as_float4(bits);
    if (type_id != id_f32) EACH (i, 4) v[i] = decode(bits[i], type_id);
    return v;
}

// `condition` has a bit for each of the four values, so that it takes one register between stages.
float4 apply_to_quad(uint operation, float4 v, float4 operand, float a, float b, uint *condition, bool flat) {
#define QUAD_CASE(known) \
    case known: EACH (i, 4) v[i] = apply_operation(known, v[i], operand[i], a, b); return v;
    switch (operation) {
        EACH_CHEAP_OPERATION(QUAD_CASE)
    case OP_CONDITION:
        *condition = 0;
        EACH (i, 4) *condition |= operand[i] != 0 ? 1u << i : 0;
        return v;
    case OP_SELECT: EACH (i, 4) v[i] = *condition >> i & 1 ? v[i] : operand[i]; return v;
    }
    if (flat) return v;
    // The loop stays rolled so that apply_operation is inlined once. Rotation avoids indexing the vectors.
#pragma nounroll
    for (uint i = 0; i < 4; i++, operand = operand.yzwx)
        v = (float4)(v.yzw, apply_operation(operation, v.x, operand.x, a, b));
    return v;
}

uint chain_length(constant uint4 *stage_table) {
    uint length = CHAIN_LENGTH;
    if (length == 0)
        while (stage_table[STAGE_ENTRIES * length].w != 0) length++;
    return length;
}

uint stage_code(constant uint4 *stage_table, uint stage) {
    if (CHAIN_LENGTH == 0) return stage_table[STAGE_ENTRIES * stage].w;
    uint code = 0;
#define TAKE_IF_CURRENT(name, i) code = select(code, SPEC_CONSTANT(name), (uint)(stage == i));
    EACH_STAGE(TAKE_IF_CURRENT, STAGE_CODE_)
    return code;
}

// NVIDIA 580 unrolls this loop 8 times only while its body is small: 3,090 SPIR-V instructions are known to
// fit. Past its limit the chain is six times slower, so time it after adding to the body.
__attribute__((overloadable)) float4 apply_chain(float4 v, uint4 at, POST_OPS_PARAMETERS) {
    uint condition = 0, length = STAGES == 0 ? 0 : chain_length(stage_table);
    bool flat = chain_is_flat();
#pragma nounroll
    for (uint stage = 0; stage < length; stage++) {
        UNROLL_IN_DRIVER;
        uint code = stage_code(stage_table, stage);
        float4 p = as_float4(stage_table[STAGE_ENTRIES * stage]), operand = 0;
        if (ACCESS(code) != ACCESS_NONE)
            operand =
                decode_quad(load_operand(stage, code, at, flat, POST_OPS_ARGUMENTS), OPERAND_TYPE(code));
        v = apply_to_quad(OPERATION(code), v, operand, p.x, p.y, &condition, flat);
        if (SCALED(code)) v *= p.z;
    }
    return v;
}

__attribute__((overloadable)) float apply_chain(float v, uint at, POST_OPS_PARAMETERS) {
    return apply_chain((float4)v, (uint4)at, POST_OPS_ARGUMENTS).x;
}

// Applies the chain to one result or four. `at` holds their flat indices in the output, all in range.
#define post_ops(v, at) apply_chain(v, at, POST_OPS_ARGUMENTS)

#endif
