// Each loss and its gradient for one output, in both languages. LOSS_FILE names the user's own.
#include <vkiln/functions.h>

// As in network.py. Users' built kernels hold these numbers, so none may change.
#define MSE 0
#define BCE 1 // takes logits: the host replaces a final sigmoid with identity
#define CROSS_ENTROPY 2
#define OWN_LOSS 3
#define GIVEN_GRADIENT 4 // the target already is the loss's gradient
#define L1_LOSS 5
#define RELATIVE_L2_LOSS 6

#define RELATIVE_L2_FLOOR 0.01f

#ifdef LOSS_FILE
#include LOSS_FILE
#else
float loss(float y, float target) { return 0.0f; }
float loss_derivative(float y, float target) { return 0.0f; }
#endif

// A target is a float for each output, or an integer class for each sample. `target_word` gives the 32-bit
// word to load, and `target_in` decodes it, a class as one-hot.
uint target_word(uint type, uint row, uint column, uint outputs) {
    if (type >= id_s8) return row * (size_of(type) / 4u);
    return (row * outputs + column) / (4u / size_of(type));
}

float target_in(uint word, uint type, uint row, uint column, uint outputs) {
    if (type >= id_s8) return word == column ? 1.0f : 0.0f;
    return type == id_f16 ? f16_value(word >> (row * outputs + column) % 2u * 16u) : float_of(word);
}

// A sample's running softmax statistics: x is the largest output, y the sum of e^(output - x), and z the sum
// of the targets.
#define Softmax VALUE4(f32)

Softmax empty_softmax() {
    Softmax row = CAST(Softmax, 0.0f);
    row.x = LOWEST(f32);
    return row;
}

Softmax softmax_add(Softmax row, float y, float target) {
    float largest = greatest(row.x, y);
    row.y = row.y * exponential(row.x - largest) + exponential(y - largest);
    row.x = largest;
    row.z += target;
    return row;
}

float loss_term(uint kind, float y, float target, Softmax row) {
    if (kind == MSE) return (y - target) * (y - target);
    if (kind == L1_LOSS) return magnitude(y - target);
    if (kind == RELATIVE_L2_LOSS) return (y - target) * (y - target) / (y * y + RELATIVE_L2_FLOOR);
    if (kind == BCE) return target * softplus(-y) + (1.0f - target) * softplus(y);
    // A class that is ruled out by a logit of minus infinity adds 0, not 0 times infinity.
    if (kind == CROSS_ENTROPY) return target == 0.0f ? 0.0f : target * (row.x - y + logarithm(row.y));
    return kind == OWN_LOSS ? loss(y, target) : 0.0f;
}

float loss_gradient(uint kind, float y, float target, Softmax row) {
    if (kind == MSE) return 2.0f * (y - target);
    if (kind == L1_LOSS) return y > target ? 1.0f : y < target ? -1.0f : y - target;
    // As in tiny-cuda-nn, the divisor counts as a constant.
    if (kind == RELATIVE_L2_LOSS) return 2.0f * (y - target) / (y * y + RELATIVE_L2_FLOOR);
    if (kind == BCE) return (1.0f - target) * logistic(y) - target * logistic(-y);
    if (kind == CROSS_ENTROPY) return row.z * exponential(y - row.x) / row.y - target;
    return kind == OWN_LOSS ? loss_derivative(y, target) : target;
}
