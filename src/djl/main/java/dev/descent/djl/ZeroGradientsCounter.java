package dev.descent.djl;

import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.Shape;
import ai.djl.pytorch.engine.PtEngine;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtNDManager;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Counts the calls of {@code GradientCollector.zeroGradients()}. That method calls {@code
 * hasGradient()} on every array of every manager, so this class is a dummy array that counts those
 * calls.
 */
final class ZeroGradientsCounter extends PtNDArray {
  private static final AtomicLong CALLS = new AtomicLong();

  static {
    NDManager manager = NDManager.newBaseManager(ai.djl.Device.cpu(), PtEngine.ENGINE_NAME);
    ZeroGradientsCounter counter = new ZeroGradientsCounter((PtNDManager) manager);
    NDScope.unregister(counter);
    manager.attachInternal(NDManager.nextUid(), counter);
  }

  private ZeroGradientsCounter(PtNDManager manager) {
    super(manager, new String[0], new Shape(0)); // An array of strings has no native memory.
  }

  /**
   * Returns the calls so far. Other code that calls {@code hasGradient()} on every array is counted
   * too.
   */
  static long calls() {
    return CALLS.get();
  }

  @Override
  public boolean hasGradient() {
    CALLS.incrementAndGet();
    return false;
  }
}
