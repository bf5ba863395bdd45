package dev.descent.dl4j;

import dev.descent.RuleDescriptor;
import dev.descent.Tensor;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;
import org.deeplearning4j.nn.updater.UpdaterBlock;

/** Finds a variable's state in the array that DL4J saves, just where the drop-in keeps it. */
final class StateView {
  private final Tensor all;
  private final NavigableMap<Long, UpdaterBlock> blocks = new TreeMap<>();

  StateView(Tensor all, List<UpdaterBlock> blocks) {
    this.all = all;
    blocks.forEach(block -> this.blocks.put((long) block.getParamOffsetStart(), block));
  }

  Map<String, Tensor> of(Variable variable) {
    UpdaterBlock block = Objects.requireNonNull(blocks.floorEntry(variable.offset())).getValue();
    List<RuleDescriptor.State> specs = variable.penalties().updater().states();
    int blockSize = block.getParamOffsetEnd() - block.getParamOffsetStart();
    int stateSize = block.getUpdaterViewOffsetEnd() - block.getUpdaterViewOffsetStart();
    long within = variable.offset() - block.getParamOffsetStart();
    if (within + variable.size() > blockSize || stateSize != specs.size() * blockSize) {
      throw Variable.refuse(
          variable.name(),
          "DL4J laid out its state for another updater; call setUpdater(null) to start afresh");
    }
    Map<String, Tensor> state = new HashMap<>();
    for (RuleDescriptor.State spec : specs) {
      long start = block.getUpdaterViewOffsetStart() + (long) state.size() * blockSize + within;
      state.put(spec.name(), all.slice(start, variable.size()));
    }
    return state;
  }
}
