// Sums a sparse gradient's repeated rows, in the order of their positions.
#include "gradient.cuh"
#include "sums.cuh"

__device__ int64_t indexAt(const RowArgs& args, int64_t position) {
  return args.indicesAreWide ? static_cast<const int64_t*>(args.indices)[position]
                             : static_cast<const int32_t*>(args.indices)[position];
}

// The first pass makes its keys from the indices.
__device__ uint64_t keyAt(const RowArgs& args, int64_t position) {
  return args.run > 1 ? args.keys[position] : uint64_t(indexAt(args, position)) << 32 | position;
}

// One pass of a merge sort. No two keys are equal, so a key's place is the number of smaller ones.
DESCENT_KERNEL(sort_rows, kThreads, RowArgs) {
  const int64_t position = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (position >= args.count) return;
  if (args.run == 1 && uint64_t(indexAt(args, position)) >= uint64_t(args.height)) {
    atomicExch(args.tables.refused, 1);
    args.tables.faults->raise(args.slot, FaultFlags::kBadRows);
  }
  const uint64_t key = keyAt(args, position);
  const int64_t span = args.run * args.ways;
  const int64_t first = position / span * span;
  const int64_t end = first + span < args.count ? first + span : args.count;
  int64_t place = first;
  for (int64_t start = first; start < end; start += args.run) {
    int64_t low = start, high = start + args.run < end ? start + args.run : end;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (keyAt(args, middle) < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place += low - start;
  }
  args.sortedKeys[place] = key;
}

__device__ float valueAt(const RowArgs& args, int64_t index, bool isF16) {
  return args.valuesAreWide ? static_cast<const float*>(args.values)[index]
                            : fromHalf(static_cast<const uint16_t*>(args.values)[index], isF16);
}

// Leaves each distinct row's sum at its first sorted position, and each block's share of the norm.
DESCENT_KERNEL(merge_rows, kThreads, RowArgs) {
  if (*args.tables.refused) return;
  const Slot& slot = args.tables.slots[args.slot];
  const float unscale = args.tables.unscale(), limit = args.tables.clipValue;
  const int64_t size = args.count * args.width, stride = int64_t{gridDim.x} * kThreads;
  double total = 0;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < size; i += stride) {
    int64_t position = i / args.width;
    const int64_t column = i % args.width;
    if (!args.startsRow(position)) continue;
    float sum = -0.0f;  // Adding to it changes no value, not even a zero's sign.
    do {
      sum += valueAt(args, uint32_t(args.keys[position]) * args.width + column, slot.isF16);
    } while (++position < args.count && !args.startsRow(position));
    static_cast<float*>(slot.gradient())[i] = sum;
    SumOfSquares square;
    square.add(unscaleAndClip(sum, unscale, limit));
    total += square.total();
  }
  if (!(total <= DBL_MAX)) atomicExch(args.tables.nonFinite + args.slot, 1);
  total = blockSum(total);
  if (threadIdx.x == 0) args.sums[blockIdx.x] = total;
}

// Runs once the step is decided, so that one that is refused keeps its values.
DESCENT_KERNEL(zero_rows, kThreads, RowArgs) {
  if (args.tables.slots[args.slot].step.action == Action::kNothing) return;
  const int64_t halves = args.count * args.width * (args.valuesAreWide ? 2 : 1);
  const int64_t stride = int64_t{gridDim.x} * kThreads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < halves; i += stride) {
    static_cast<uint16_t*>(args.values)[i] = 0;
  }
}
