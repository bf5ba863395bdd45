package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.IN;
import static dev.descent.dl4j.Fixtures.fit;
import static dev.descent.dl4j.Fixtures.floats;
import static dev.descent.dl4j.Fixtures.gaussian;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.contract.Warnings;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.layers.FrozenLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.learning.config.IUpdater;

/**
 * Files that an earlier release saved after batches 0 to 2 of {@link Fixtures#batch}. The expected
 * outputs are that release's, after it went on through batches 3 to 5.
 */
class SavedModelsTest {
  private static final Path FOLDER = Path.of("test/resources/saved-0.1.0");

  /** AMSGrad on an ISchedule, with momentum for the biases. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void continuesADropInModelOnEitherRoute(boolean fuses) throws IOException {
    MultiLayerNetwork network = open("drop-in.zip");
    try (FusedTraining _ = fuses ? FusedTraining.attach(network) : null) {
      fit(network, 3, 6);
    }
    assertOutputs(
        network,
        -0.11507207f,
        0.23213431f,
        0.025771387f,
        -0.045172803f,
        -0.31281558f,
        0.012637744f);
  }

  /** Muon and AdamW, with l2 and batch normalization. */
  @Test
  void continuesAFusedModel() throws IOException {
    MultiLayerNetwork network = open("fused.zip");
    try (FusedTraining _ =
        FusedTraining.attach(network, s -> s.clipNorm(1).schedule(Schedule.warmup(5)))) {
      fit(network, 3, 6);
    }
    assertOutputs(
        network, 0.04988918f, 0.5742332f, 0.013890941f, -0.33019513f, -1.0335793f, 0.026583895f);
  }

  /** ParallelWrapper makes its copies from the configuration's JSON, as restoring does. */
  @Test
  void noCopyTrainsWithoutTheStagesInSilence() throws IOException {
    MultiLayerNetwork network = Fixtures.perceptron(DescentUpdater.of(Rule.adam(0.1)));
    List<MultiLayerNetwork> copies = new ArrayList<>();
    try (FusedTraining _ =
        FusedTraining.attach(network, s -> s.clipNorm(1).schedule(Schedule.warmup(5)))) {
      fit(network, 0, 2);
      copies.add(network.clone());
      copies.add(Fixtures.saveAndRestore(network));
      assertRefused(copies.getFirst());
    }
    copies.add(Fixtures.saveAndRestore(network));
    assertRefused(copies.get(1));
    assertRefused(copies.get(2));

    FusedTraining.attach(copies.get(2)).close();
    fit(copies.get(2), 2, 3);
    fit(network, 2, 3);
    Fixtures.assertClose(copies.get(2), network);
  }

  private static void assertRefused(MultiLayerNetwork copy) {
    float[] before = Fixtures.weights(copy);
    assertThatThrownBy(() -> fit(copy, 2, 3)).hasMessageContaining("clipNorm(1.0), a schedule");
    assertThat(Fixtures.weights(copy)).isEqualTo(before);
  }

  @Test
  void continuesReducedStateAndAnAverage() throws IOException {
    MultiLayerNetwork network = open("bf16.zip");
    try (FusedTraining training =
        FusedTraining.attach(network, s -> s.storage(Storage.BF16).averageWeights(0.5))) {
      training.load(FOLDER.resolve("bf16.safetensors"));
      fit(network, 3, 6);
      training.swapInAverage();
      assertOutputs(
          network,
          -0.04724757f,
          -0.71601385f,
          -0.68034965f,
          -0.16822076f,
          -0.31481385f,
          -0.03633759f);
    }
  }

  /** Cautious AdamW and AdEMAMix, with batch normalization and an average. */
  @Test
  void continuesAModelAndACheckpointOfFormat2() throws IOException {
    Path folder = FOLDER.resolveSibling("saved-0.2.0");
    MultiLayerNetwork network = MultiLayerNetwork.load(folder.resolve("fused.zip").toFile(), true);
    try (FusedTraining training =
        FusedTraining.attach(network, s -> s.clipNorm(1).averageWeights(0.5))) {
      assertThat(Warnings.during(() -> training.load(folder.resolve("fused.safetensors"))))
          .singleElement()
          .asString()
          .contains("does not hold the buffers", "1_mean");
      fit(network, 3, 6);
      training.swapInAverage();
      assertOutputs(
          network, -0.08577102f, 0.4868386f, 0.1123195f, -0.33758307f, -0.8097626f, 0.05189228f);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void batchNormEvaluatesAsItDidAfterALoad(boolean weightsAlone, @TempDir Path folder) {
    MultiLayerNetwork trained = normalizing(Fixtures.nesterov());
    Path checkpoint = folder.resolve("run.safetensors");
    try (FusedTraining training = FusedTraining.attach(trained)) {
      fit(trained, 0, 3);
      training.save(checkpoint);
      training.saveWeights(folder);
    }
    // Its first layer is frozen, with an updater that Descent cannot train.
    MultiLayerNetwork next =
        normalizing(weightsAlone ? Fixtures.stockNesterov() : Fixtures.nesterov());
    next.getLayers()[0] = new FrozenLayer(next.getLayer(0));
    try (FusedTraining training = FusedTraining.attach(next)) {
      fit(next, 5, 6);
      next.setEpochCount(4);
      if (weightsAlone) {
        assertThat(training.loadWeights(folder).unused()).isEmpty();
        assertThat(List.of(next.getIterationCount(), next.getEpochCount())).containsOnly(0);
      } else {
        training.load(checkpoint);
      }
    }
    assertThat(floats(next.output(gaussian(99, 2, IN))))
        .isEqualTo(floats(trained.output(gaussian(99, 2, IN))));
  }

  private static MultiLayerNetwork normalizing(IUpdater first) {
    return Fixtures.network(
        Fixtures.base(Fixtures.nesterov()),
        Fixtures.dense(IN, Fixtures.HIDDEN).updater(first).build(),
        new BatchNormalization.Builder().nIn(Fixtures.HIDDEN).nOut(Fixtures.HIDDEN).build(),
        Fixtures.output(Fixtures.HIDDEN).build());
  }

  private static MultiLayerNetwork open(String name) throws IOException {
    return MultiLayerNetwork.load(FOLDER.resolve(name).toFile(), true);
  }

  private static void assertOutputs(MultiLayerNetwork network, float... expected) {
    assertThat(floats(network.output(gaussian(99, 2, IN))))
        .containsExactly(expected, within(1e-3f));
  }

  @Test
  void stateThatDl4jsFileLacksStartsAfreshWithAWarning(@TempDir Path folder) throws IOException {
    MultiLayerNetwork network = Fixtures.perceptron(DescentUpdater.of(Rule.adafactor(0.01)));
    Path state = folder.resolve("state.safetensors");
    try (FusedTraining training = FusedTraining.attach(network)) {
      assertThat(Warnings.during(() -> fit(network, 0, 3))).isEmpty();
      network.save(folder.resolve("network.zip").toFile());
      training.saveState(state);
    }
    for (boolean loads : new boolean[] {false, true}) {
      MultiLayerNetwork restored =
          MultiLayerNetwork.load(folder.resolve("network.zip").toFile(), true);
      try (FusedTraining training = FusedTraining.attach(restored)) {
        if (loads) {
          training.load(state);
        }
        assertThat(Warnings.during(() -> fit(restored, 3, 5)))
            .hasSize(loads ? 0 : 1)
            .allMatch(warning -> warning.contains("starts afresh"));
        assertThat(training.stepCount("0_W")).isEqualTo(loads ? 5 : 2);
      }
    }
  }
}
