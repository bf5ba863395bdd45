package dev.descent.dl4j;

import dev.descent.adapter.ModelParameter;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.LongStream;
import org.deeplearning4j.nn.api.Trainable;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.updater.UpdaterBlock;
import org.deeplearning4j.nn.updater.UpdaterUtils;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Keeps DL4J's updater, and with it the array of state that {@code ModelSerializer} saves.
 *
 * <p>DL4J joins neighbouring variables with equal updaters into a block, which holds all their
 * first states, then all their second ones. A restored network derives the blocks from its
 * configuration, so the array is laid out anew whenever a changed rate joins or splits blocks.
 */
final class StateView {
  private final Network network;
  private final List<Variable> variables;
  private final Trainable[] layers;
  private @Nullable BaseMultiLayerUpdater<?> updater;

  /**
   * Starts from the network's own updater, and leaves the network as it is.
   *
   * @param variables all of the network's, in order; or none, for an updater without state
   */
  StateView(Network network, List<Variable> variables) {
    this.network = network;
    this.variables = variables;
    Map<Integer, Trainable> byIndex = new LinkedHashMap<>();
    variables.forEach(variable -> byIndex.put(variable.part.index(), variable.part.asConfigured()));
    layers = byIndex.values().toArray(Trainable[]::new);
    updater = variables.isEmpty() ? null : network.updater();
  }

  /** Returns the updater, with the blocks that the configuration implies now. */
  BaseMultiLayerUpdater<?> updater() {
    if (updater == null || !hasRightBlocks(updater)) {
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        BaseMultiLayerUpdater<?> next = network.newUpdater(layers);
        if (updater != null) {
          copy(updater, next);
        }
        updater = next;
      }
    }
    return updater;
  }

  /** Returns whether an updater is still the network's, without a look at the configuration. */
  @SuppressWarnings("ReferenceEquality") // An equal updater has its state in other memory.
  boolean has(@Nullable BaseMultiLayerUpdater<?> earlier) {
    return updater != null && updater == earlier;
  }

  /** Takes another updater with its state, or with null starts the state afresh. */
  void setUpdater(@Nullable BaseMultiLayerUpdater<?> updater) {
    this.updater = variables.isEmpty() ? null : updater;
  }

  /** Returns what DL4J's own update can continue from. */
  @Nullable BaseMultiLayerUpdater<?> release() {
    return variables.isEmpty() ? null : updater();
  }

  /** Returns where each state of each variable starts in an updater's array. */
  Map<Variable, long[]> offsets(BaseMultiLayerUpdater<?> updater) {
    Map<Variable, long[]> offsets = new HashMap<>();
    int first = 0;
    for (UpdaterBlock block : updater.getUpdaterBlocks()) {
      int count = block.getLayersAndVariablesInBlock().size();
      List<Variable> members = new ArrayList<>(variables.subList(first, first + count));
      first += count;
      // As in memory, where a depthwise convolution's bias comes first although it is listed last.
      members.sort(Comparator.comparingLong(member -> member.offset));
      long size = (long) block.getParamOffsetEnd() - block.getParamOffsetStart();
      long start = block.getUpdaterViewOffsetStart();
      for (Variable member : members) {
        offsets.put(
            member,
            LongStream.iterate(start, at -> at + size)
                .limit(stateSize(block) / Math.max(size, 1))
                .toArray());
        start += member.size;
      }
    }
    return offsets;
  }

  private boolean hasRightBlocks(BaseMultiLayerUpdater<?> updater) {
    int index = 0;
    for (UpdaterBlock block : updater.getUpdaterBlocks()) {
      Variable first = variables.get(index);
      long size = (long) block.getParamOffsetEnd() - block.getParamOffsetStart();
      if (first.part.asConfigured().getConfig().getUpdaterByParam(first.key).stateSize(size)
          != stateSize(block)) {
        return false;
      }
      for (int i = 0; i < block.getLayersAndVariablesInBlock().size(); i++, index++) {
        if (index > 0 && shareBlock(variables.get(index - 1), variables.get(index)) != (i > 0)) {
          return false;
        }
      }
    }
    return true;
  }

  private void copy(BaseMultiLayerUpdater<?> source, BaseMultiLayerUpdater<?> target) {
    Map<Variable, long[]> sources = offsets(source);
    Map<Variable, long[]> targets = offsets(target);
    for (Variable variable : variables) {
      long[] from = Objects.requireNonNull(sources.get(variable));
      long[] to = Objects.requireNonNull(targets.get(variable));
      if (from.length != to.length && from.length > 0 && to.length > 0) {
        throw ModelParameter.refuse(
            variable.name(),
            "DL4J laid out its state for another updater; call setUpdater(null) to start afresh");
      }
      for (int i = 0; i < Math.min(from.length, to.length) && variable.size > 0; i++) {
        INDArray state = Nd4jMemory.range(source.getStateViewArray(), from[i], variable.size);
        Nd4jMemory.range(target.getStateViewArray(), to[i], variable.size).assign(state);
      }
    }
  }

  private static boolean shareBlock(Variable a, Variable b) {
    return UpdaterUtils.updaterConfigurationsEquals(
        a.part.asConfigured(), a.key, b.part.asConfigured(), b.key);
  }

  private static long stateSize(UpdaterBlock block) {
    return (long) block.getUpdaterViewOffsetEnd() - block.getUpdaterViewOffsetStart();
  }
}
