package dev.descent.internal.cuda;

import static jcuda.cudaDataType.CUDA_R_16F;

import dev.descent.DType;
import java.lang.foreign.MemorySegment;
import jcuda.Pointer;
import jcuda.jcublas.cublasComputeType;
import jcuda.jcublas.cublasDiagType;
import jcuda.jcublas.cublasFillMode;
import jcuda.jcublas.cublasGemmAlgo;
import jcuda.jcublas.cublasOperation;
import jcuda.jcublas.cublasSideMode;

/**
 * Matrix routines on raw device addresses, queued on the caller's stream from any thread.
 *
 * <p>As in BLAS, matrices are column-major, so a row-major matrix reads as its transpose. Symmetric
 * and triangular matrices use their lower triangle alone. Vectors are contiguous, and {@code type}
 * is F32 or F64. A new routine also goes into the emulator.
 */
public final class Cublas {
  private static final int LOWER = cublasFillMode.CUBLAS_FILL_MODE_LOWER;
  private static final int NON_UNIT = cublasDiagType.CUBLAS_DIAG_NON_UNIT;

  /** What NVIDIA's manual gives as enough for every routine to run. */
  private static final long LEAST_WORKSPACE_BYTES = 16 << 10;

  /** What it recommends from the H100 on. */
  private static final long MOST_WORKSPACE_BYTES = 32 << 20;

  private final CublasSession session;
  private final MemorySegment workspace;

  Cublas(CublasSession session, MemorySegment workspace) {
    this.session = session;
    this.workspace = workspace;
  }

  /** Returns a workspace's size for fp16 products whose largest result has so many elements. */
  public static long workspaceBytes(long elements) {
    // Room to split each sum into 16 parts in fp32.
    long partialSums = 16 * Float.BYTES * Math.min(elements, MOST_WORKSPACE_BYTES);
    return elements == 0 ? 0 : Math.clamp(partialSums, LEAST_WORKSPACE_BYTES, MOST_WORKSPACE_BYTES);
  }

  /**
   * Returns the same routines with working memory of the caller's, which calls in a graph capture
   * need: cuBLAS would otherwise allocate its own. Calls that share it must not run at once.
   */
  public Cublas withWorkspace(MemorySegment workspace) {
    return new Cublas(session, workspace);
  }

  /** C = α op(A) op(B) + β C, where op(A) is m x k and op(B) is k x n. */
  public void gemm(
      DType type,
      boolean transposeA,
      boolean transposeB,
      int m,
      int n,
      int k,
      double alpha,
      long a,
      int lda,
      long b,
      int ldb,
      double beta,
      long c,
      int ldc,
      long stream) {
    Pointer scale = scalar(type, alpha);
    Pointer keep = scalar(type, beta);
    call(
        routine(type, "gemm"),
        stream,
        op(transposeA),
        op(transposeB),
        m,
        n,
        k,
        scale,
        at(a),
        lda,
        at(b),
        ldb,
        keep,
        at(c),
        ldc);
  }

  /**
   * Does {@code batch} products as {@link #gemm} does, in fp16 with fp32 sums. Strides count
   * elements.
   */
  public void gemmBatchedF16(
      boolean transposeA,
      boolean transposeB,
      int m,
      int n,
      int k,
      float alpha,
      long a,
      int lda,
      long strideA,
      long b,
      int ldb,
      long strideB,
      float beta,
      long c,
      int ldc,
      long strideC,
      int batch,
      long stream) {
    Pointer scale = scalar(DType.F32, alpha);
    Pointer keep = scalar(DType.F32, beta);
    call(
        "cublasGemmStridedBatchedEx_new",
        stream,
        op(transposeA),
        op(transposeB),
        m,
        n,
        k,
        scale,
        at(a),
        CUDA_R_16F,
        lda,
        strideA,
        at(b),
        CUDA_R_16F,
        ldb,
        strideB,
        keep,
        at(c),
        CUDA_R_16F,
        ldc,
        strideC,
        batch,
        cublasComputeType.CUBLAS_COMPUTE_32F,
        cublasGemmAlgo.CUBLAS_GEMM_DEFAULT);
  }

  /** y = α op(A) x + β y, where A is m x n. */
  public void gemv(
      DType type,
      boolean transpose,
      int m,
      int n,
      double alpha,
      long a,
      int lda,
      long x,
      double beta,
      long y,
      long stream) {
    Pointer scale = scalar(type, alpha);
    Pointer keep = scalar(type, beta);
    call(
        routine(type, "gemv"),
        stream,
        op(transpose),
        m,
        n,
        scale,
        at(a),
        lda,
        at(x),
        1,
        keep,
        at(y),
        1);
  }

  /** A += α x yᵀ, where A is m x n. */
  public void ger(
      DType type, int m, int n, double alpha, long x, long y, long a, int lda, long stream) {
    Pointer scale = scalar(type, alpha);
    call(routine(type, "ger"), stream, m, n, scale, at(x), 1, at(y), 1, at(a), lda);
  }

  /** C = α op(A) op(A)ᵀ + β C, for symmetric C, where op(A) is n x k. */
  public void syrk(
      DType type,
      boolean transpose,
      int n,
      int k,
      double alpha,
      long a,
      int lda,
      double beta,
      long c,
      int ldc,
      long stream) {
    Pointer scale = scalar(type, alpha);
    Pointer keep = scalar(type, beta);
    call(
        routine(type, "syrk"),
        stream,
        LOWER,
        op(transpose),
        n,
        k,
        scale,
        at(a),
        lda,
        keep,
        at(c),
        ldc);
  }

  /** x = op(L)⁻¹ x, for triangular L. */
  public void trsv(DType type, boolean transpose, int n, long l, int ldl, long x, long stream) {
    call(routine(type, "trsv"), stream, LOWER, op(transpose), NON_UNIT, n, at(l), ldl, at(x), 1);
  }

  /** B = α op(L)⁻¹ B, or on the right α B op(L)⁻¹, for triangular L, where B is m x n. */
  public void trsm(
      DType type,
      boolean right,
      boolean transpose,
      int m,
      int n,
      double alpha,
      long l,
      int ldl,
      long b,
      int ldb,
      long stream) {
    Pointer scale = scalar(type, alpha);
    call(
        routine(type, "trsm"),
        stream,
        side(right),
        LOWER,
        op(transpose),
        NON_UNIT,
        m,
        n,
        scale,
        at(l),
        ldl,
        at(b),
        ldb);
  }

  void close() {
    session.close();
  }

  private void call(String routine, long stream, Object... arguments) {
    session.call(routine, stream, workspace, arguments);
  }

  private static String routine(DType type, String name) {
    return (isDouble(type) ? "cublasD" : "cublasS") + name;
  }

  private static boolean isDouble(DType type) {
    if (type != DType.F32 && type != DType.F64) {
      throw new IllegalArgumentException("The type is " + type + "; it must be F32 or F64");
    }
    return type == DType.F64;
  }

  private static Pointer scalar(DType type, double value) {
    return isDouble(type)
        ? Pointer.to(new double[] {value})
        : Pointer.to(new float[] {(float) value});
  }

  private static Pointer at(long address) {
    return Handles.pointer(address);
  }

  private static int op(boolean transpose) {
    return transpose ? cublasOperation.CUBLAS_OP_T : cublasOperation.CUBLAS_OP_N;
  }

  private static int side(boolean right) {
    return right ? cublasSideMode.CUBLAS_SIDE_RIGHT : cublasSideMode.CUBLAS_SIDE_LEFT;
  }
}
