package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.management.ThreadMXBean;
import dev.descent.DType;
import dev.descent.DeviceException;
import dev.descent.Tensor;
import java.lang.foreign.Arena;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class LaunchTest extends OnCuda {
  @Test
  void argumentsAreCopiedAtEachLaunch() {
    Tensor x = floats(0, 10, 20);
    Launch add = probe("add", x.address(), 3, 1);
    add.run(1, 32, 0);
    add.arguments().set("value", 100f);
    add.run(1, 3, 1, 0);
    add.arguments().bytes().fill((byte) 0);
    assertThat(x.toFloatArray()).containsExactly(101, 111, 121);
  }

  @Test
  void argumentsMayFillFourKilobytes() {
    Tensor sum = device.allocate(DType.I32);
    CudaKernel kernel = cuda.kernel("probe", "sum_table");
    StructType table =
        StructType.in("probe.cu", "Table").pointer("sum").array("entries", JAVA_INT, 1022);
    Launch launch = kernel.newLaunch(table);
    launch.arguments().set("sum", sum.address());
    for (int i = 0; i < 1022; i++) {
      launch.arguments().set("entries", i, i + 1);
    }
    launch.run(2, 1024, 0);
    assertThat(sum.toFloatArray()).containsExactly(1022 * 1023);
    assertThatThrownBy(() -> kernel.newLaunch(table.int32("oneMore"))).hasMessageContaining("4096");
  }

  @ParameterizedTest
  @ValueSource(ints = {32, 96, 1024})
  void barriersAndShufflesSumABlock(int threads) {
    Tensor x = floats(counting(2 * threads));
    probe("block_sum", x.address(), 0, 0).run(2, threads, 0);
    float first = threads * (threads - 1) / 2f;
    assertThat(x.slice(0, threads).toFloatArray()).containsOnly(first);
    assertThat(x.slice(threads, threads).toFloatArray()).containsOnly(first + threads * threads);
  }

  @Test
  void lanesThatHaveLeftHoldUpNoShuffle() {
    Tensor x = floats(counting(310));
    probe("quad_max", x.address(), 300, 0).run(2, 256, 0);
    float[] expected = counting(310);
    for (int i = 0; i < 300; i++) {
      expected[i] = i | 3;
    }
    assertThat(x.toFloatArray()).containsExactly(expected);
  }

  @Test
  void badLaunchesNameTheKernel() {
    Launch add = probe("add", 0, 0, 0);
    for (int[] shape : new int[][] {{0, 1, 32}, {1, 65536, 32}, {1, 1, 0}, {1, 1, 257}}) {
      assertThatThrownBy(() -> add.run(shape[0], shape[1], shape[2], 0))
          .isInstanceOf(DeviceException.class)
          .hasMessageContaining("add of probe.cu");
    }
    assertThatThrownBy(() -> cuda.kernel("probe", "absent")).hasMessageContaining("absent");
    assertThatThrownBy(() -> cuda.kernel("absent", "add")).hasMessageContaining("absent.cu");
  }

  @Test
  void aWarmLaunchAllocatesNothing() {
    Launch store = probe("store", floats(0).address(), 0, 1);
    store.run(1, 1, 0);
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = threads.getCurrentThreadAllocatedBytes();
    for (int i = 0; i < 10_000; i++) {
      store.run(1, 1, 0);
    }
    assertThat(threads.getCurrentThreadAllocatedBytes() - before).isLessThan(10_000);
  }

  @Test
  void virtualThreadsLaunchSideBySide() throws Exception {
    Callable<float[]> task =
        () -> {
          try (Tensor x = floats(0, 1);
              CudaStream stream = cuda.newStream()) {
            Launch add = probe("add", x.address(), 2, 1);
            for (int i = 0; i < 50; i++) {
              add.run(1, 2, stream.handle());
              Thread.sleep(Duration.ofNanos(1000)); // It may wake on another carrier.
            }
            assertThat(currentContext()).isZero();
            return x.toFloatArray();
          }
        };
    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (var result : threads.invokeAll(Collections.nCopies(16, task))) {
        assertThat(result.get()).containsExactly(50, 51);
      }
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void theCallersContextStaysCurrent() {
    CUcontext theirs = new CUcontext();
    try (var _ = Emulator.set(Emulator.Value.DEVICES, 2)) {
      CUdevice second = new CUdevice();
      JCudaDriver.cuDeviceGet(second, 1);
      JCudaDriver.cuDevicePrimaryCtxRetain(theirs, second);
      JCudaDriver.cuCtxPushCurrent(theirs);
      Launch add = probe("add", floats(0).address(), 1, 1);
      add.run(1, 1, 0);
      assertThatThrownBy(() -> add.run(0, 1, 0)).isInstanceOf(DeviceException.class);
      assertThat(currentContext()).isEqualTo(Handles.get(theirs)).isNotZero();
    } finally {
      JCudaDriver.cuCtxPopCurrent(theirs);
    }
  }

  @Test
  void javaReadsWhatAKernelPutsInPinnedMemory() {
    try (Arena arena = Arena.ofConfined()) {
      PinnedBuffer pinned = cuda.allocatePinned(8, arena);
      probe("store", pinned.deviceAddress(), 1, 7).run(1, 1, 0);
      cuda.synchronize(0);
      assertThat(pinned.host().toArray(JAVA_FLOAT)).containsExactly(0, 7);
    }
  }

  @Test
  void aGraphReplaysWhatWasCaptured() {
    Tensor x = floats(5, 5);
    Launch add = probe("add", x.address(), 2, 1);
    try (CudaStream stream = cuda.newStream();
        CudaGraph graph =
            CudaGraph.capture(
                stream,
                () -> {
                  assertThat(cuda.isCapturing(stream.handle())).isTrue();
                  cuda.fill(x.address(), (byte) 0, 4, stream.handle());
                  add.run(1, 2, stream.handle());
                })) {
      assertThat(cuda.isCapturing(stream.handle())).isFalse();
      assertThat(x.toFloatArray()).containsExactly(5, 5);
      add.arguments().set("value", 100f);
      graph.replay(stream.handle());
      graph.replay(stream.handle());
      assertThat(x.toFloatArray()).containsExactly(1, 7);
    }
  }

  @Test
  void anEventOrdersTwoStreams() {
    Tensor x = floats(0);
    try (CudaStream first = cuda.newStream();
        CudaStream second = cuda.newStream();
        CudaEvent stored = cuda.newEvent();
        CudaEvent added = cuda.newEvent()) {
      probe("store", x.address(), 0, 3).run(1, 1, first.handle());
      stored.mark(first.handle());
      second.waitFor(stored);
      probe("add", x.address(), 1, 1).run(1, 1, second.handle());
      added.mark(second.handle());
      assertThat(added.millisSince(stored)).isNotNegative();
      assertThat(x.toFloatArray()).containsExactly(4);
    }
  }

  @Test
  void aClosedStreamThrows() {
    CudaStream stream = cuda.newStream();
    stream.close();
    stream.close();
    assertThatThrownBy(stream::handle).isInstanceOf(IllegalStateException.class);
  }

  private static long currentContext() {
    CUcontext context = new CUcontext();
    JCudaDriver.cuCtxGetCurrent(context);
    return Handles.get(context);
  }
}
