package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SegmentAllocator;
import java.lang.foreign.ValueLayout;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class MemoryTest {
  /** Fields of glibc's mallinfo2: the bytes in use in large blocks, and in the others. */
  private static final int MAPPED = 4;

  private static final int SMALL = 7;

  private final DescentOptimizer adam = DescentOptimizer.of(Rule.adam(1e-3));

  /**
   * The compiler's own allocations come and go, so this takes the calmer stretches of the run. One
   * leaked handle in each step would add 1,600 bytes to every stretch.
   */
  @ParameterizedTest
  @EnumSource
  @EnabledOnOs(OS.LINUX)
  void staysFlatOverTenThousandSteps(Route route) throws Throwable {
    try (Bowl bowl = new Bowl().with("a", 20).with("b", 1)) {
      bowl.train(route, adam).step("a", "b");
      int arrays = bowl.model.getNDManager().getManagedArrays().size();
      long state = adam.stateBytes();
      long heap = heapBytes();
      long[] growth = new long[200];
      for (int stretch = 0; stretch < growth.length; stretch++) {
        long before = mallocBytes(MAPPED) + mallocBytes(SMALL);
        for (int step = 0; step < 50; step++) {
          bowl.backward("a", a -> a.add(bowl.array("b")));
          bowl.step();
        }
        growth[stretch] = Math.abs(mallocBytes(MAPPED) + mallocBytes(SMALL) - before);
      }
      Arrays.sort(growth);
      assertThat(growth[growth.length / 10]).as(Arrays.toString(growth)).isLessThan(800);
      assertThat(heapBytes() - heap).isLessThan(400_000);
      assertThat(bowl.model.getNDManager().getManagedArrays()).hasSize(arrays);
      assertThat(adam.stateBytes()).isEqualTo(state);
    }
  }

  @ParameterizedTest
  @EnumSource
  @EnabledOnOs(OS.LINUX)
  void closingTheModelFreesTheWeightsAndTheState(Route route) throws Throwable {
    long before = mallocBytes(MAPPED);
    try (Bowl bowl = new Bowl().with("a", m -> m.ones(new Shape(1 << 20, 16)))) {
      bowl.train(route, adam).backward("a", ParametersTest.rows(3));
      bowl.step();
      assertThat(adam.stateBytes()).isGreaterThanOrEqualTo(128 << 20);
    }
    assertThat(mallocBytes(MAPPED) - before).isLessThan(48 << 20);
  }

  @ParameterizedTest
  @EnumSource
  void aClosedArrayThrows(Route route) {
    try (Bowl bowl = new Bowl().with("a", 3).with("gone", 3).train(route, adam)) {
      bowl.step("a", "gone");
      bowl.array("gone").close();
      assertThatIllegalStateException()
          .isThrownBy(() -> bowl.step("a"))
          .withMessageContaining(route == Route.FUSED ? "'gone'" : "");
    }
  }

  @ParameterizedTest
  @EnumSource
  void aClosedModelOrOptimizerThrows(Route route) {
    try (Bowl bowl = new Bowl().with("a", 3).train(route, adam)) {
      bowl.step("a");
      bowl.model.close();
      assertThatIllegalStateException().isThrownBy(bowl::step);
    }
    DescentOptimizer other = DescentOptimizer.of(Rule.sgd(1));
    try (Bowl bowl = new Bowl().with("a", 3).train(route, other)) {
      bowl.step("a");
      other.close();
      assertThatThrownBy(() -> bowl.step("a")).hasMessageContaining("closed");
    }
  }

  @ParameterizedTest
  @EnumSource
  void aScopeAroundAStepClosesNothingOfOurs(Route route) {
    try (Bowl bowl = new Bowl().with("a", m -> m.create(1f))) {
      bowl.train(route, DescentOptimizer.of(Rule.sgd(0.5)));
      for (int step = 0; step < 2; step++) {
        try (NDScope _ = new NDScope()) {
          bowl.step("a");
        }
      }
      assertThat(bowl.values("a")).containsExactly(0.25f);
    }
  }

  /** What lets another thread close an array while a step runs. */
  @Test
  void theMemoryOutlivesItsArray() {
    try (Bowl bowl = new Bowl();
        DjlDevice device = DjlDevice.open(Device.cpu())) {
      NDArray own = bowl.model.getNDManager().ones(new Shape(16 << 20));
      WeakReference<ByteBuffer> buffer = fromBuffer(bowl);
      try (DjlParameter first = new DjlParameter("own", own, () -> true, device);
          DjlParameter second = new DjlParameter("lent", bowl.array("lent"), () -> true, device)) {
        Tensor ones = first.weight();
        Tensor seven = second.weight();
        bowl.model.close();
        heapBytes();
        assertThat(buffer.get()).isNotNull();
        assertThat(ones.slice(12345, 1).toFloatArray()).containsOnly(1);
        assertThat(seven.toFloatArray()).containsOnly(7);
      }
    }
  }

  @Test
  void withoutAModelItServesSeveralAndOutlivesThem() {
    DescentOptimizer shared = DescentOptimizer.of(Rule.momentum(0.5).withMomentum(0.5));
    try (Bowl second = new Bowl().with("a", m -> m.create(1f)).train(Route.DROP_IN, shared)) {
      try (Bowl first = new Bowl().with("a", 3).train(Route.DROP_IN, shared)) {
        first.step("a");
        second.step("a");
      }
      second.step("a");
      assertThat(second.values("a")).containsExactly(0);
    }
    assertThat(shared.stateBytes()).isZero();
  }

  private static WeakReference<ByteBuffer> fromBuffer(Bowl bowl) {
    ByteBuffer buffer = bowl.model.getNDManager().allocateDirect(4).putFloat(0, 7);
    bowl.with("lent", m -> m.create(buffer, new Shape(1), DataType.FLOAT32));
    return new WeakReference<>(buffer);
  }

  private static long heapBytes() {
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }

  private static long mallocBytes(int field) throws Throwable {
    Linker linker = Linker.nativeLinker();
    MemoryLayout fields =
        MemoryLayout.structLayout(MemoryLayout.sequenceLayout(10, ValueLayout.JAVA_LONG));
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment info =
          (MemorySegment)
              linker
                  .downcallHandle(
                      linker.defaultLookup().findOrThrow("mallinfo2"),
                      FunctionDescriptor.of(fields))
                  .invokeExact((SegmentAllocator) arena);
      return info.getAtIndex(ValueLayout.JAVA_LONG, field);
    }
  }
}
