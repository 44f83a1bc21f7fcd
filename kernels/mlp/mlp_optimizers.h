// One step of an optimiser on one parameter, as PyTorch defines it, for both languages and every impl.
#include <vkiln/functions.h>

// In the order of Rule in optimizers.py. The first two take no step.
#define REPORT 0 // only hand out the gradient
#define ASSIGN 1 // take the caller's parameters
#define SGD 2
#define MOMENTUM 3 // this and the later ones count steps, and keep the first moment
#define NESTEROV 4
#define ADAM 5 // this and the next keep the second moment too
#define ADAMW 6

// The first moment keeps `momentum` of itself and takes `gain` of the gradient. The second moment takes
// `square_gain` of the gradient's square, which is Adam's 1 - beta2.
struct Optimizer {
    uint rule;
    float weight_decay, momentum, gain, square_gain, eps;
};

// Each workgroup has its own copy, so that none counts a step while another still reads the count.
struct Progress {
    uint steps, has_bias;
};

struct Parameter {
    float value, first_moment, second_moment;
};

// The number of the step after `steps`. It stops at the largest, where the bias corrections have long been 1.
uint next_step(uint steps) { return max(steps, steps + 1u); }

// 1 - (1 - gain)^count, by squaring. It works on the distance from 1, whose digits a power would lose.
float bias_correction(float gain, uint count) {
    float correction = 0.0f;
    for (; count > 0u; count >>= 1) {
        if ((count & 1u) != 0u) correction += gain * (1.0f - correction);
        gain *= 2.0f - gain;
    }
    return correction;
}

// `count` numbers this step, from 1.
Parameter stepped(Optimizer o, Parameter p, float gradient, float lr, uint count) {
    if (o.rule == ADAMW) p.value *= 1.0f - lr * o.weight_decay;
    else if (o.weight_decay != 0.0f) gradient += o.weight_decay * p.value;

    float direction = gradient, average = o.momentum * p.first_moment + o.gain * gradient;
    if (o.rule >= ADAM) {
        p.first_moment = average;
        p.second_moment = (1.0f - o.square_gain) * p.second_moment + o.square_gain * gradient * gradient;
        float deviation = square_root(p.second_moment) / square_root(bias_correction(o.square_gain, count));
        direction = average / bias_correction(o.gain, count) / (deviation + o.eps);
    } else if (o.rule >= MOMENTUM) {
        p.first_moment = count == 1u ? gradient : average;
        direction = o.rule == NESTEROV ? gradient + o.momentum * p.first_moment : p.first_moment;
    }
    p.value -= lr * direction;
    return p;
}
