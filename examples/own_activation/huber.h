// Huber's loss for one output: squared near the target, and linear far from it.
float loss_derivative(float y, float target) { return clamp(y - target, -1.0f, 1.0f); }

float loss(float y, float target) {
    float slope = loss_derivative(y, target);
    return slope * (y - target - 0.5f * slope);
}
