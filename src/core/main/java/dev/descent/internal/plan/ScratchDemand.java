package dev.descent.internal.plan;

import java.util.List;

/**
 * What decides the working memory that one parameter needs in an engine.
 *
 * @param sparseRows the number of row indices in its gradient, or -1 if it is dense
 */
public record ScratchDemand(RuleSpec rule, List<Long> shape, long sparseRows) {
  public static ScratchDemand of(Slot slot) {
    return new ScratchDemand(slot.layout().rule(), slot.shape(), -1);
  }

  public long size() {
    return shape.stream().reduce(1L, (a, b) -> a * b);
  }
}
