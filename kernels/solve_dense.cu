// The solvers' element-wise functions, and what they need of dense matrices that cuBLAS lacks.
#include "platform.cuh"

constexpr int kThreads = 128;
constexpr int kTile = 32;

// The list of dev.descent.internal.solve.Operation, which describes each.
enum Operation : int64_t {
  kFill,
  kCopy,
  kAddScaled,
  kMultiply,
  kDivide,
  kReciprocal,
  kMagnitude,
  kHypot,
  kRandom,
  kEquilibrate,
  kClamp,
  kSelect,
  kCanDescend,
  kL1Slope,
  kOrthantLower,
  kOrthantUpper,
  kBreakpoint
};

// Strides count elements: n + 1 walks a diagonal.
struct MapArgs {
  Operation operation;
  int64_t size;
  void* out;
  int64_t outStride;
  const void* u;
  int64_t uStride;
  const void* v;
  const void* w;
  const void* z;
  double a;
};

__device__ inline double clampTo(double value, double lower, double upper) {
  return value <= lower ? lower : value >= upper ? upper : value;
}

__device__ inline bool isBlocked(double slope, double x, double lower, double upper) {
  return lower == upper || (x <= lower && slope > 0) || (x >= upper && slope < 0);
}

// Hashes with the mixing function of SplitMix64.
__device__ inline double hashed(uint64_t index, uint64_t seed) {
  uint64_t bits = (index + (seed << 40) + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  const double size = 0.75 + double((bits >> 40) & 0xffff) * 0x1p-17;
  return bits >> 63 ? -size : size;
}

__device__ inline double apply(Operation operation, double a, double u, double v, double w,
                               double z, int64_t index) {
  // clang-format off
  switch (operation) {
    case kFill:         return a;
    case kCopy:         return u;
    case kAddScaled:    return u + a * v;
    case kMultiply:     return u * v;
    case kDivide:       return u == 0 ? 0 : u / v;
    case kReciprocal:   return u == 0 ? 0 : a / u;
    case kMagnitude:    return u == 0 ? a : fabs(u);
    case kHypot:        return sqrt(u * u + (a * v) * (a * v));
    case kRandom:       return u * hashed(index, uint64_t(a));
    case kEquilibrate:  return v == 0 ? u : u * clampTo(sqrt(a / v), 0, 1e4);
    case kClamp:        return clampTo(u, v, w);
    case kSelect:       return u != 0 ? v : w;
    case kCanDescend:   return isBlocked(a * u, v, w, z) ? 0 : 1;
    case kL1Slope:      return u == 0 ? clampTo(-v, -w, w) : u < 0 ? -w : w;
    case kOrthantLower: return v > -w && u < 0 ? 0 : u;
    case kOrthantUpper: return v < w && u > 0 ? 0 : u;
    case kBreakpoint:   return u == 0 ? 0 : u / ((u < 0 ? w : z) - v);
  }
  // clang-format on
  return 0;
}

template <class T>
__device__ void map(const MapArgs& args) {
  const auto at = [](const void* vector, int64_t i) { return static_cast<const T*>(vector)[i]; };
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < args.size;
       i += int64_t{gridDim.x} * blockDim.x) {
    static_cast<T*>(args.out)[i * args.outStride] =
        T(apply(args.operation, args.a, at(args.u, i * args.uStride), at(args.v, i), at(args.w, i),
                at(args.z, i), i));
  }
}

struct SquareArgs {
  void* matrix;  // Column-major, as cuBLAS wants it.
  int64_t leading;
  int64_t size;
  const void* rowMajor;
  double* failed;
};

// Copies the lower triangle of `rowMajor` to that of `matrix`. Each block takes a column.
template <class T>
__device__ void lower(const SquareArgs& args) {
  const int64_t j = blockIdx.x;
  for (int64_t i = j + threadIdx.x; i < args.size; i += blockDim.x) {
    static_cast<T*>(args.matrix)[j * args.leading + i] =
        static_cast<const T*>(args.rowMajor)[i * args.leading + j];
  }
}

// Replaces a diagonal tile with its Cholesky factor, one thread to a row, and sets `failed` if a
// pivot is not finite and positive.
template <class T>
__device__ void factor(const SquareArgs& args) {
  __shared__ T tile[kTile][kTile + 1];
  __shared__ T pivot;
  const int i = threadIdx.x;
  const int size = args.size;
  T* row = static_cast<T*>(args.matrix) + i;
  for (int j = 0; j < size; j++) {
    const bool inside = j <= i && i < size;
    T rest = inside ? row[j * args.leading] : 0;
    for (int k = 0; inside && k < j; k++) rest -= tile[i][k] * tile[j][k];
    if (i == j) {
      if (!(rest > 0 && rest - rest == 0)) *args.failed = 1;
      pivot = T(sqrt(double{rest}));
    }
    __syncthreads();
    if (inside) row[j * args.leading] = tile[i][j] = i == j ? pivot : rest / pivot;
    __syncthreads();
  }
}

DESCENT_KERNEL(map_F32, kThreads, MapArgs) { map<float>(args); }
DESCENT_KERNEL(map_F64, kThreads, MapArgs) { map<double>(args); }
DESCENT_KERNEL(lower_F32, kThreads, SquareArgs) { lower<float>(args); }
DESCENT_KERNEL(lower_F64, kThreads, SquareArgs) { lower<double>(args); }
DESCENT_KERNEL(factor_F32, kTile, SquareArgs) { factor<float>(args); }
DESCENT_KERNEL(factor_F64, kTile, SquareArgs) { factor<double>(args); }
