// Kernels that test the launch API and the emulator. Some are wrong on purpose.
#include "platform.cuh"

struct Args {
  float* data;
  int64_t index;
  float value;
};

struct Table {
  int32_t* sum;
  int32_t entries[1022];
};

DESCENT_KERNEL(add, 256, Args) {
  const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
  const int64_t i = block * blockDim.x + threadIdx.x;
  if (i < args.index) args.data[i] += args.value;
}

DESCENT_KERNEL(store, 1, Args) {
  args.data[args.index] = args.value;
  __threadfence_system();
}

DESCENT_KERNEL(load_vector, 1, Args) {
  args.data[0] = __ldcs(reinterpret_cast<const float4*>(args.data + args.index)).w;
}

DESCENT_KERNEL(store_pair, 1, Args) {
  *reinterpret_cast<uint2*>(args.data + args.index) = make_uint2(0, 0);
}

DESCENT_KERNEL(sum_table, 1024, Table) {
  if (threadIdx.x < 1022) atomicAdd(args.sum, args.entries[threadIdx.x]);
}

// Each element becomes the sum of its block.
DESCENT_KERNEL(block_sum, 1024, Args) {
  __shared__ float warps[32];
  float& element = args.data[blockIdx.x * blockDim.x + threadIdx.x];
  float sum = element;
  for (int delta = 16; delta > 0; delta /= 2) sum += __shfl_down_sync(~0u, sum, delta);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (unsigned i = 0; i < blockDim.x / 32; i++) sum += warps[i];
  element = sum;
}

// Each element below `index` becomes the largest of its four. The other threads leave early.
DESCENT_KERNEL(quad_max, 256, Args) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= args.index) return;
  float x = args.data[i];
  x = fmaxf(x, __shfl_xor_sync(0xfu << (threadIdx.x & 28), x, 1));
  args.data[i] = fmaxf(x, __shfl_xor_sync(~0u, x, 2));
}

DESCENT_KERNEL(deadlock, 32, Args) {
  if (threadIdx.x == 0) {
    __syncthreads();
  } else {
    args.data[0] = __shfl_xor_sync(~0u, args.value, 1);
  }
}

// Each thread reads what its partner has written. `index` chooses what comes between.
template <int kDistance>
__device__ void swapWithPartner(const Args& args, float* memory) {
  memory[threadIdx.x] = threadIdx.x;
  if (args.index == 1) __shfl_xor_sync(~0u, 0, 1);
  if (args.index == 2) __syncwarp();
  if (args.index == 3) __syncthreads();
  args.data[64 + threadIdx.x] = memory[threadIdx.x ^ kDistance];
}

DESCENT_KERNEL(swap_lanes, 64, Args) { swapWithPartner<1>(args, args.data); }

DESCENT_KERNEL(swap_warps, 64, Args) {
  __shared__ float memory[64];
  memory[threadIdx.x] = 0;
  __syncthreads();
  swapWithPartner<32>(args, memory);
}

// All threads read one element, and then thread `value` overwrites it.
DESCENT_KERNEL(overwrite, 64, Args) {
  args.data[64 + threadIdx.x] = args.data[0];
  if (args.index == 2) __syncwarp();
  if (args.index == 3) __syncthreads();
  if (threadIdx.x == args.value) args.data[0] = -1;
}

// Only block `index` writes the shared element that every block reads.
DESCENT_KERNEL(read_unwritten, 64, Args) {
  __shared__ float element;
  if (threadIdx.x == 0 && blockIdx.x == args.index) element = args.value;
  __syncthreads();
  args.data[64 * blockIdx.x + threadIdx.x] = element;
}

// The block that finishes last adds up what all have written. Bits 0 and 1 of `index` keep the
// fences.
DESCENT_KERNEL(last_block_sums, 1, Args) {
  args.data[2 + blockIdx.x] = 1;
  if (args.index & 1) __threadfence();
  if (atomicInc(reinterpret_cast<unsigned*>(args.data), gridDim.x - 1) != gridDim.x - 1) return;
  if (args.index & 2) __threadfence();
  for (unsigned i = 0; i < gridDim.x; i++) args.data[1] += args.data[2 + i];
}

// Each thread writes its number to the next free element.
DESCENT_KERNEL(record_order, 64, Args) {
  args.data[1 + atomicAdd(reinterpret_cast<int*>(args.data), 1)] =
      blockIdx.x * blockDim.x + threadIdx.x;
}
