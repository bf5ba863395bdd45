package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.Training.bits;
import static dev.descent.internal.checkpoint.Training.parameter;
import static dev.descent.internal.checkpoint.Training.train;
import static dev.descent.internal.checkpoint.Training.weight;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.optimizer.FusedOptimizer;
import dev.descent.internal.optimizer.Shards;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Files that each hold a flat piece of a weight. */
class ShardsTest extends OnCpu {
  private static final long SIZE = 70 * 71;

  private Optimizer whole;
  private Map<String, Tensor> wholes;

  @BeforeEach
  void trainWhole() {
    whole = train(wholeOptimizer(), 0, 2);
    whole.save(file);
    wholes = Map.of("w", weight(whole, "w"));
  }

  @Test
  void anyNumberOfWorkersLoadsWhatAnotherSaved() {
    List<Path> three = reshard(List.of(file), true, 0, 32, 3200, SIZE);
    List<Path> two = reshard(three.reversed(), true, 0, 2496, SIZE, SIZE);
    Optimizer joined = wholeOptimizer();
    ((Checkpoints) joined).load(two, false, Map.of(), _ -> {});
    assertThat(bits(joined)).isEqualTo(bits(whole));
  }

  @Test
  void stateAloneChecksTheWholeWeight() {
    List<Path> two = reshard(List.of(file), false, 0, 2496, SIZE);
    Checkpoints worker = (Checkpoints) worker(0, 64);
    worker.load(two, false, wholes, _ -> {});
    wholes.get("w").slice(SIZE - 1, 1).copyFrom(new float[] {9});
    assertThatThrownBy(() -> worker.load(two, false, wholes, _ -> {}))
        .hasMessageContaining("does not have the weights");
  }

  @Test
  void aMissingShardIsRefusedByThoseWhoNeedIt() {
    List<Path> three = reshard(List.of(file), true, 0, 32, 3200, SIZE);
    List<Path> ends = List.of(three.getFirst(), three.getLast());
    Optimizer last = worker(3232, SIZE);
    ((Checkpoints) last).load(ends, false, wholes, _ -> {});
    assertThat(last.stepCount("w")).isEqualTo(2);
    assertThatThrownBy(() -> ((Checkpoints) worker(0, 64)).load(ends, false, wholes, _ -> {}))
        .hasMessageContaining("element 32 of parameter 'w' is in none of the files");
    file = three.getFirst();
    assertRefused(whole, "a shard is missing");
  }

  @Test
  void shardsOfDifferentStepsAreRefused() {
    Path early = reshard(List.of(file), true, 0, 32).getFirst();
    train(whole, 2, 3).save(file);
    Path late = reshard(List.of(file), true, 32, SIZE).getFirst();
    assertThatThrownBy(
            () -> ((Checkpoints) whole).load(List.of(early, late), false, wholes, _ -> {}))
        .hasMessageContaining("not saved at the same step");
  }

  @Test
  void anotherWorkerCanCallTheLoadOff() {
    Map<String, Object> before = bits(train(whole, 2, 3));
    Checkpoints.Verified veto =
        _ -> {
          throw new CheckpointException("veto");
        };
    assertThatThrownBy(() -> ((Checkpoints) whole).load(List.of(file), false, wholes, veto))
        .hasMessage("veto");
    assertThat(bits(whole)).isEqualTo(before);
  }

  /** Lets a worker for each two neighbouring bounds load the files, and save its own. */
  private List<Path> reshard(List<Path> files, boolean withWeights, long... bounds) {
    List<Path> shards = new ArrayList<>();
    for (int i = 1; i < bounds.length; i++) {
      Checkpoints worker = (Checkpoints) worker(bounds[i - 1], bounds[i]);
      worker.load(files, false, wholes, _ -> {});
      shards.add(folder.resolve(bounds[i - 1] + "-" + bounds[i]));
      worker.save(shards.getLast(), withWeights, Map.of(), wholes);
    }
    return shards;
  }

  private Optimizer wholeOptimizer() {
    return compact(parameter(device, "w", DType.BF16, 70, 71)).build();
  }

  private Optimizer worker(long first, long end) {
    Parameter piece = parameter(device, "w", DType.BF16, end - first);
    return new FusedOptimizer(
        compact(piece).spec(), new Shards(1, Map.of("w", new Shards.PieceRange(first, 70 * 71))));
  }

  private Optimizer.Builder compact(Parameter parameter) {
    return Optimizer.builder(device)
        .add(Rule.adamW(0.01), List.of(parameter), Storage.COMPACT)
        .averageWeights(0.9);
  }
}
