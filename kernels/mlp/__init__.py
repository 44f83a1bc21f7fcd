"""A multilayer perceptron that predicts and trains on the device."""
