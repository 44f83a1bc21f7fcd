// Several kernels in one module.

typedef struct { int first; float second; int2 rest; } Record;

constant float PRIMES[4] = {2, 3, 5, 7};

// No bounds check and no workgroup size, as OpenCL allows.
kernel void scale(global const float *x, global float *unused, global float *y, float factor) {
  y[get_global_id(0)] = factor * x[get_global_id(0)];
}

kernel void reverse(global float *x, local float *tile) {
  tile[get_local_id(0)] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  x[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}

__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void pick(global const uint *a, global const uint *b, global uint *total, uint which) {
  global const uint *chosen = which ? b : a;
  atomic_add(total, chosen[get_global_id(0)]);
}

kernel void scatter(global uint *a, global uint *b, uint which) { (which ? b : a)[0] = 1; }

kernel void echo(global float *out, Record record, float4 vector, uchar index) {
  out[0] = record.first, out[1] = record.second, out[2] = vector.w, out[3] = PRIMES[index];
}

kernel void measure(global uint *out) {
  out[0] = get_global_size(0), out[1] = get_global_size(1), out[2] = get_work_dim();
  out[3] = get_max_sub_group_size();
}

kernel void widen(global const ushort *halves, global uint *out) {
  out[get_global_id(0)] = halves[get_global_id(0)] << 16;
}
