float update(float a, float x, float y) { return y + SIGN * a * x; }
