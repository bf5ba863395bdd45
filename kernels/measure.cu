// Adds up what the update has measured in each chunk, for measureParameters.
#include "sums.cuh"

// Written by DensePasses.java.
struct MeasuredTensor {
  const double* ofChunks;
  int64_t chunkCount;
};

// Mirrors ParameterSquares.java.
struct ParameterSquares {
  double sums[ChunkSquares::kSums], updated;
};

struct MeasureArgs {
  Tables tables;
  const MeasuredTensor* tensors;
  ParameterSquares* squares;
  int64_t continuesStep;  // The sums of the step's earlier parts must stay.
};

// One block for each slot.
DESCENT_KERNEL(sum_chunks, kThreads, MeasureArgs) {
  const MeasuredTensor& tensor = args.tensors[blockIdx.x];
  ParameterSquares& squares = args.squares[blockIdx.x];
  const bool updated = args.tables.slots[blockIdx.x].step.action == Action::kApply;
  if (!updated && args.continuesStep) return;
  for (int sum = 0; sum < ChunkSquares::kSums; sum++) {
    const double total =
        blockSum(tensor.ofChunks + sum, updated ? tensor.chunkCount : 0, ChunkSquares::kSums);
    if (threadIdx.x == 0) squares.sums[sum] = total;
  }
  if (threadIdx.x == 0) squares.updated = updated;
}
