// Stands in for kernels/mlp/matrices.glsl, so that shapes which no driver here offers can run. A matrix is an
// array in each of a subgroup's 8 invocations, and products and stores go through shared memory. The manifest
// defines EMULATED_N as 8 or 16, for a product of 8 x EMULATED_N x 16.
#define MatrixA float16_t[16]
#define MatrixB float16_t[2 * EMULATED_N + 1] // the spare element makes it a type of its own
#define Accumulator float[EMULATED_N]
#define HalfAccumulator float16_t[EMULATED_N]
#define ROW_MAJOR true
#define COLUMN_MAJOR false

shared float emulated[THREADS / 8][8 * 16 + 16 * 16];
#define scratch emulated[gl_SubgroupID]

// Arrays have no conversions or operators, so the test turns those into calls of these.
#define ELEMENTWISE(type, name, parameters, element)                                                         \
    type name parameters {                                                                                   \
        type result;                                                                                         \
        EACH (e, result.length()) result[e] = element;                                                       \
        return result;                                                                                       \
    }
ELEMENTWISE(MatrixA, to_MatrixA, (float value), float16_t(value))
ELEMENTWISE(MatrixB, to_MatrixB, (float value), float16_t(value))
ELEMENTWISE(HalfAccumulator, to_HalfAccumulator, (float value), float16_t(value))
ELEMENTWISE(Accumulator, to_Accumulator, (float value), value)
ELEMENTWISE(Accumulator, to_Accumulator, (HalfAccumulator matrix), matrix[e])
ELEMENTWISE(HalfAccumulator, to_HalfAccumulator, (Accumulator matrix), float16_t(matrix[e]))
ELEMENTWISE(Accumulator, times, (Accumulator matrix, float factor), matrix[e] * factor)
ELEMENTWISE(Accumulator, plus, (Accumulator a, Accumulator b), a[e] + b[e])

uvec2 shape_of(float[EMULATED_N] matrix) { return uvec2(8, EMULATED_N); }
uvec2 shape_of(float16_t[8] matrix) { return uvec2(8, 8); }
uvec2 shape_of(float16_t[16] matrix) { return uvec2(8, 16); }
uvec2 shape_of(MatrixB matrix) { return uvec2(16, EMULATED_N); }
#define length_of(matrix) ((matrix).length() & ~1)
uint bytes_of(float value) { return 4; }
uint bytes_of(float16_t value) { return 2; }
uint word_of(uint word) { return word; }
uint word_of(float word) { return floatBitsToUint(word); }
void set_word(out uint word, uint bits) { word = bits; }
void set_word(out float word, uint bits) { word = uintBitsToFloat(bits); }
void set_value(out float value, uint bits) { value = uintBitsToFloat(bits); }
void set_value(out float16_t value, uint bits) { value = unpackFloat2x16(bits).x; }

// The row-major index of an invocation's element. Kernels may assume no order, so this one is scrambled.
uint index_of(uint e) { return e * 8 + (gl_SubgroupInvocationID * 5 + 3) % 8; }

#define coopMatLoad(matrix, memory, start, stride, row_major)                                                \
    for (uint e_ = 0; e_ < length_of(matrix); e_++)                                                          \
        for (uint size_ = 4 * memory[0].length(), columns_ = shape_of(matrix).y, once_ = 0,                  \
                  row_ = index_of(e_) / columns_, column_ = index_of(e_) % columns_,                         \
                  byte_ = ((start) + (row_major ? row_ : column_) * (stride)) * size_ +                      \
                          (row_major ? column_ : row_) * bytes_of(matrix[0]);                                \
             once_ < 1; once_++)                                                                             \
            set_value(matrix[e_], word_of(memory[byte_ / size_][byte_ % size_ / 4]) >> byte_ % 4 * 8)

// The bits of a word in one line of the matrix in `scratch`: a row if row_major, and otherwise a column.
uint packed_word(uint line, uint word, uint columns, uint bytes, bool row_major) {
    uint step = row_major ? 1 : columns, at = line * (row_major ? columns : 1) + word * 4 / bytes * step;
    if (bytes == 4) return floatBitsToUint(scratch[at]);
    return packFloat2x16(f16vec2(scratch[at], scratch[at + step]));
}

// Lavapipe runs a subgroup in step, so a memory barrier is enough. It would take subgroupBarrier() for a
// barrier of the whole workgroup, which some subgroups never reach.
#define PUBLISH(matrix, start)                                                                               \
    for (uint e_ = 0; e_ < length_of(matrix); e_++) scratch[start + index_of(e_)] = (matrix)[e_]

#define coopMatStore(matrix, memory, start, stride, row_major)                                               \
    do {                                                                                                     \
        subgroupMemoryBarrier();                                                                             \
        PUBLISH(matrix, 0);                                                                                  \
        subgroupMemoryBarrier();                                                                             \
        uvec2 shape_ = shape_of(matrix);                                                                     \
        uint bytes_ = bytes_of((matrix)[0]), words_ = shape_[row_major ? 1 : 0] * bytes_ / 4;                \
        for (uint i_ = gl_SubgroupInvocationID; i_ < shape_.x * shape_.y * bytes_ / 4; i_ += 8)              \
            set_word(memory[(start) + i_ / words_ * (stride) + i_ % words_ / 4][i_ % words_ % 4],            \
                     packed_word(i_ / words_, i_ % words_, shape_.y, bytes_, row_major));                    \
    } while (false)

Accumulator multiply_add(MatrixA a, MatrixB b, Accumulator sums) {
    subgroupMemoryBarrier();
    PUBLISH(a, 0);
    PUBLISH(b, 128);
    subgroupMemoryBarrier();
    EACH (e, sums.length()) {
        uint row = index_of(e) / EMULATED_N, column = index_of(e) % EMULATED_N;
        [[dont_unroll]] for (uint k = 0; k < 16; k++)
            sums[e] += scratch[row * 16 + k] * scratch[128 + k * EMULATED_N + column];
    }
    return sums;
}
#define coopMatMulAdd multiply_add
