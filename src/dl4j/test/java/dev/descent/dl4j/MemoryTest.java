package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.fit;
import static dev.descent.dl4j.Fixtures.gaussian;
import static dev.descent.dl4j.Fixtures.nesterov;
import static dev.descent.dl4j.Fixtures.network;
import static dev.descent.dl4j.Fixtures.perceptron;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.descent.Device;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.lang.ref.Reference;
import java.lang.reflect.Field;
import java.util.Collections;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;
import org.bytedeco.javacpp.Pointer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.platform.commons.support.ReflectionSupport;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.GradientUpdater;

class MemoryTest {
  private static final long MIB = 1 << 20;

  @Test
  void staysFlatOverTenThousandFusedSteps() {
    MultiLayerNetwork network = perceptron(DescentUpdater.of(Rule.adamW(1e-4)));
    try (FusedTraining training = FusedTraining.attach(network, b -> b.clipNorm(1))) {
      fit(network, 0, 1);
      assertFlat(i -> training.step(1 + i % 7));
    }
  }

  @Test
  void staysFlatOverTenThousandDropInSteps() {
    DescentUpdater adam = DescentUpdater.of(Rule.adam(1e-4));
    INDArray gradient = gaussian(0, 4096);
    GradientUpdater<DescentUpdater> updater =
        adam.instantiate(Nd4j.create(DataType.FLOAT, adam.stateSize(4096)), true);
    assertFlat(i -> updater.applyUpdater(gradient, i, 0));
  }

  /** The device holds each optimizer that is open, and closing one frees its memory. */
  @Test
  void freesADroppedUpdater() throws Exception {
    Device device = UpdateWriter.sharedDevice();
    Field field = device.getClass().getDeclaredField("owned");
    Map<?, ?> owned = (Map<?, ?>) ReflectionSupport.tryToReadFieldValue(field, device).get();
    Set<Object> added;
    synchronized (owned) {
      Set<Object> before = Set.copyOf(owned.keySet());
      DescentUpdater.of(Rule.sgd(1))
          .instantiate((INDArray) null, true)
          .applyUpdater(Nd4j.ones(DataType.FLOAT, 1 << 19), 0, 0);
      added = new HashSet<>(owned.keySet());
      added.removeAll(before);
    }
    assertSoonAfterCollection(
        () -> {
          synchronized (owned) {
            return Collections.disjoint(added, owned.keySet());
          }
        });
    assertThat(added).isNotEmpty();
  }

  @Test
  void freesANetworkThatIsDroppedWhileAttached() {
    Tensor average = averageOfADroppedNetwork();
    assertSoonAfterCollection(
        () -> catchThrowable(average::toFloatArray) instanceof IllegalStateException);
  }

  private static Tensor averageOfADroppedNetwork() {
    MultiLayerNetwork network = perceptron(nesterov());
    FusedTraining training = FusedTraining.attach(network, b -> b.averageWeights(0.5));
    network.getGradientsViewArray().assign(1);
    training.step(1);
    training.swapInAverage();
    try {
      Tensor average = training.state("0_W").get("average");
      assertThat(average.toFloatArray()).isNotEmpty();
      return average;
    } finally {
      Reference.reachabilityFence(training);
    }
  }

  private static void assertSoonAfterCollection(BooleanSupplier freed) {
    for (int i = 0; i < 100 && !freed.getAsBoolean(); i++) {
      System.gc();
      LockSupport.parkNanos(20_000_000);
    }
    assertThat(freed.getAsBoolean()).isTrue();
  }

  /** The bound on the process's size leaves room for the compiler, but not for a leaked state. */
  private static void assertFlat(IntConsumer step) {
    for (int i = 0; i < 2_000; i++) {
      step.accept(i);
    }
    long heap = liveHeap();
    long resident = Pointer.physicalBytes();
    for (int i = 2_000; i < 12_000; i++) {
      step.accept(i);
    }
    assertThat(liveHeap() - heap).isLessThan(MIB);
    assertThat(Pointer.physicalBytes() - resident).isLessThan(64 * MIB);
  }

  private static long liveHeap() {
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }
}
