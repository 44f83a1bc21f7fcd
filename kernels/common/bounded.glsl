// Workaround for NVIDIA 580: shows the compiler that an index into `size` 16-byte elements is small. It then
// puts constant offsets from that index into the loads. That saves each three instructions and two registers.
#define BOUNDED(index, size) ((size) <= 1u << 26 ? (index) & (1u << 26) - 1 : (index))
