#pragma OPENCL EXTENSION cl_khr_fp64 : enable

kernel void relax(global const double *restrict a, global double *restrict b, long n) {
  long j = get_global_id(0) + 1, i = get_global_id(1) + 1;
  if (i < n - 1 && j < n - 1) {
    long at = i * n + j;
    b[at] = 0.2 * (a[at] + a[at - 1] + a[at + 1] + a[at - n] + a[at + n]);
  }
}

void total_of_group(double own, local double *tree, global double *totals) {
  size_t me = get_local_id(0);
  tree[me] = own;
  for (size_t half_size = get_local_size(0) / 2; half_size; half_size /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < half_size) tree[me] += tree[me + half_size];
  }
  if (me == 0) totals[get_group_id(0)] = tree[0];
}

// Neighbouring work-items read neighbouring elements, as a GPU likes.
kernel void misfit_interleaved(global const double *x, global const double *y, double scale, long n, long each,
                               global double *totals, local double *tree) {
  double own = 0;
  long start = get_group_id(0) * get_local_size(0) * each + get_local_id(0);
  for (long k = 0; k < each; k++) {
    long i = start + k * get_local_size(0);
    if (i < n) {
      double d = scale * x[i] - y[i];
      own += d * d;
    }
  }
  total_of_group(own, tree, totals);
}

// Each work-item reads a run of its own, eight at a time, as a CPU likes. `n` and `each` are multiples of eight.
kernel void misfit_in_runs(global const double8 *x, global const double8 *y, double scale, long n, long each,
                           global double *totals, local double *tree) {
  double8 own = 0;
  long start = get_global_id(0) * each / 8;
  for (long i = start; i < min(start + each / 8, n / 8); i++) {
    double8 d = scale * x[i] - y[i];
    own += d * d;
  }
  double4 folded = own.lo + own.hi;
  total_of_group(folded.x + folded.y + folded.z + folded.w, tree, totals);
}

kernel void add_totals(global const double *totals, long count, global double *result) {
  double sum = 0;
  for (long k = 0; k < count; k++) sum += totals[k];
  *result += sum;
}

kernel void multiply_plainly(global const double *a, global const double *b, global double *c, long n) {
  long j = get_global_id(0), i = get_global_id(1);
  double sum = 0;
  for (long k = 0; k < n; k++) sum = fma(a[i * n + k], b[k * n + j], sum);
  c[i * n + j] = sum;
}

// A work-item makes ROWS elements. `n` is a multiple of ROWS * TILE.
#define TILE 16
kernel void multiply_in_tiles(global const double *a, global const double *b, global double *c, long n) {
  local double left[ROWS * TILE][TILE], right[TILE][TILE];
  long x = get_local_id(0), y = get_local_id(1), j = get_global_id(0), top = get_group_id(1) * ROWS * TILE;
  double sums[ROWS] = {0};
  for (long start = 0; start < n; start += TILE) {
    for (int r = 0; r < ROWS; r++) left[y + r * TILE][x] = a[(top + y + r * TILE) * n + start + x];
    right[y][x] = b[(start + y) * n + j];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int k = 0; k < TILE; k++)
#pragma unroll
      for (int r = 0; r < ROWS; r++) sums[r] = fma(left[y + r * TILE][k], right[k][x], sums[r]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int r = 0; r < ROWS; r++) c[(top + y + r * TILE) * n + j] = sums[r];
}
