package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_CONTEXT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.internal.cuda.Emulator.Counts;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The emulator catches the faults that it promises to. */
@NeedsCuda(emulator = true)
class EmulatorTest extends OnCuda {
  @Test
  void itSaysWhatItIs() {
    assertThat(device).hasToString("cuda:0 (CUDA emulator, not a GPU)");
  }

  @Test
  void freshMemoryHoldsNan() {
    Context context = Gpu.open(0).context();
    CUdeviceptr raw = new CUdeviceptr();
    context.call("cuMemAlloc", () -> JCudaDriver.cuMemAlloc(raw, 16));
    for (DType type : List.of(DType.F32, DType.F64, DType.BF16, DType.F16)) {
      Tensor fresh = device.wrap(MemorySegment.ofAddress(Handles.get(raw)), type, 2);
      assertThat(fresh.toFloatArray()[1]).isNaN();
    }
    context.call("cuMemFree", () -> JCudaDriver.cuMemFree(raw));
  }

  @ParameterizedTest
  @CsvSource({
    "store, 8, 1, wrote past an allocation of 32 bytes",
    "store, -1, 1, wrote before",
    "store, 1000000000000, 1, store: illegal address",
    "add, 9, 9, wrote past",
    "load_vector, 2, 1, load_vector: misaligned address",
    "store_pair, 1, 1, store_pair: misaligned address",
    "deadlock, 0, 32, deadlock"
  })
  void theNextWaitReportsAFault(String kernel, long index, int threads, String message) {
    probe(kernel, floats(counting(8)).address(), index, 1).run(1, threads, 0);
    assertThatThrownBy(device::synchronize).hasMessageContaining(message);
  }

  @Test
  void aReadPastTheEndGivesNan() {
    Tensor x = floats(counting(8));
    probe("load_vector", x.address(), 4, 0).run(1, 1, 0);
    assertThat(x.toFloatArray()[0]).isEqualTo(7);
    probe("load_vector", x.address(), 8, 0).run(1, 1, 0);
    assertThat(x.toFloatArray()[0]).isNaN();
  }

  @Test
  void aCallWithoutAContextFails() {
    assertThat(JCudaDriver.cuMemAlloc(new CUdeviceptr(), 4)).isEqualTo(CUDA_ERROR_INVALID_CONTEXT);
  }

  @Test
  void argumentsOfTheWrongSizeFail() {
    assertThatThrownBy(
            () -> cuda.kernel("probe", "add").newLaunch(PROBE_ARGS.int64("more")).run(1, 1, 0))
        .hasMessageContaining("add takes 24 bytes, not 32");
  }

  @Test
  void workRunsOnlyWhenItsStreamIsWaitedFor() {
    try (Arena arena = Arena.ofConfined();
        CudaStream stream = cuda.newStream()) {
      PinnedBuffer pinned = cuda.allocatePinned(8, arena);
      probe("store", pinned.deviceAddress(), 0, 1).run(1, 1, 0);
      probe("store", pinned.deviceAddress(), 1, 2).run(1, 1, stream.handle());
      assertThat(pinned.host().toArray(JAVA_FLOAT)).containsExactly(0, 0);
      stream.synchronize();
      assertThat(pinned.host().toArray(JAVA_FLOAT)).containsExactly(0, 2);
      assertThat(Emulator.count(Emulator::catchUp).waits()).isZero();
      assertThat(pinned.host().toArray(JAVA_FLOAT)).containsExactly(1, 2);
    }
  }

  @Test
  void aCaptureAllowsNoWaitOrAllocation() {
    try (CudaStream stream = cuda.newStream()) {
      assertThatThrownBy(() -> CudaGraph.capture(stream, device::synchronize))
          .hasMessageContaining("a wait during stream capture");
      assertThatThrownBy(() -> CudaGraph.capture(stream, () -> floats(1)))
          .hasMessageContaining("an allocation during stream capture");
      assertThat(cuda.isCapturing(stream.handle())).isFalse();
    }
  }

  @Test
  void itCountsWhatTheHostAsksFor() {
    Tensor x = floats(1);
    Launch add = probe("add", x.address(), 1, 1);
    assertThat(Emulator.count(() -> add.run(1, 1, 0))).isEqualTo(new Counts(1, 0, 0, 0));
    assertThat(Emulator.count(() -> device.allocate(DType.F32))).isEqualTo(new Counts(0, 1, 1, 1));
    long loads = Emulator.get(Emulator.Value.MODULE_LOADS);
    cuda.kernel("probe", "store");
    assertThat(Emulator.get(Emulator.Value.MODULE_LOADS)).isEqualTo(loads);
  }
}
