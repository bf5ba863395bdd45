package dev.descent.pytorch;

import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.VariableVersion;
import org.jspecify.annotations.Nullable;

/**
 * Tells a gradient that a step has zeroed from one that has been written since. The former counts
 * as {@code None}, so that a parameter which backward has not reached is left alone.
 */
final class ZeroedGradient implements AutoCloseable {
  /** Holding it keeps a new gradient from taking its address. */
  private @Nullable Tensor zeroed;

  private long version;

  void remember(Tensor gradient) {
    if (!is(gradient)) {
      close();
      zeroed = new Tensor(gradient).retainReference();
      // Gradients that are slices of one tensor, as after cat, start with a shared counter.
      gradient.unsafeGetTensorImpl().set_version_counter(new VariableVersion(0));
    }
    version = gradient._version();
  }

  boolean is(Tensor gradient) {
    return zeroed != null && zeroed.is_same(gradient);
  }

  /**
   * Autograd raises the version, even when it adds zeros. A write through {@code data()}, another
   * view or a raw pointer does not, and shows only in the values.
   */
  boolean isUntouched(Tensor gradient) {
    return gradient._version() == version && !gradient.any().item_bool();
  }

  @Override
  public void close() {
    if (zeroed != null) {
      zeroed.deallocate();
      zeroed = null;
    }
  }
}
