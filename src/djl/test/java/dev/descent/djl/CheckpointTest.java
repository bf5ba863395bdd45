package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class CheckpointTest {
  @TempDir Path folder;

  private static DescentOptimizer optimizer(Storage storage) {
    return DescentOptimizer.builder(Rule.adamW(0.01))
        .group(name -> name.endsWith("bias"), Rule.momentum(0.1))
        .storage(storage)
        .clipNorm(0.5)
        .schedule(Schedule.cosine(10, 0.1).withWarmup(2))
        .build();
  }

  @ParameterizedTest
  @CsvSource({"ATTACHED, FULL", "FUSED, FULL", "FUSED, BF16", "FUSED, COMPACT"})
  void aRunSavedWithItsModelContinuesBitForBit(Route route, Storage storage) throws Exception {
    Path state = folder.resolve("optimizer.safetensors");
    DescentOptimizer before = optimizer(storage);
    DescentOptimizer after = optimizer(storage);
    try (Network unbroken = new Network().start(route, before);
        Network resumed = new Network()) {
      unbroken.steps(4).model.save(folder, "network");
      before.saveState(state, Map.of("epoch", "4"));

      resumed.model.load(folder);
      resumed.open(route, after);
      assertThat(after.load(state)).containsEntry("epoch", "4");
      assertThat(resumed.steps(4).weights()).isEqualTo(unbroken.steps(4).weights());
      assertThat(after.report()).isEqualTo(before.report());
    }
  }

  @Test
  void aCheckpointHoldsBatchNormsStatistics() {
    Path file = folder.resolve("all.safetensors");
    DescentOptimizer before = optimizer(Storage.FULL);
    DescentOptimizer after = optimizer(Storage.FULL);
    try (Network trained = new Network().start(Route.FUSED, before);
        Network resumed = new Network().start(Route.FUSED, after)) {
      trained.steps(3);
      before.save(file);
      after.load(file);
      assertThat(resumed.weights()).isEqualTo(trained.weights());
    }
  }

  @Test
  void oneFileRestoresTheWeightsInPlace() {
    Path file = folder.resolve("all.safetensors");
    DescentOptimizer optimizer = DescentOptimizer.of(Rule.adam(0.1));
    try (Bowl bowl = new Bowl().with("a", 5).train(Route.FUSED, optimizer)) {
      bowl.step("a");
      optimizer.save(file);
      bowl.step("a");
      float[] expected = bowl.values("a");
      bowl.step("a");
      optimizer.load(file);
      bowl.step("a");
      assertThat(bowl.values("a")).isEqualTo(expected);
    }
  }

  /** Version 0.1.0 saved the file after two steps, and reached the expected weights in two more. */
  @ParameterizedTest
  @EnumSource(names = {"ATTACHED", "FUSED"})
  void aCheckpointOfTheFirstReleaseContinues(Route route) throws Exception {
    DescentOptimizer optimizer =
        DescentOptimizer.builder(Rule.adamW(0.1))
            .group("bias"::equals, Rule.momentum(0.1))
            .group("table"::equals, Rule.adam(0.1))
            .schedule(Schedule.cosine(10, 0.1))
            .build();
    try (Bowl bowl = new Bowl().with("bias", 2).with("a", 3).with("idle", 1).with("frozen", 1)) {
      bowl.with("table", 2, 1).with("tied", _ -> bowl.array("a"));
      bowl.parameters.get("frozen").freeze(true);
      bowl.train(route, optimizer);
      Path file = Path.of(getClass().getResource("0.1.0.safetensors").toURI());
      assertThat(optimizer.load(file)).containsEntry("epoch", "2");
      for (int step = 0; step < 2; step++) {
        bowl.backward("table", ParametersTest.rows(1));
        bowl.step("a", "bias");
      }
      assertThat(bowl.values("a")).containsExactly(-0.61956185f, -0.28766426f, -0.052416366f);
      assertThat(bowl.values("bias")).containsExactly(-0.12333399f, -0.29340535f);
      assertThat(bowl.values("table")).containsExactly(-0.41614684f, -1.360646f);
    }
  }

  @Test
  void stateSavedWithOtherWeightsIsRefused() {
    Path state = folder.resolve("optimizer.safetensors");
    DescentOptimizer optimizer = optimizer(Storage.FULL);
    try (Network network = new Network().start(Route.FUSED, optimizer)) {
      network.steps(1);
      optimizer.saveState(state);
      network.steps(1);
      assertThatThrownBy(() -> optimizer.load(state)).isInstanceOf(CheckpointException.class);
    }
  }

  /** DJL's trainer would go on training the arrays that the load has replaced. */
  @ParameterizedTest
  @EnumSource(names = {"ATTACHED", "FUSED"})
  void loadingTheModelUnderATrainerNeedsANewTrainer(Route route) throws Exception {
    DescentOptimizer optimizer = optimizer(Storage.FULL);
    try (Network expected = new Network().start(route, optimizer(Storage.FULL));
        Network network = new Network().start(route, optimizer)) {
      network.steps(2).model.save(folder, "network");
      network.model.load(folder);
      float[] loaded = network.weights();
      assertThatIllegalArgumentException()
          .isThrownBy(() -> network.steps(1))
          .withMessageContainingAll("01Linear_weight", "new trainer");
      assertThat(network.weights()).isEqualTo(loaded);

      network.trainer.close();
      assertThat(network.open(route, optimizer).steps(2).weights())
          .isEqualTo(expected.steps(4).weights());
    }
  }
}
