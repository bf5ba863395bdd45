package dev.descent.internal.plan;

import dev.descent.Storage;
import dev.descent.internal.memory.Span;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One parameter's memory, apart from its gradient, which can change from step to step.
 *
 * @param firstElement the index of the weight's first element in the tensor that it is a shard of
 * @param buffers by the names that {@link Layout#buffers} gives
 */
public record Slot(
    String name,
    int group,
    Layout layout,
    List<Long> shape,
    boolean sparse,
    long firstElement,
    Span weight,
    Map<String, Span> buffers) {
  /** The most elements that a CUDA thread loads at once. */
  private static final int PACK = 8;

  /**
   * Returns the weight's misalignment: how many elements it starts past the boundary of a vector
   * load. Its buffers get the same misalignment, so that a view at an odd offset still gets vector
   * loads. It is 0 for compact and sparse parameters, whose blocks and rows set the boundaries.
   */
  public static int lead(Span weight, Storage storage, boolean sparse) {
    return storage == Storage.COMPACT || sparse
        ? 0
        : (int) Long.remainderUnsigned(weight.address() / weight.type().bytes(), PACK);
  }

  public Slot withRule(RuleSpec rule) {
    return new Slot(
        name, group, layout.withRule(rule), shape, sparse, firstElement, weight, buffers);
  }

  public long size() {
    return weight.size();
  }

  public @Nullable Span extra() {
    BufferSpec extra = layout.weightFormat().extra(size());
    return extra == null ? null : buffers.get(extra.name());
  }

  /**
   * Returns the ID of this parameter's random stream for stochastic rounding: the FNV-1a hash of
   * its name.
   */
  public long noiseStream() {
    long hash = 0xcbf29ce484222325L;
    for (byte b : name.getBytes(StandardCharsets.UTF_8)) {
      hash = (hash ^ Byte.toUnsignedInt(b)) * 0x100000001b3L;
    }
    return hash;
  }
}
