package dev.descent.adapter;

import static dev.descent.adapter.FrontEnd.NAMES;
import static dev.descent.adapter.FrontEnd.SIDE;
import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.gaussian;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LoadOptions;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.Schedule;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.adapter.FrontEnd.Feature;
import dev.descent.contract.Fixtures;
import dev.descent.contract.RuleTable;
import dev.descent.contract.Warnings;
import dev.descent.internal.checkpoint.ForeignFile;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * What holds in every front end. Each runs beside core's optimizer on the same device and the same
 * gradients, and must give its bits.
 */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
public abstract class FrontEndContract {
  private static final int SIZE = SIDE * SIDE;
  private static final Rule ADAM_W = Rule.adamW(0.01);

  private final List<AutoCloseable> resources = new ArrayList<>();

  @TempDir Path folder;

  /** Returns a new model. */
  protected abstract FrontEnd open();

  /** Opens the kind of device that the framework works on. */
  protected Device openDevice() {
    return Device.cpu(1);
  }

  /** Returns by what fraction the global norm may differ, where it is added in another order. */
  protected double normTolerance() {
    return 0;
  }

  protected Set<Feature> missing() {
    return Set.of();
  }

  /**
   * Returns the rules to try. A front end sees only a rule's state, so these are one for each kind:
   * none, several arrays, an initial value, an average, each whole-tensor rule's, and a user's own.
   */
  protected List<RuleTable.Row> rules() {
    Set<String> kinds =
        Set.of(
            "sgd",
            "adam-amsgrad",
            "rprop",
            "schedule-free",
            "muon-large-runs",
            "adafactor",
            "custom");
    List<RuleTable.Row> rows =
        RuleTable.rows().stream().filter(row -> kinds.contains(row.name())).toList();
    assertThat(rows).hasSameSizeAs(kinds);
    return rows;
  }

  @AfterEach
  void closeAll() throws Exception {
    for (AutoCloseable resource : resources.reversed()) {
      resource.close();
    }
    resources.clear();
  }

  @ParameterizedTest
  @MethodSource("rules")
  void followsFreezingThawingAndUnreachedParameters(RuleTable.Row row) {
    Pair pair = new Pair(row.rule(), _ -> {}, "c");
    pair.train(0);
    pair.freeze("a", true); // Late: it has momentum, and a gradient that is zero.
    pair.train(1);
    pair.freeze("c", false);
    pair.train(2);
    pair.freeze("a", false);
    pair.train(3, has(Feature.UNREACHED) ? List.of("a", "c") : NAMES);
    pair.train(4);
  }

  @ParameterizedTest
  @MethodSource("rules")
  void resumesBitForBitWithTheFrozenSetChangingOnBothSides(RuleTable.Row row) {
    require(Feature.WHOLE_MODEL);
    Consumer<Stages.Builder> stages = b -> b.clipNorm(1).schedule(Schedule.cosine(5, 0.1));
    Path file = folder.resolve("run.safetensors");
    Pair original = new Pair(row.rule(), stages, "a", "c");
    original.train(0);
    original.freeze("a", false);
    original.train(1);
    original.freeze("b", true);
    original.controls.save(file, Map.of("batch", "2"));
    Pair resumed = new Pair(row.rule(), stages, "b", "c");
    assertThat(resumed.controls.load(file)).isEqualTo(Map.of("batch", "2"));
    for (Pair pair : List.of(original, resumed)) {
      pair.stepFrontEnd(gradients(2, NAMES));
      pair.freeze("b", false);
      pair.freeze("c", false);
      pair.stepFrontEnd(gradients(3, NAMES));
    }
    for (String name : NAMES) {
      assertThat(resumed.frontEnd.weights(name)).isEqualTo(original.frontEnd.weights(name));
    }
    assertThat(resumed.controls.report()).isEqualTo(original.controls.report());
  }

  @Test
  void offloadingChangesNoBit() {
    Pair pair = new Pair(ADAM_W, b -> b.offload(12L * SIZE), "c");
    pair.train(0);
    pair.freeze("c", false);
    pair.train(1);
    assertThat(pair.controls.stateBytes()).isGreaterThanOrEqualTo(24L * SIZE);
  }

  @Test
  void aParameterGetsStateWhenItFirstTrains() {
    require(Feature.LATE_STATE);
    Pair pair = new Pair(ADAM_W, _ -> {}, "a");
    assertThat(pair.controls.stateBytes()).isZero();
    pair.train(0, has(Feature.UNREACHED) ? List.of("c") : NAMES);
    assertThat(pair.controls.stateBytes()).isEqualTo((has(Feature.UNREACHED) ? 8L : 16L) * SIZE);
    pair.freeze("a", false);
    pair.train(1);
    assertThat(pair.controls.stateBytes()).isEqualTo(24L * SIZE);
  }

  @Test
  void aGradientFromBeforeFreezingIsNotAppliedOnThawing() {
    Pair pair = new Pair(ADAM_W, _ -> {});
    pair.train(0);
    pair.frontEnd.backward(gradients(1, NAMES));
    pair.freeze("a", true);
    pair.frontEnd.step();
    pair.stepReference(gradients(1, NAMES));
    pair.freeze("a", false);
    pair.train(2);
  }

  @Test
  void aTiedTensorTakesOneStepOnTheSumOfItsGradients() {
    require(Feature.TIES);
    FrontEnd frontEnd = own(open());
    frontEnd.tie();
    float[] expected = frontEnd.weights("a");
    frontEnd.start(List.of(ParameterGroup.of(Rule.lion(0.25))), _ -> {});
    frontEnd.backward(Map.of("a", filled(SIZE, -1), "b", filled(SIZE, 3), "c", filled(SIZE, 1)));
    frontEnd.step();
    for (int i = 0; i < SIZE; i++) {
      expected[i] -= 0.25f;
    }
    assertThat(frontEnd.weights("a")).isEqualTo(frontEnd.weights("b")).isEqualTo(expected);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 2})
  void nanInEveryTensorFailsOneStepAndNoOther(int badStep) {
    Pair pair = new Pair(Rule.momentum(0.1).withWeightDecay(0.1), _ -> {});
    for (int t = 0; t < 5; t++) {
      if (t != badStep) {
        pair.train(t);
        continue;
      }
      assertThatThrownBy(() -> pair.stepFrontEnd(nans())).isInstanceOf(NonFiniteException.class);
      assertThatThrownBy(() -> pair.stepReference(nans())).isInstanceOf(NonFiniteException.class);
      pair.assertSameWeights();
    }
  }

  @Test
  void skipsAreCountedAcrossChangesOfRateAndTheFiftiethThrows() {
    require(Feature.WHOLE_MODEL);
    Pair pair = new Pair(ADAM_W, b -> b.clipNorm(1));
    pair.train(0);
    for (int skips = 1; skips < 50; skips++) {
      pair.controls.setLearningRate(0, 1.0 / skips);
      pair.stepFrontEnd(nans());
    }
    assertThatThrownBy(() -> pair.stepFrontEnd(nans())).hasMessageContaining("50 steps in a row");
    assertThat(pair.controls.report().skippedSteps()).isEqualTo(50);
    pair.controls.setLearningRate(0, ADAM_W.learningRate());
    pair.train(1);
  }

  @Test
  void refusesAGroupThatTakesNothing() {
    require(Feature.WHOLE_MODEL);
    FrontEnd frontEnd = own(open());
    List<ParameterGroup> groups =
        List.of(
            ParameterGroup.of(ADAM_W, _ -> false).withStorage(Storage.BF16),
            ParameterGroup.of(ADAM_W));
    assertThatThrownBy(
            () -> {
              frontEnd.start(groups, _ -> {});
              frontEnd.backward(gradients(0, NAMES));
              frontEnd.step();
            })
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining("takes no parameter");
  }

  @Test
  void refusesAStepWithNoGradient() {
    require(Feature.WHOLE_MODEL);
    Pair pair = new Pair(ADAM_W, _ -> {});
    assertThatThrownBy(pair.frontEnd::step)
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("gradient");
    pair.train(0);
    if (has(Feature.UNREACHED)) {
      assertThatThrownBy(pair.frontEnd::step).hasMessageContaining("No parameter has a gradient");
    }
    pair.train(1);
  }

  @Test
  void groupsHaveTheirOwnRuleStorageAndRate() {
    require(Feature.WHOLE_MODEL);
    List<ParameterGroup> groups =
        List.of(
            ParameterGroup.of(Rule.lion(0.01), "a"::equals).withStorage(Storage.COMPACT),
            ParameterGroup.of(ADAM_W));
    Pair pair = new Pair(groups, _ -> {});
    pair.train(0);
    pair.controls.setLearningRate(pair.frontEnd.groupNumber(1), 0.5);
    pair.reference.setLearningRate(1, 0.5);
    pair.train(1);
    assertThat(pair.controls.learningRate(pair.frontEnd.groupNumber(0))).isEqualTo(0.01);
    assertThat(pair.controls.learningRate(pair.frontEnd.groupNumber(1))).isEqualTo(0.5);
    for (String name : NAMES) {
      String own = pair.frontEnd.nameOf(name);
      assertThat(pair.controls.stepCount(own)).isEqualTo(2);
      assertThat(Fixtures.bytes(pair.controls.state(own).get("firstMoment")))
          .isEqualTo(Fixtures.bytes(pair.reference.state(own).get("firstMoment")));
    }
  }

  @Test
  void theGradientScaleChangesBetweenSteps() {
    Pair pair = new Pair(Rule.momentum(0.1), _ -> {});
    for (int t = 0; t < 3; t++) {
      pair.controls.setGradientScale(1.0 / (t + 2));
      pair.reference.setGradientScale(1.0 / (t + 2));
      pair.train(t);
    }
  }

  @Test
  void settingsChangeBetweenStepsAndAnotherRuleIsRefused() {
    Pair pair = new Pair(ADAM_W, _ -> {});
    for (int t = 0; t < 3; t++) {
      Rule rule = Rule.adamW(0.01 / (t + 1)).withBetas(0.8 + 0.05 * t, 0.99).withWeightDecay(t % 2);
      pair.controls.setRule(0, rule);
      pair.reference.setRule(0, rule);
      assertThat(pair.controls.rule(0)).isEqualTo(rule);
      pair.train(t);
    }
    assertThatThrownBy(() -> pair.controls.setRule(0, Rule.nadam(1)))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining("NAdam");
    pair.train(3);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aLoadBringsBackWhatWasSetByHand(boolean matching) {
    require(Feature.WHOLE_MODEL);
    Path file = folder.resolve("run.safetensors");
    Rule lowered = Rule.adamW(1e-4).withBetas(0.8, 0.99).withWeightDecay(0.25);
    Pair original = new Pair(ADAM_W, _ -> {});
    original.train(0);
    original.controls.setRule(0, lowered);
    original.controls.setGradientScale(0.5);
    original.controls.save(file, Map.of());

    Pair resumed = new Pair(ADAM_W, _ -> {});
    if (matching) {
      assertThat(resumed.controls.loadMatching(file).missing()).isEmpty();
    } else {
      resumed.controls.load(file);
    }
    assertThat(resumed.controls.rule(0).learningRate()).isEqualTo(1e-4);
    original.stepFrontEnd(gradients(1, NAMES));
    resumed.stepFrontEnd(gradients(1, NAMES));
    for (String name : NAMES) {
      assertThat(resumed.frontEnd.weights(name)).isEqualTo(original.frontEnd.weights(name));
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aRateThatIsSetJustBeforeASaveComesBack(boolean withWeights) {
    require(Feature.WHOLE_MODEL);
    Path file = folder.resolve("run.safetensors");
    Pair original = new Pair(ADAM_W, _ -> {});
    original.controls.setLearningRate(0, 4.7e-5);
    if (withWeights) {
      original.controls.save(file, Map.of());
    } else {
      original.controls.saveState(file, Map.of());
    }
    Pair resumed = new Pair(ADAM_W, _ -> {});
    resumed.controls.load(file);
    assertThat(resumed.controls.learningRate(0)).isEqualTo(4.7e-5);
  }

  @Test
  void reportsEachTrainedParametersNormsAndTheCauseOfASkip() {
    require(Feature.WHOLE_MODEL);
    Pair pair = new Pair(ADAM_W, b -> b.measureNorm().measureParameters(), "a");
    pair.train(0);
    assertThat(pair.controls.parameterReports())
        .hasSize(2)
        .usingRecursiveComparison()
        .withEqualsForType((x, y) -> Math.abs(x - y) <= 1e-5 * y, Double.class)
        .isEqualTo(pair.reference.parameterReports());

    Map<String, float[]> bad = gradients(1, NAMES);
    bad.get("b")[7] = Float.NaN;
    pair.stepFrontEnd(bad);
    assertThat(pair.controls.report().nonFinite()).containsExactly(pair.frontEnd.nameOf("b"));
  }

  @Test
  void scalesTheLoss() {
    require(Feature.WHOLE_MODEL);
    Consumer<Stages.Builder> stages = b -> b.lossScaling(LossScaling.dynamic());
    if (!has(Feature.LOSS_SCALING)) {
      assertThatThrownBy(() -> new Pair(ADAM_W, stages)).hasMessageContaining("lossScaling");
      return;
    }
    Pair pair = new Pair(Rule.sgd(100), stages);
    assertThat(pair.controls.lossScale()).isEqualTo(65_536);
    pair.stepFrontEnd(nans());
    pair.stepReference(nans());
    assertThat(pair.controls.lossScale()).isEqualTo(32_768);
    pair.train(0);
    assertThat(pair.controls.report())
        .usingRecursiveComparison()
        .withEqualsForFields(
            (Double x, Double y) -> Math.abs(x - y) <= normTolerance() * y, "gradientNorm")
        .isEqualTo(pair.reference.report());
  }

  @Test
  void swapsTheAverageInAndOut() {
    require(Feature.WHOLE_MODEL);
    Pair pair = new Pair(ADAM_W, b -> b.averageWeights(0.5), "c");
    pair.train(0);
    pair.train(1);
    float[] trained = pair.frontEnd.weights("a");
    pair.controls.swapInAverage();
    pair.reference.swapInAverage();
    pair.assertSameWeights();
    assertThat(pair.frontEnd.weights("a")).isNotEqualTo(trained);
    pair.controls.swapOutAverage();
    assertThat(pair.frontEnd.weights("a")).isEqualTo(trained);
  }

  @Test
  void refusesACheckpointThatLacksATrainableParameterAndChangesNothing() {
    require(Feature.WHOLE_MODEL);
    Path file = folder.resolve("run.safetensors");
    Pair original = new Pair(ADAM_W, _ -> {}, "c");
    original.train(0);
    original.reference.remove(List.of(original.frontEnd.nameOf("c")));
    original.reference.save(file);
    Pair thawed = new Pair(ADAM_W, _ -> {});
    assertThatThrownBy(() -> thawed.controls.load(file))
        .isInstanceOf(CheckpointException.class)
        .hasMessageContaining("no parameter '" + thawed.frontEnd.nameOf("c") + "'");
    thawed.train(0);
    Pair otherRule = new Pair(Rule.lion(0.01), _ -> {}, "c");
    assertThatThrownBy(() -> otherRule.controls.load(file)).hasMessageContaining("rule");
    assertThat(otherRule.controls.stateBytes()).isZero();
    otherRule.train(0);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void rollsBackToBeforeAParameterWasThawed(boolean freezesAgain) {
    require(Feature.WHOLE_MODEL);
    Path file = folder.resolve("run.safetensors");
    Pair pair = new Pair(ADAM_W, _ -> {}, "c");
    String thawed = pair.frontEnd.nameOf("c");
    pair.train(0);
    pair.controls.save(file);
    long bytes = pair.controls.stateBytes();
    float[] saved = pair.frontEnd.weights("a");
    assertThat(pair.controls.loadMatching(file).unused()).isEmpty();
    pair.freeze("c", false);
    pair.train(1);
    pair.freeze("c", freezesAgain);
    assertThat(Warnings.during(() -> pair.controls.load(file)))
        .isNotEmpty()
        .allMatch(warning -> warning.contains("[" + thawed + "], which keep their weights"));
    assertThat(pair.frontEnd.weights("a")).isEqualTo(saved);
    assertThat(pair.controls.stepCount(thawed)).isZero();
    assertThat(pair.controls.stateBytes()).isEqualTo(bytes);
  }

  @Test
  void loadsWeightsIntoFrozenParametersTooAndStartsANewRun() {
    require(Feature.WHOLE_MODEL);
    Pair source = new Pair(Rule.lion(0.1), _ -> {}, "a");
    source.train(0);
    source.controls.saveWeights(folder, SaveOptions.DEFAULT.withMaxShardBytes(1));
    ModelControls untrained = new Pair(ADAM_W, _ -> {}, "a").controls;
    long bytes = untrained.stateBytes();
    untrained.loadWeights(folder);
    assertThat(untrained.stateBytes()).isEqualTo(bytes);

    Pair pair = new Pair(ADAM_W, b -> b.schedule(Schedule.warmup(5)));
    pair.controls.setGradientScale(0.003);
    pair.controls.setRule(0, Rule.adamW(0.5).withBetas(0.5, 0.5));
    pair.stepFrontEnd(gradients(1, NAMES));
    pair.freeze("c", true);
    assertThat(pair.controls.loadWeights(folder).missing()).isEmpty();
    for (String name : NAMES) {
      assertThat(pair.frontEnd.weights(name)).isEqualTo(source.frontEnd.weights(name));
    }
    assertThat(pair.controls.rule(0)).isEqualTo(ADAM_W);
    pair.reference.loadWeights(folder);
    pair.train(2);
    pair.freeze("c", false);
    pair.train(3);
  }

  @Test
  void aTiedTensorIsSavedOnceAndLoadsUnderItsSecondName() {
    require(Feature.TIES);
    require(Feature.WHOLE_MODEL);
    FrontEnd frontEnd = own(open());
    frontEnd.tie();
    ModelControls controls = frontEnd.start(List.of(ParameterGroup.of(ADAM_W)), _ -> {});
    controls.saveWeights(folder);
    Path file = folder.resolve("model.safetensors");
    assertThat(ForeignFile.read(file))
        .containsOnlyKeys(frontEnd.nameOf("a") + " F32", frontEnd.nameOf("c") + " F32");
    new ForeignFile().add("head", DType.BF16, filled(SIZE, 2), SIDE, SIDE).write(file);
    LoadOptions options = LoadOptions.DEFAULT.withRename(_ -> frontEnd.nameOf("b"));
    assertThat(controls.loadWeights(file, options.withMissingAllowed()).missing())
        .containsExactly(frontEnd.nameOf("c"));
    assertThat(frontEnd.weights("a")).containsOnly(2);
  }

  private boolean has(Feature feature) {
    return !missing().contains(feature);
  }

  private void require(Feature feature) {
    assumeTrue(has(feature), "This front end has no " + feature);
  }

  private <T extends AutoCloseable> T own(T resource) {
    resources.add(resource);
    return resource;
  }

  private static Map<String, float[]> gradients(int batch, List<String> names) {
    return names.stream()
        .collect(
            Collectors.toMap(
                name -> name, name -> gaussian(3L * batch + NAMES.indexOf(name), SIZE)));
  }

  private static Map<String, float[]> nans() {
    return NAMES.stream().collect(Collectors.toMap(name -> name, _ -> filled(SIZE, Float.NaN)));
  }

  /** A front end, and core's optimizer on a copy of its weights. */
  private final class Pair {
    final FrontEnd frontEnd = own(open());
    final ModelControls controls;
    final Optimizer reference;
    private final Device device = own(openDevice());
    private final Map<String, Parameter> parameters = new HashMap<>();
    private final Set<String> frozen = new HashSet<>();

    Pair(Rule rule, Consumer<Stages.Builder> stages, String... frozenAtFirst) {
      this(List.of(ParameterGroup.of(rule)), stages, frozenAtFirst);
    }

    Pair(List<ParameterGroup> groups, Consumer<Stages.Builder> stages, String... frozenAtFirst) {
      for (String name : NAMES) {
        parameters.put(
            name,
            Fixtures.parameter(
                device, frontEnd.nameOf(name), DType.F32, frontEnd.weights(name), SIDE, SIDE));
      }
      List.of(frozenAtFirst).forEach(name -> freeze(name, true));
      controls = frontEnd.start(groups, stages);
      Optimizer.Builder builder = Optimizer.builder(device);
      for (ParameterGroup group : groups) {
        List<Parameter> members =
            NAMES.stream()
                .filter(name -> groups.get(ParameterGroup.indexOf(groups, name)).equals(group))
                .map(parameters::get)
                .toList();
        builder.add(
            group.rule(), members, Objects.requireNonNullElse(group.storage(), Storage.FULL));
      }
      builder.stages(stages);
      reference = builder.build();
    }

    void freeze(String name, boolean isFrozen) {
      frontEnd.setFrozen(name, isFrozen);
      frozen.remove(name);
      if (isFrozen) {
        frozen.add(name);
      }
    }

    void train(int batch) {
      train(batch, NAMES);
    }

    void train(int batch, List<String> reached) {
      stepFrontEnd(gradients(batch, reached));
      stepReference(gradients(batch, reached));
      assertSameWeights();
    }

    void stepFrontEnd(Map<String, float[]> gradients) {
      frontEnd.backward(gradients);
      frontEnd.step();
      controls.synchronize(); // On CUDA, a fault would otherwise show later.
    }

    void stepReference(Map<String, float[]> gradients) {
      parameters.forEach(
          (name, parameter) -> {
            boolean trains = gradients.containsKey(name) && !frozen.contains(name);
            if (trains) {
              parameter.gradient().copyFrom(gradients.get(name));
            }
            reference.setGradient(parameter.name(), trains ? parameter.gradient() : null);
          });
      reference.step();
      reference.synchronize();
    }

    void assertSameWeights() {
      parameters.forEach(
          (name, parameter) ->
              assertThat(frontEnd.weights(name)).as(name).isEqualTo(Fixtures.weights(parameter)));
    }
  }
}
