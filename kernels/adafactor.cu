// Adafactor. Mirrors AdafactorFormula.java, and its two kernels mirror the CPU's
// FactoredMoments.java.
#include "rule.cuh"

// What a slot's `work` points to. 1 / √V is the product of a row's, a matrix's and a column's
// factor.
struct Factors {
  int64_t matrices, rows, columns;
  int64_t bands, bandRows;  // A column is summed in bands, by one thread each.
  // The threads that share one sum, 1 or 32, and the blocks that those sums take.
  int64_t rowLanes, rowBlocks, meanLanes, meanBlocks;
  float *ofRows, *ofMatrices;
  float* ofColumns;  // Each band's sums. A matrix's factors then replace its first band's.
};

struct Adafactor {
  enum State { kRowVariance, kColumnVariance, kVariance };

  struct Settings {
    double decayRate, epsilon, minimumScale, clipThreshold, t5Form;
  };

  template <int N>
  struct Work : NoWork {
    float values[N];

    __device__ void load(const Slot& slot, Window window) {
      const Factors& f = *static_cast<const Factors*>(slot.work);
      const uint64_t first = window.first < 0 ? 0 : window.first;
      uint64_t row = first / f.columns, column = first - row * f.columns, matrix = row / f.rows;
#pragma unroll
      for (int j = 0; j < N; j++) {
        values[j] = 0;
        if (!window.has(j)) continue;
        values[j] = f.ofRows[row] * f.ofMatrices[matrix] *
                    f.ofColumns[matrix * f.bands * f.columns + column];
        if (++column == uint64_t(f.columns)) {
          column = 0;
          matrix += ++row == (matrix + 1) * f.rows;
        }
      }
    }

    __device__ float value(int j) const { return values[j]; }
  };

  Beta beta;
  float stepSize, limit, added, leastMean, minimumScale, clipThreshold;
  bool t5Form;

  __device__ Adafactor(const Settings& s, StepInfo t)
      : beta(1 - pow(double(t.step), -s.decayRate)),
        stepSize(s.t5Form ? t.rate : fmin(t.rate, 1 / sqrt(double(t.step)))),
        limit(s.t5Form ? FLT_MAX : 1 / s.epsilon),
        added(s.t5Form ? s.epsilon : 0),
        leastMean(s.t5Form ? 0 : s.epsilon),
        minimumScale(s.minimumScale),
        clipThreshold(s.clipThreshold),
        t5Form(s.t5Form) {}

  __device__ float direction(Element& e) const {
    return e.gradient * (limit < e.work ? limit : e.work);
  }

  __device__ double tensorFactor(double directionSquares, double weightSquares,
                                 int64_t size) const {
    const double scale = t5Form ? 1 : fmax(double(minimumScale), sqrt(weightSquares / size));
    return scale / fmax(1.0, sqrt(directionSquares / size) / clipThreshold);
  }

  __device__ float update(Element& e) const { return stepSize * e.tensorFactor * direction(e); }

  // Updates a running variance with the mean of `terms` squares, and returns 1 / √variance. If the
  // sum has no usable term, or the new variance would not be finite, it stays and the result is
  // NaN.
  __device__ float updateVariance(float& variance, float sum, int64_t terms) const {
    const float next = peak(beta.mix(variance, sum / float(terms) + added), 0x1p-112f);
    if (!(sum > 0 && isFinite(next))) return NAN;
    variance = next;
    return 1 / squareRoot(next);
  }
};

UPDATE_KERNELS(Adafactor, 0)
DRY_RUN_KERNELS(Adafactor, 0)

#ifndef RULES_WITHOUT_KERNELS
// g², or 0 where g is not finite.
__device__ inline float squareAt(const Slot& slot, int64_t index) {
  const float raw =
      slot.gradientIsWide()
          ? static_cast<const float*>(slot.gradient())[index]
          : fromHalf(static_cast<const uint16_t*>(slot.gradient())[index], slot.isF16);
  const float g = unscaleAndClip(raw, slot.step.unscale, slot.step.limit) * slot.step.rescale;
  return isFinite(g) ? weightedSquare(1, g) : 0;
}

// Sums term(i) over i < count with `lanes` neighbouring threads, 1 or 32.
template <class F>
__device__ auto sumAcross(int lanes, int64_t count, F term) {
  decltype(term(0)) sum = 0;
#pragma unroll 8
  for (int64_t i = threadIdx.x % lanes; i < count; i += lanes) sum += term(i);
  return lanes == 1 ? sum : warpSum(sum);
}

// A tensor's first blocks move its rows' variances, and the others sum its columns. Both read the
// gradient, at nearly the same time, so that the second read mostly comes from the cache.
DESCENT_KERNEL(sum_squares, kThreads, ChunkArgs) {
  const Chunk chunk = args.chunks[blockIdx.x];
  const Slot& slot = copyToShared(args.tables.slots[chunk.slot]);
  if (slot.step.action != Action::kApply) return;
  const Factors f = *static_cast<const Factors*>(slot.work);
  if (chunk.index < f.rowBlocks) {
    const int64_t row = (int64_t{chunk.index} * kThreads + threadIdx.x) / f.rowLanes;
    if (row >= f.matrices * f.rows) return;
    const float sum = sumAcross(f.rowLanes, f.columns,
                                [&](int64_t j) { return squareAt(slot, row * f.columns + j); });
    if (threadIdx.x % f.rowLanes != 0) return;
    float* variances = static_cast<float*>(slot.states[Adafactor::kRowVariance]);
    f.ofRows[row] = ruleOf<Adafactor>(slot).updateVariance(variances[row], sum, f.columns);
    return;
  }
  const int64_t index = (chunk.index - f.rowBlocks) * kThreads + threadIdx.x;
  const int64_t band = index / f.columns, firstRow = band % f.bands * f.bandRows;
  if (band >= f.matrices * f.bands) return;
  const int64_t first = (band / f.bands * f.rows + firstRow) * f.columns + index % f.columns;
  f.ofColumns[index] = sumAcross(1, min(f.bandRows, f.rows - firstRow),
                                 [&](int64_t i) { return squareAt(slot, first + i * f.columns); });
}

// A tensor's first blocks take the mean of each matrix's row variances, and the others update the
// columns' variances. A vector is one row, whose factor is 1.
DESCENT_KERNEL(finish_factors, kThreads, ChunkArgs) {
  const Chunk chunk = args.chunks[blockIdx.x];
  const Slot& slot = copyToShared(args.tables.slots[chunk.slot]);
  if (slot.step.action != Action::kApply) return;
  const Factors f = *static_cast<const Factors*>(slot.work);
  const Adafactor& rule = ruleOf<Adafactor>(slot);
  const bool isVector = slot.states[Adafactor::kVariance];
  if (chunk.index < f.meanBlocks) {
    const int64_t matrix = (int64_t{chunk.index} * kThreads + threadIdx.x) / f.meanLanes;
    if (matrix >= f.matrices) return;
    const float* variances = static_cast<const float*>(slot.states[Adafactor::kRowVariance]);
    const double sum = sumAcross(f.meanLanes, f.rows,
                                 [&](int64_t i) { return double(variances[matrix * f.rows + i]); });
    if (threadIdx.x % f.meanLanes == 0)
      f.ofMatrices[matrix] = squareRoot(peak(sum / f.rows, rule.leastMean));
    return;
  }
  const int64_t index = (chunk.index - f.meanBlocks) * kThreads + threadIdx.x;
  if (index >= f.matrices * f.columns) return;
  if (isVector && index == 0) *f.ofRows = *f.ofMatrices = 1;
  float* sums = f.ofColumns + index / f.columns * f.bands * f.columns + index % f.columns;
  const float sum = sumAcross(1, f.bands, [&](int64_t band) { return sums[band * f.columns]; });
  float* variances = static_cast<float*>(
      slot.states[isVector ? Adafactor::kVariance : Adafactor::kColumnVariance]);
  *sums = rule.updateVariance(variances[index], sum, f.rows);
}
#endif
