// Naive versions of the cuBLAS calls in Cublas.java. They run in stream order, check their ranges,
// and touch only the triangle that cuBLAS would: always the lower one here.
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

struct Handle {
  void* stream;
  bool hasWorkspace;
};

struct Half {
  uint16_t bits;
  Half(float x) : bits(_cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT)) {}
  operator float() const { return _cvtsh_ss(bits); }
};

// A strided view, which makes transposes and vectors free.
template <class T>
struct Matrix {
  T* data;
  int64_t rows, columns, rowStep, columnStep;

  T& operator()(int64_t i, int64_t j) const { return data[i * rowStep + j * columnStep]; }
  Matrix transposed(bool yes = true) const {
    return yes ? Matrix{data, columns, rows, columnStep, rowStep} : *this;
  }
};

// The column-major matrix at `data`, or its transpose; either way `rows` x `columns`.
template <class T>
Matrix<T> matrix(T* data, int rows, int columns, int leading, int transpose = 0) {
  if (transpose) return matrix(data, columns, rows, leading).transposed();
  require(rows >= 0 && columns >= 0 && leading >= std::max(1, rows), kInvalidValue, "bad extents");
  require(uintptr_t(data) % sizeof(T) == 0, kInvalidValue, "misaligned address");
  if (rows && columns) requireDeviceRange(data, ((columns - 1L) * leading + rows) * sizeof(T));
  return {data, rows, columns, 1, leading};
}

template <class T>
Matrix<T> vector(T* data, int size, int step) {
  return matrix(data, size, 1, step, 1);
}

enum Part { kWhole, kLower };

// Cuts x towards zero, to the 24 bits that fp32 gives a number of the size `largest`.
double truncateBeside(double x, double largest) {
  if (largest == 0 || !std::isfinite(largest)) return x;
  const double unit = std::ldexp(1, std::ilogb(largest) - 23);
  return std::trunc(x / unit) * unit;
}

// Element (i, j) of a b, as a tensor core sums it: a few exact products at a time, all aligned to
// the largest and truncated. Real ones keep a bit or two more than this, so it errs on the bad
// side.
template <class T>
float tensorCoreSum(Matrix<T> a, Matrix<T> b, int64_t i, int64_t j) {
  double sum = 0;
  for (int64_t first = 0; first < a.columns; first += values.tensorCoreTerms) {
    const int64_t end = std::min(first + values.tensorCoreTerms, a.columns);
    const auto product = [&](int64_t k) { return double{a(i, k)} * b(k, j); };
    double largest = std::abs(sum);
    for (int64_t k = first; k < end; k++) largest = std::max(largest, std::abs(product(k)));
    sum = truncateBeside(sum, largest);
    for (int64_t k = first; k < end; k++) sum += truncateBeside(product(k), largest);
    sum = truncateBeside(sum, std::abs(sum));
  }
  return sum;
}

// c = alpha a b + beta c, summed in S. With beta 0, c is not read.
template <class S, class T>
void multiply(S alpha, Matrix<T> a, Matrix<T> b, S beta, Matrix<T> c, Part part = kWhole) {
  std::vector<S> packed(a.rows * a.columns), sums(c.rows);
  for (int64_t k = 0; k < a.columns; k++) {
    for (int64_t i = 0; i < a.rows; i++) packed[k * a.rows + i] = a(i, k);
  }
  for (int64_t j = 0; j < c.columns; j++) {
    const int64_t first = part == kLower ? j : 0;
    std::fill(sums.begin(), sums.end(), 0);
    for (int64_t k = 0; k < a.columns; k++) {
      const S factor = b(k, j);
      for (int64_t i = first; i < c.rows; i++) sums[i] += packed[k * a.rows + i] * factor;
    }
    for (int64_t i = first; i < c.rows; i++) {
      if (sizeof(T) == 2 && values.tensorCoreTerms > 0) sums[i] = tensorCoreSum(a, b, i, j);
      c(i, j) = alpha * sums[i] + (beta == 0 ? 0 : beta * c(i, j));
    }
  }
}

// b = alpha l⁻¹ b, or alpha l⁻ᵀ b.
template <class T>
void solve(T alpha, Matrix<T> l, bool transpose, Matrix<T> b) {
  const Matrix<T> a = l.transposed(transpose);
  const auto row = [&](int64_t step) { return transpose ? a.rows - 1 - step : step; };
  for (int64_t j = 0; j < b.columns; j++) {
    for (int64_t step = 0; step < a.rows; step++) {
      const int64_t i = row(step);
      T rest = alpha * b(i, j);
      for (int64_t k = 0; k < step; k++) rest -= a(i, row(k)) * b(row(k), j);
      b(i, j) = rest / a(i, i);
    }
  }
}

int status(int code) { return code == 0 ? 0 : code == kInvalidValue ? 7 : 13; }

// `prepare` checks and copies the arguments now, and returns the work to defer.
template <class Prepare>
int submit(Handle* handle, bool supported, Prepare prepare) {
  constexpr int kNotSupported = 15;
  if (!supported) return kNotSupported;
  return status(callInContext([&] {
    if (!handle->hasWorkspace) forbidDuringCapture("allocating cuBLAS's workspace");
    enqueueLaunch(handle->stream, prepare());
  }));
}

}  // namespace

API cublasCreate_v2(Handle** handle) {
  return status(callInContext([&] {
    forbidDuringCapture("creating a cuBLAS handle");
    *handle = new Handle{};
  }));
}

API cublasDestroy_v2(Handle* handle) {
  return status(callInContext([&] { delete handle; }));
}

// As in cuBLAS, this also drops the caller's workspace.
API cublasSetStream_v2(Handle* handle, void* stream) { return *handle = {stream, false}, 0; }

API cublasSetWorkspace_v2(Handle* handle, void* workspace, size_t bytes) {
  return status(callInContext([&] {
    require(uintptr_t(workspace) % 256 == 0, kInvalidValue, "misaligned address");
    requireDeviceRange(workspace, bytes);
    handle->hasWorkspace = true;
  }));
}

API cublasSetMathMode(Handle*, int) { return 0; }

API cublasGemmStridedBatchedEx(Handle* h, int ta, int tb, int m, int n, int k, float* alpha,
                               Half* a, int typeA, int lda, int64_t strideA, Half* b, int typeB,
                               int ldb, int64_t strideB, float* beta, Half* c, int typeC, int ldc,
                               int64_t strideC, int batch, int compute, int) {
  constexpr int kF16 = 2, kCompute32 = 68;
  return submit(h, typeA == kF16 && typeB == kF16 && typeC == kF16 && compute == kCompute32, [&] {
    std::vector<Work> products;
    for (int i = 0; i < batch; i++) {
      products.push_back(std::bind(multiply<float, Half>, *alpha,
                                   matrix(a + i * strideA, m, k, lda, ta),
                                   matrix(b + i * strideB, k, n, ldb, tb), *beta,
                                   matrix(c + i * strideC, m, n, ldc), kWhole));
    }
    return [products] {
      for (const Work& product : products) product();
    };
  });
}

// `upper` and `unit` are cuBLAS's fill mode and diagonal type; only 0 is emulated.
#define ROUTINES(X, T)                                                                             \
  API cublas##X##gemm_v2(Handle* h, int ta, int tb, int m, int n, int k, T* alpha, T* a, int lda,  \
                         T* b, int ldb, T* beta, T* c, int ldc) {                                  \
    return submit(h, true, [&] {                                                                   \
      return std::bind(multiply<T, T>, *alpha, matrix(a, m, k, lda, ta), matrix(b, k, n, ldb, tb), \
                       *beta, matrix(c, m, n, ldc), kWhole);                                       \
    });                                                                                            \
  }                                                                                                \
  API cublas##X##gemv_v2(Handle* h, int ta, int m, int n, T* alpha, T* a, int lda, T* x, int incx, \
                         T* beta, T* y, int incy) {                                                \
    return submit(h, true, [&] {                                                                   \
      const Matrix<T> op = matrix(a, m, n, lda).transposed(ta);                                    \
      return std::bind(multiply<T, T>, *alpha, op, vector(x, op.columns, incx), *beta,             \
                       vector(y, op.rows, incy), kWhole);                                          \
    });                                                                                            \
  }                                                                                                \
  API cublas##X##ger_v2(Handle* h, int m, int n, T* alpha, T* x, int incx, T* y, int incy, T* a,   \
                        int lda) {                                                                 \
    return submit(h, true, [&] {                                                                   \
      return std::bind(multiply<T, T>, *alpha, vector(x, m, incx),                                 \
                       vector(y, n, incy).transposed(), 1, matrix(a, m, n, lda), kWhole);          \
    });                                                                                            \
  }                                                                                                \
  API cublas##X##syrk_v2(Handle* h, int upper, int ta, int n, int k, T* alpha, T* a, int lda,      \
                         T* beta, T* c, int ldc) {                                                 \
    return submit(h, !upper, [&] {                                                                 \
      const Matrix<T> op = matrix(a, n, k, lda, ta);                                               \
      return std::bind(multiply<T, T>, *alpha, op, op.transposed(), *beta, matrix(c, n, n, ldc),   \
                       kLower);                                                                    \
    });                                                                                            \
  }                                                                                                \
  API cublas##X##trsv_v2(Handle* h, int upper, int ta, int unit, int n, T* a, int lda, T* x,       \
                         int incx) {                                                               \
    return submit(h, !upper && !unit, [&] {                                                        \
      return std::bind(solve<T>, 1, matrix(a, n, n, lda), ta, vector(x, n, incx));                 \
    });                                                                                            \
  }                                                                                                \
  API cublas##X##trsm_v2(Handle* h, int right, int upper, int ta, int unit, int m, int n,          \
                         T* alpha, T* a, int lda, T* b, int ldb) {                                 \
    return submit(h, !upper && !unit, [&] {                                                        \
      const int order = right ? n : m;                                                             \
      return std::bind(solve<T>, *alpha, matrix(a, order, order, lda), !ta != !right,              \
                       matrix(b, m, n, ldb).transposed(right));                                    \
    });                                                                                            \
  }

ROUTINES(S, float)
ROUTINES(D, double)

}  // namespace emulator
