package dev.descent.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDScope;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.jni.JniUtils;
import dev.descent.Tensor;
import dev.descent.adapter.Gradient;
import dev.descent.djl.LibTorch.Operator;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * One weight's autograd gradient, and whether backward has written it since the last step. DJL
 * cannot set a gradient to None, so this uses the tensor's version counter: PyTorch increments it
 * on each in-place change, and Descent's zeroing does not.
 *
 * <p>The first gradient that autograd gives a weight may be a view. After {@code concat} several
 * share one counter, and after {@code a.reshape(n).add(b.reshape(n))} two share their memory. So it
 * is replaced, once, by a copy that has both to itself.
 */
final class AccumulatedGradient implements AutoCloseable {
  /**
   * A gradient's identity and version at one moment, and the number of {@code zeroGradients()}
   * calls so far.
   */
  private record Snapshot(long identity, long address, long version, long zeroings) {}

  /** How many objects hold each gradient, by its identity. One that is held is a copy already. */
  private static final Map<Long, Integer> HOLDERS = new ConcurrentHashMap<>();

  private static final MemorySegment ZEROS = MemorySegment.ofArray(new byte[1 << 14]);

  private final String name;
  private final PtNDArray weight;
  private final DjlDevice device;

  /** How many of DJL's arrays share the weight. {@code zeroGradients()} visits each. */
  int arrays = 1;

  /** Null until a backward pass has reached the weight. */
  private @Nullable TorchTensor tensor;

  private long identity;
  private boolean sparse;
  private @Nullable GradientMemory memory;
  private long memoryAddress;
  private @Nullable Snapshot latest;
  private @Nullable Snapshot zeroed;

  AccumulatedGradient(String name, PtNDArray weight, DjlDevice device) {
    this.name = name;
    this.weight = weight;
    this.device = device;
  }

  /** Returns the gradient, or null if nothing has written it since the last step. */
  @Nullable Gradient get() {
    return isNew() ? view() : null;
  }

  /** Returns whether the gradient has changed since it was last zeroed, other than by zeroing. */
  boolean isNew() {
    return hasNewVersion() || hasUncountedWrite();
  }

  /** Notes that a step has used what {@link #get} returned, and has zeroed that memory. */
  void noteZeroed() {
    if (sparse) {
      clear(); // The step has zeroed only a copy.
    } else {
      zeroed = latest;
    }
  }

  void clear() {
    if (isNew()) {
      JniUtils.zeroGrad(weight);
      zeroed = snapshot();
    }
  }

  /** Takes over what another object has seen of the same gradient. */
  void continueFrom(AccumulatedGradient earlier) {
    snapshot(); // Holds the gradient before the other object lets go of it.
    zeroed = earlier.zeroed;
  }

  @Override
  public void close() {
    closeMemory();
    if (tensor != null) {
      HOLDERS.computeIfPresent(identity, (_, count) -> count == 1 ? null : count - 1);
      tensor.close();
      tensor = null;
    }
  }

  private boolean hasNewVersion() {
    Snapshot now = snapshot();
    if (now == null || zeroed == null) {
      return now != null;
    }
    long changes = now.version() - zeroed.version();
    if (now.identity() != zeroed.identity()
        || now.address() != zeroed.address()
        || changes > arrays * (now.zeroings() - zeroed.zeroings())
        // zeroGradients() skips a weight that is frozen at the time, so the counts alone cannot
        // rule out a backward pass. Look at the values.
        || (changes > 0 && !isZero())) {
      return true;
    }
    zeroed = now;
    return false;
  }

  /**
   * A write through {@code toByteBuffer(true)}, which only the CPU allows, leaves the version as it
   * is. So a trainable weight's gradient that seems untouched is searched for a value.
   */
  private boolean hasUncountedWrite() {
    if (tensor == null || sparse || weight.getDevice().isGpu() || !weight.hasGradient()) {
      return false;
    }
    Tensor values = view().values();
    MemorySegment bytes = MemorySegment.ofAddress(values.address()).reinterpret(values.byteSize());
    for (long start = 0; start < bytes.byteSize(); start += ZEROS.byteSize()) {
      long length = Math.min(ZEROS.byteSize(), bytes.byteSize() - start);
      if (MemorySegment.mismatch(bytes, start, start + length, ZEROS, 0, length) >= 0) {
        return true;
      }
    }
    return false;
  }

  /** Returns the gradient as the latest snapshot found it. */
  private Gradient view() {
    TorchTensor gradient = requireNonNull(tensor);
    long address = requireNonNull(latest).address();
    if (memory == null || sparse || memoryAddress != address) {
      closeMemory();
      memory =
          sparse
              ? GradientMemory.sparse(name, gradient, device)
              : GradientMemory.dense(name, gradient.apply(Operator.DETACH), device);
      memoryAddress = address;
    }
    return memory.gradient();
  }

  private @Nullable Snapshot snapshot() {
    // Autograd reuses a dense gradient tensor, but replaces a sparse one when it adds a dense one.
    if (tensor == null || sparse) {
      // NDArray.getGradient would make up zeros where there is no gradient.
      try (PtNDArray gradient = JniUtils.getGradient(weight)) {
        if (gradient != null && (tensor == null || TorchTensor.identity(gradient) != identity)) {
          sparse = gradient.isSparse();
          if (!sparse && !HOLDERS.containsKey(TorchTensor.identity(gradient))) {
            TorchTensor.replaceGradientByCopy(weight, gradient);
          }
          holdGradient();
        }
      }
    }
    if (tensor != null) {
      long address = sparse ? 0 : tensor.address();
      latest = new Snapshot(identity, address, tensor.version(), ZeroGradientsCounter.calls());
    }
    return latest;
  }

  private void holdGradient() {
    close();
    try (PtNDArray gradient = JniUtils.getGradient(weight)) {
      tensor = TorchTensor.of(gradient);
      identity = TorchTensor.identity(gradient);
    }
    HOLDERS.merge(identity, 1, Integer::sum);
  }

  private boolean isZero() {
    try (NDScope _ = new NDScope()) {
      NDArray gradient = JniUtils.getGradient(weight);
      return gradient.abs().sum().eq(0).getBoolean();
    }
  }

  private void closeMemory() {
    if (memory != null) {
      memory.close();
      memory = null;
    }
  }
}
