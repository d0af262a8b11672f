// Two of the simulations, each with one fused kernel for a step, on buffers that swap. x runs along the last axis.

#define KERNEL extern "C" __global__ void

// One atomic sum for each warp. The grid is small, and each thread strides through the array.
KERNEL sum_of_squares(const double *x, double centre, long long count, double *total) {
  double sum = 0;
  for (long long k = blockIdx.x * blockDim.x + threadIdx.x; k < count; k += gridDim.x * blockDim.x)
    sum += (x[k] - centre) * (x[k] - centre);
  for (int distance = 16; distance; distance /= 2) sum += __shfl_sync(~0u, sum, threadIdx.x ^ distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

KERNEL still_water(const double *depth, double *fields, int rows, int columns, double *total) {
  int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= rows || j >= columns) return;
  int k = i * columns + j, size = rows * columns;
  fields[k] = 1.0 + 0.1 * depth[k];
  fields[size + k] = fields[2 * size + k] = 0;
  if (k == 0) *total = 0;
}

__device__ double pushed(const double *h, const double *u, int k, int step) {
  return u[k] - 0.05 * (h[k + step] - h[k - step] + u[k] * (u[k + step] - u[k - step]));
}

// The new velocities of the neighbours are worked out again, which spares a pass over memory.
KERNEL water_step(const double *__restrict__ h, double *__restrict__ next, int rows, int columns) {
  int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= rows || j >= columns) return;
  int k = i * columns + j, size = rows * columns;
  const double *u = h + size, *v = u + size;
  double new_h = h[k], new_u = 0, new_v = 0;
  if (i > 0 && i < rows - 1 && j > 0 && j < columns - 1) {
    double below = i < rows - 2 ? h[k + columns] * pushed(h, u, k + columns, columns) : 0;
    double above = i > 1 ? h[k - columns] * pushed(h, u, k - columns, columns) : 0;
    double right = j < columns - 2 ? h[k + 1] * pushed(h, v, k + 1, 1) : 0;
    double left = j > 1 ? h[k - 1] * pushed(h, v, k - 1, 1) : 0;
    new_h -= 0.05 * (below - above + right - left);
    new_u = pushed(h, u, k, columns);
    new_v = pushed(h, v, k, 1);
  }
  next[k] = new_h;
  next[size + k] = new_u;
  next[2 * size + k] = new_v;
}

KERNEL cold_block(double *t, double *next, int n, double *total) {
  int k = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y, i = blockIdx.z;
  if (j >= n || k >= n) return;
  int at = (i * n + j) * n + k;
  t[at] = next[at] = i == 0;
  if (at == 0) *total = 0;
}

KERNEL heat_step(const double *__restrict__ t, double *__restrict__ next, const double *__restrict__ conductivity, int n) {
  int k = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y, i = blockIdx.z;
  if (i < 1 || j < 1 || k < 1 || i > n - 2 || j > n - 2 || k > n - 2) return;
  int at = (i * n + j) * n + k;
  double around = t[at - n * n] + t[at + n * n] + t[at - n] + t[at + n] + t[at - 1] + t[at + 1];
  next[at] = t[at] + 0.15 * conductivity[at] * (around - 6 * t[at]);
}
