// The demo classifier's work between matrix products. Operations.java says what each one does.
#include "platform.cuh"

constexpr int kThreads = 256;

// No matrix has more than 2^30 elements.
__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct GatherArgs {
  float* images;
  const uint8_t* pixels;
  const int32_t* order;
  int64_t size, width;
};

DESCENT_KERNEL(gather, kThreads, GatherArgs) {
  const int i = thread_index(), width = args.width;
  if (i >= args.size) return;
  args.images[i] = args.pixels[args.order[i / width] * args.width + i % width] * (1.0f / 255);
}

struct BiasArgs {
  float* x;
  const float* bias;
  int64_t size, width;
  double floor;
};

DESCENT_KERNEL(add_bias, kThreads, BiasArgs) {
  const int i = thread_index();
  if (i >= args.size) return;
  const float sum = args.x[i] + args.bias[i % int(args.width)], floor = args.floor;
  args.x[i] = sum < floor ? floor : sum;  // Unlike fmaxf, this keeps a NaN.
}

struct ReluBackwardArgs {
  float* gradient;
  const float* output;
  int64_t size;
};

DESCENT_KERNEL(relu_backward, kThreads, ReluBackwardArgs) {
  const int i = thread_index();
  if (i < args.size && !(args.output[i] > 0)) args.gradient[i] = 0;
}

struct LossArgs {
  float* logits;
  const uint8_t* labels;
  const int32_t* order;
  const float* loss_scale;
  float* losses;
  float* hits;
  int64_t rows, classes;
};

// One thread takes a row: there are few classes.
DESCENT_KERNEL(cross_entropy, kThreads, LossArgs) {
  const int row = thread_index(), classes = args.classes;
  if (row >= args.rows) return;
  float* logits = args.logits + row * classes;
  const int label = args.labels[args.order[row]];
  int best = 0;
  for (int j = 1; j < classes; j++) best = logits[j] > logits[best] ? j : best;
  const float top = logits[best];
  float sum = 0;
  for (int j = 0; j < classes; j++) sum += expf(logits[j] - top);
  args.losses[row] = logf(sum) - (logits[label] - top);
  args.hits[row] = best == label;
  const float scale = *args.loss_scale / args.rows;
  for (int j = 0; j < classes; j++) {
    logits[j] = (expf(logits[j] - top) / sum - (j == label)) * scale;
  }
}
