package dev.descent.internal.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.DeviceException;
import dev.descent.Tensor;
import dev.descent.internal.device.DeviceTensor;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Matrices are written column by column. An entry of 99 is one that must not be used. */
class CublasTest extends OnCuda {
  @ParameterizedTest
  @CsvSource({"F32,false,false", "F32,true,false", "F64,false,true", "F64,true,true"})
  void gemm(DType type, boolean transposeA, boolean transposeB) {
    long a =
        (transposeA ? of(type, 1, 2, 3, 4, 5, 6) : of(type, 1, 4, 99, 2, 5, 99, 3, 6)).address();
    long b =
        (transposeB ? of(type, 1, 0, 99, 0, 1, 99, 2, 3) : of(type, 1, 0, 2, 0, 1, 3)).address();
    Tensor c = of(type, 1, 1, 1, 1);
    cuda.cublas().gemm(type, transposeA, transposeB, 2, 2, 3, 2, a, 3, b, 3, -1, c.address(), 2, 0);
    assertThat(c.toFloatArray()).containsExactly(13, 31, 21, 45);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "F64"})
  void matrixTimesVector(DType type) {
    long a = of(type, 1, 4, 2, 5, 3, 6).address();
    long x = of(type, 1, 2, 3).address();
    Tensor y = of(type, Float.NaN, Float.NaN, 1);
    cuda.cublas().gemv(type, false, 2, 3, 1, a, 2, x, 0, y.address(), 0);
    assertThat(y.toFloatArray()).containsExactly(14, 32, 1);
    cuda.cublas().gemv(type, true, 2, 3, -1, a, 2, x, 2, y.address(), 0);
    assertThat(y.toFloatArray()).containsExactly(19, 52, -13);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "F64"})
  void updatesOfLowRank(DType type) {
    long x = of(type, 1, 2, 3, 4).address();
    long y = of(type, 3, 5).address();
    Tensor a = of(type, 1, 1, 1, 1);
    cuda.cublas().ger(type, 2, 2, 2, x, y, a.address(), 2, 0);
    assertThat(a.toFloatArray()).containsExactly(7, 13, 11, 21);
    cuda.cublas().syrk(type, false, 2, 2, 1, x, 2, 2, a.address(), 2, 0);
    assertThat(a.toFloatArray()).containsExactly(24, 40, 11, 62);
    cuda.cublas().syrk(type, true, 2, 2, 2, x, 2, 0, a.address(), 2, 0);
    assertThat(a.toFloatArray()).containsExactly(10, 22, 11, 50);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "F64"})
  void triangularSolves(DType type) {
    long l = of(type, 2, 1, 99, 4).address();
    Tensor x = of(type, 8, 36);
    cuda.cublas().trsv(type, false, 2, l, 2, x.address(), 0);
    assertThat(x.toFloatArray()).containsExactly(4, 8);
    cuda.cublas().trsv(type, true, 2, l, 2, x.address(), 0);
    assertThat(x.toFloatArray()).containsExactly(1, 2);
    cuda.cublas().trsm(type, false, false, 2, 1, 8, l, 2, x.address(), 2, 0);
    assertThat(x.toFloatArray()).containsExactly(4, 3);
    cuda.cublas().trsm(type, true, true, 1, 2, 4, l, 2, x.address(), 1, 0);
    assertThat(x.toFloatArray()).containsExactly(8, 1);
  }

  @Test
  void batchedF16ProductsSumInFp32() {
    float[] ones = new float[8192];
    Arrays.fill(ones, 0, 4096, 1);
    Arrays.fill(ones, 4096, 8192, 2);
    long a = of(DType.F16, ones).address();
    Tensor c = of(DType.F16, 8, 16);
    cuda.cublas()
        .gemmBatchedF16(
            true,
            false,
            1,
            1,
            4096,
            0.5f,
            a,
            4096,
            4096,
            a,
            4096,
            4096,
            1,
            c.address(),
            1,
            1,
            2,
            0);
    // A sum of ones in fp16 would stop at 2,048.
    assertThat(c.toFloatArray()).containsExactly(2056, 8208);
  }

  /** The sum is 3 x 2⁻²⁴, but beside 1 a tensor core keeps only multiples of 2⁻²³. */
  @ParameterizedTest
  @CsvSource({"0, 4", "4, 2"})
  @NeedsCuda(emulator = true)
  void theEmulatorCanTruncateAsATensorCoreDoes(long terms, float expected) {
    long a = of(DType.F16, 1, 0x3p-12f, -1).address();
    long b = of(DType.F16, 1, 0x1p-12f, 1).address();
    Tensor c = of(DType.F16, 0);
    try (var _ = Emulator.set(Emulator.Value.TENSOR_CORE_TERMS, terms)) {
      cuda.cublas()
          .gemmBatchedF16(
              true, false, 1, 1, 3, 0x1p24f, a, 3, 3, b, 3, 3, 0, c.address(), 1, 1, 1, 0);
      assertThat(c.toFloatArray()).containsExactly(expected);
    }
  }

  @Test
  void callsWithAWorkspaceCanBeCaptured() {
    Tensor workspace = device.allocate(DType.U8, Cublas.workspaceBytes(1));
    Cublas cublas = cuda.cublas().withWorkspace(DeviceTensor.spanOf(workspace).memory());
    long x = floats(3).address();
    Tensor a = floats(0);
    try (CudaStream stream = cuda.newStream();
        CudaGraph graph =
            CudaGraph.capture(
                stream,
                () -> cublas.ger(DType.F32, 1, 1, 1, x, x, a.address(), 1, stream.handle()))) {
      graph.replay(0);
      graph.replay(0);
      assertThat(a.toFloatArray()).containsExactly(18);
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void theEmulatorRefusesToCaptureACallWithoutAWorkspace() {
    Cublas cublas = cuda.cublas();
    long x = floats(3).address();
    try (CudaStream stream = cuda.newStream()) {
      assertThatThrownBy(
              () ->
                  CudaGraph.capture(
                      stream, () -> cublas.trsv(DType.F32, false, 1, x, 1, x, stream.handle())))
          .hasMessageContaining("trsv");
    }
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "1, 16384", "257, 16448", "524288, 33554432", "1000000000000, 33554432"})
  void theWorkspaceGrowsWithTheProductUpToALimit(long elements, long bytes) {
    assertThat(Cublas.workspaceBytes(elements)).isEqualTo(bytes);
  }

  @Test
  void badCallsThrow() {
    Cublas cublas = cuda.cublas();
    long x = floats(1, 1, 1, 1).address();
    assertThatThrownBy(() -> cublas.trsv(DType.F32, false, 2, x, 1, x, 0))
        .isInstanceOf(DeviceException.class)
        .hasMessageContaining("trsv")
        .hasMessageContaining("INVALID_VALUE");
    assertThatThrownBy(() -> cublas.trsv(DType.F16, false, 1, x, 1, x, 0))
        .hasMessageContaining("F32 or F64");
    device.close();
    assertThatThrownBy(() -> cublas.trsv(DType.F32, false, 1, x, 1, x, 0))
        .isInstanceOf(IllegalStateException.class);
  }

  private Tensor of(DType type, float... values) {
    Tensor tensor = device.allocate(type, values.length);
    tensor.copyFrom(values);
    return tensor;
  }
}
