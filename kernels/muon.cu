// Muon. Mirrors MuonFormula.java. Its other kernels surround the products in cuBLAS, and mirror the
// CPU's Orthogonalization.java.
#include "rule.cuh"

struct Muon {
  static constexpr StateKind kStates[] = {kSigned};
  static constexpr int kRowVariance = 1;

  struct Settings {
    double momentum, nesterov, epsilon, beta2;
  };

  // The direction goes in as bf16, which has the range for it. It comes back as fp16.
  template <int N>
  struct Work {
    static constexpr bool kTakesDirection = true;
    Pack<uint16_t, N> halves;

    __device__ void set(int j, float direction) { halves.set(j, toBf16(direction)); }
    __device__ void store(const Slot& slot, Window w) const { halves.store(slot.work, w); }
    __device__ void load(const Slot& slot, Window w) { halves.load(slot.work, w); }
    __device__ float value(int j) const { return fromF16(halves[j]); }
  };

  Beta momentum, beta2;
  float rate, epsilon;
  bool nesterov;

  __device__ Muon(const Settings& s, StepInfo t)
      : momentum(s.momentum),
        beta2(s.beta2),
        rate(t.rate),
        epsilon(s.epsilon),
        nesterov(s.nesterov) {}

  __device__ float direction(Element& e) const {
    float& velocity = e.state[0];
    velocity = momentum.mix(velocity, e.gradient);
    return nesterov ? momentum.mix(velocity, e.gradient) : velocity;
  }

  __device__ double tensorFactor(double, double, int64_t) const { return 1; }

  __device__ float update(Element& e) const {
    float& velocity = e.state[0];
    velocity = momentum.mix(velocity, e.gradient);
    return rate * e.work;
  }
};

UPDATE_KERNELS(Muon, 1)
DRY_RUN_KERNELS(Muon, 1)

struct MuonMatrix {
  int64_t slot, firstRow;
};

// A batch of matrices of one shape. A grid has the same number of blocks for each.
struct MuonArgs {
  Tables tables;
  const MuonMatrix* matrices;
  int64_t count, rows, columns;
  uint16_t* x;         // The matrices in fp16, one after another.
  double* ofRows;      // Each row's sum of squares, and then NorMuon's factor for it.
  double* ofMatrices;  // Each matrix's factor.
  double adjustment;
};

struct LinearArgs {
  const uint16_t* r;
  uint16_t* result;
  int64_t side;
  double a, b;
};

#ifndef RULES_WITHOUT_KERNELS
constexpr int kHalves = 8;  // In a thread's pack.

// The matrix that a block works on, and the block's number among that matrix's.
struct OwnMatrix {
  const uint32_t index, block;
  const MuonMatrix matrix;
  const Slot& slot;
  uint16_t *const direction, *const x;
  double* const ofRows;

  __device__ explicit OwnMatrix(const MuonArgs& args)
      : index(blockIdx.x % uint32_t(args.count)),
        block(blockIdx.x / uint32_t(args.count)),
        matrix(args.matrices[index]),
        slot(args.tables.slots[matrix.slot]),
        direction(static_cast<uint16_t*>(slot.work) + matrix.firstRow * args.columns),
        x(args.x + index * args.rows * args.columns),
        ofRows(args.ofRows + index * args.rows) {}

  __device__ bool isSkipped() const { return slot.step.action != Action::kApply; }
};

// Sets target[i] to the fp16 of f(i, source[i]), for the elements of one chunk.
template <class F>
__device__ void mapChunk(const uint16_t* source, uint16_t* target, uint32_t chunk, int size, F f) {
#pragma unroll
  for (int iteration = 0; iteration < kChunk / (kHalves * kThreads); iteration++) {
    const int first = chunk * kChunk + (iteration * kThreads + threadIdx.x) * kHalves;
    const Window window = Window::within<kHalves>(first, size);
    Pack<uint16_t, kHalves> pack;
    pack.load(source, window);
#pragma unroll
    for (int j = 0; j < kHalves; j++) {
      if (window.has(j)) pack.set(j, toF16(f(first + j, pack[j])));
    }
    pack.store(target, window);
  }
}

// One warp for each row, of the direction or of X.
__device__ inline void sumRows(const MuonArgs& args, bool ofX) {
  const OwnMatrix own(args);
  const int64_t row = own.block * (kThreads / 32) + threadIdx.x / 32;
  if (own.isSkipped() || row >= args.rows) return;
  SumOfSquares squares;
  for (int first = threadIdx.x % 32 * kHalves; first < args.columns; first += 32 * kHalves) {
    Pack<uint16_t, kHalves> pack;
    pack.load((ofX ? own.x : own.direction) + row * args.columns,
              Window::within<kHalves>(first, args.columns));
#pragma unroll
    for (int j = 0; j < kHalves; j++) squares.add(fromHalf(pack[j], ofX));
  }
  const double sum = warpSum(squares.total());
  if (threadIdx.x % 32 == 0) own.ofRows[row] = sum;
}

DESCENT_KERNEL(sum_direction_rows, kThreads, MuonArgs) { sumRows(args, false); }

DESCENT_KERNEL(sum_result_rows, kThreads, MuonArgs) { sumRows(args, true); }

// One block for each matrix.
DESCENT_KERNEL(invert_norms, kThreads, MuonArgs) {
  const OwnMatrix own(args);
  if (own.isSkipped()) return;
  const double norm = sqrt(blockSum(own.ofRows, args.rows));
  if (threadIdx.x == 0)
    args.ofMatrices[own.index] = 1 / fmax(norm, double(ruleOf<Muon>(own.slot).epsilon));
}

// X = the direction over its norm.
DESCENT_KERNEL(gather, kThreads, MuonArgs) {
  const OwnMatrix own(args);
  if (own.isSkipped()) return;
  const float factor = args.ofMatrices[own.index];
  mapChunk(own.direction, own.x, own.block, args.rows * args.columns,
           [&](int, uint32_t half) { return fromBf16(half) * factor; });
}

// result = aI + bR, to which cuBLAS adds cR². Each matrix has a block for each chunk.
DESCENT_KERNEL(linear_terms, kThreads, LinearArgs) {
  const int side = args.side, size = side * side, chunks = (size + kChunk - 1) / kChunk;
  const int64_t first = int64_t{blockIdx.x / chunks} * size;
  const float a = args.a, b = args.b;
  mapChunk(args.r + first, args.result + first, blockIdx.x % chunks, size,
           [&](int i, uint32_t half) { return b * fromF16(half) + (i % (side + 1) == 0 ? a : 0); });
}

// NorMuon, with one block for each matrix. It updates each row's variance, and finds the factor
// that restores the matrix's norm. A variance that would not be finite stays, and makes that factor
// NaN.
DESCENT_KERNEL(normalize_rows, kThreads, MuonArgs) {
  const OwnMatrix own(args);
  if (own.isSkipped()) return;
  float* variances = static_cast<float*>(own.slot.states[Muon::kRowVariance]) + own.matrix.firstRow;
  double before = 0, after = 0;
  for (int64_t i = threadIdx.x; i < args.rows; i += kThreads) {
    const double squares = own.ofRows[i];
    const float variance = ruleOf<Muon>(own.slot).beta2.mix(variances[i], squares / args.columns);
    const double factor = isFinite(variance) ? 1 / (sqrt(double(variance)) + 1e-8) : NAN;
    if (isFinite(variance)) variances[i] = variance < FLT_MIN ? 0 : variance;
    own.ofRows[i] = factor;
    before += squares;
    after += squares * factor * factor;
  }
  before = blockSum(before);
  after = blockSum(after);
  if (threadIdx.x == 0) args.ofMatrices[own.index] = after == 0 ? 0 : sqrt(before / after);
}

// The direction = X times the rate's adjustment and NorMuon's factors.
DESCENT_KERNEL(scatter, kThreads, MuonArgs) {
  const OwnMatrix own(args);
  if (own.isSkipped()) return;
  const bool isNorMuon = own.slot.states[Muon::kRowVariance];
  const int columns = args.columns;
  const float factor = args.adjustment * (isNorMuon ? args.ofMatrices[own.index] : 1);
  mapChunk(own.x, own.direction, own.block, args.rows * columns, [&](int i, uint32_t half) {
    return fromF16(half) * (isNorMuon ? float(own.ofRows[i / columns]) : 1) * factor;
  });
}
#endif
