package dev.descent.adapter;

import static dev.descent.adapter.FrontEnd.SIDE;
import static dev.descent.contract.Fixtures.filled;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LoadOptions;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.Storage;
import dev.descent.adapter.PlainFrontEnd.Variable;
import dev.descent.contract.Fixtures;
import dev.descent.contract.RuleTable;
import dev.descent.internal.checkpoint.ForeignFile;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The contract on a framework of plain tensors, and models that change their structure. */
class ModelOptimizerTest extends FrontEndContract {
  private static final float[] ONES = filled(SIDE * SIDE, 1);
  private static final List<ParameterGroup> MOMENTUM = List.of(ParameterGroup.of(Rule.momentum(1)));

  @Override
  protected PlainFrontEnd open() {
    return new PlainFrontEnd(Device.cpu(1));
  }

  @Override
  protected List<RuleTable.Row> rules() {
    return RuleTable.rows();
  }

  @Test
  void aWeightThatMovesKeepsItsStateUnlessItsTypeChanges() {
    try (PlainFrontEnd model = open()) {
      ModelOptimizer optimizer = trainedOnce(model);
      model.get("a").weight.close();
      model.get("a").weight = model.device().allocate(DType.F32, SIDE, SIDE);
      model.backward(Map.of("a", ONES));
      optimizer.step();
      assertThat(model.weights("a")).containsOnly(-1.9f);
      model.get("a").weight = model.device().allocate(DType.BF16, SIDE, SIDE);
      model.backward(Map.of("b", ONES));
      assertThatThrownBy(optimizer::step).hasMessageContaining("'a' has moved, and is now BF16");
    }
  }

  @Test
  void loadedWeightsGiveStateOnlyToTrainableParametersThatNeedAMaster() {
    float[] precise = filled(4, 1 + 0x1p-12f);
    ForeignFile content =
        new ForeignFile().add("a", DType.F32, precise).add("b", DType.F32, precise);
    Path file = content.write(folder.resolve("weights.safetensors"));
    try (PlainFrontEnd model = open()) {
      model.put("a", new Variable(model.device().allocate(DType.BF16, 4)));
      model.put("b", new Variable(model.device().allocate(DType.BF16, 4)));
      model.setFrozen("b", true);
      ModelOptimizer optimizer = model.start(MOMENTUM, _ -> {});
      assertThatThrownBy(() -> optimizer.loadWeights(file))
          .hasMessageContaining("no parameter 'c'");
      assertThat(optimizer.stateBytes()).isZero();

      optimizer.loadWeights(file, LoadOptions.DEFAULT.withMissingAllowed("c"::equals));
      assertThat(model.weights("b")).containsOnly(1);
      assertThat(optimizer.state("b")).isEmpty();
      assertThat(optimizer.state("c")).isEmpty();
      optimizer.saveWeights(folder, SaveOptions.DEFAULT.withType(DType.F32));
      assertThat(ForeignFile.read(folder.resolve("model.safetensors")))
          .containsEntry("a F32", precise)
          .containsEntry("b F32", filled(4, 1));
    }
  }

  @Test
  void loadMatchingGivesNoStateToAFrozenParameterThatItSkips() {
    Path file = folder.resolve("run.safetensors");
    try (PlainFrontEnd saved = open();
        PlainFrontEnd model = open()) {
      trainedOnce(saved).save(file);
      for (String name : List.of("a", "new")) {
        model.put(name, new Variable(model.device().allocate(DType.F32, 2)));
        model.setFrozen(name, true);
      }
      ModelOptimizer optimizer = model.start(MOMENTUM, _ -> {});
      assertThat(optimizer.loadMatching(file).unused()).containsExactly("a");
      assertThat(optimizer.state("a")).isEmpty();
      assertThat(optimizer.state("new")).isEmpty();
      assertThat(optimizer.stepCount("b")).isEqualTo(1);
    }
  }

  @Test
  void aNewHeadStartsAfreshAndARemovedLayerLosesItsState() {
    try (PlainFrontEnd model = open()) {
      ModelOptimizer optimizer = trainedOnce(model);
      model.put("a", new Variable(model.device().allocate(DType.F32, 2)));
      model.put("b", null);
      model.backward(Map.of("a", new float[] {1, 1}, "c", ONES));
      optimizer.step();
      assertThat(model.weights("a")).containsOnly(-1);
      assertThat(optimizer.stepCount("a")).isEqualTo(1);
      assertThat(optimizer.stepCount("c")).isEqualTo(2);
      assertThatThrownBy(() -> optimizer.state("b")).hasMessageContaining("no parameter named 'b'");
    }
  }

  @Test
  void aHeadOfAnotherShapeStartsAfreshUnderTheDefaultIdentity() {
    try (PlainFrontEnd model = open()) {
      model.get("a").identity = "a";
      ModelOptimizer optimizer = trainedOnce(model);
      Variable head = new Variable(model.device().allocate(DType.F32, 2));
      head.identity = "a";
      model.put("a", head);
      optimizer.save(folder.resolve("head.safetensors"));
      model.backward(Map.of("a", new float[] {1, 1}));
      optimizer.step();
      assertThat(model.weights("a")).containsOnly(-1);
    }
  }

  @Test
  void aGroupOfATiedTensorsSecondNameIsToldOfTheTie() {
    try (PlainFrontEnd model = open()) {
      model.tie();
      List<ParameterGroup> groups =
          List.of(ParameterGroup.of(Rule.sgd(1), "b"::equals), MOMENTUM.getFirst());
      assertThatThrownBy(() -> model.start(groups, _ -> {}))
          .hasMessageContaining("'b' is tied to 'a'");
    }
  }

  @Test
  void aFrozenTensorThatMuonCouldNotTrainIsRefusedAtOnceUnlessItIsAVector() {
    try (PlainFrontEnd model = open()) {
      List<ParameterGroup> muon = List.of(ParameterGroup.of(Rule.muon(0.02)));
      model.put("c", new Variable(model.device().allocate(DType.F32, 8)));
      model.setFrozen("c", true);
      model.start(muon, _ -> {});
      model.put("c", new Variable(model.device().allocate(DType.F32, 2, 4, 4)));
      model.setFrozen("c", true);
      assertThatThrownBy(() -> model.start(muon, _ -> {}))
          .hasMessageContainingAll("'c'", "withReshape");
    }
  }

  @Test
  void aSparseGroupIsCheckedBeforeItsFirstGradient() {
    Rule sgd = Rule.sgd(1);
    Map.of(
            "weight decay",
            ParameterGroup.of(sgd.withWeightDecay(0.1)),
            "compact",
            ParameterGroup.of(sgd).withStorage(Storage.COMPACT))
        .forEach(
            (cause, group) -> {
              try (PlainFrontEnd model = open()) {
                model.get("a").sparse = true;
                assertThatThrownBy(() -> model.start(List.of(group), _ -> {}))
                    .hasMessageContainingAll("'a'", cause);
              }
            });
  }

  @ParameterizedTest
  @EnumSource(names = {"BF16", "COMPACT"})
  void normalizationGainsTrainAtASmallRateInAReducedStorage(Storage storage) {
    try (PlainFrontEnd model = open()) {
      model.put(
          "a", new Variable(Fixtures.tensor(model.device(), DType.BF16, ONES, 1, ONES.length)));
      model.put("b", new Variable(model.device().allocate(DType.BF16, SIDE, SIDE)));
      model.put("c", new Variable(model.device().allocate(DType.BF16, (1 << 20) + 1)));
      model.put("d", new Variable(model.device().allocate(DType.BF16, 1 << 20)));
      ModelOptimizer optimizer =
          model.start(List.of(ParameterGroup.of(Rule.adam(1e-5))), s -> s.storage(storage));
      for (int step = 0; step < 400; step++) {
        model.backward(Map.of("a", ONES));
        optimizer.step();
      }
      assertThat(model.weights("a")).containsOnly(1 - 1f / 256); // The nearest bf16 to 1 - 0.004.
      optimizer.allocateState();
      assertThat(
              Stream.of("b", "c", "d")
                  .map(name -> optimizer.state(name).get("firstMoment").type() == DType.F32))
          .containsExactly(false, false, true);
    }
  }

  @Test
  void stateNeverPassesToAnotherTensorWhenNamesShift() {
    try (PlainFrontEnd model = open()) {
      ModelOptimizer optimizer = trainedOnce(model);
      model.put("d", model.get("c"));
      model.put("c", new Variable(model.device().allocate(DType.F32, SIDE, SIDE)));
      model.backward(Map.of("c", ONES, "d", ONES));
      optimizer.step();
      assertThat(model.weights("c")).containsOnly(-1);
    }
  }

  @Test
  void loadsATiedTensorThatWasSavedUnderItsOtherName() {
    Path file = folder.resolve("tied.safetensors");
    try (PlainFrontEnd saved = open();
        PlainFrontEnd tied = open()) {
      saved.put("a", null);
      ModelOptimizer first = saved.start(MOMENTUM, _ -> {});
      saved.backward(Map.of("b", ONES));
      first.step();
      first.save(file);
      tied.tie();
      ModelOptimizer second = tied.start(MOMENTUM, _ -> {});
      second.load(file);
      assertThat(tied.weights("a")).isEqualTo(saved.weights("b"));
      assertThat(second.stepCount("a")).isEqualTo(1);
    }
  }

  @Test
  void aFrozenParameterNeedsNoGroupUntilItThaws() {
    try (PlainFrontEnd model = open()) {
      model.setFrozen("c", true);
      model.start(List.of(ParameterGroup.of(Rule.sgd(1), name -> !name.equals("c"))), _ -> {});
      model.setFrozen("c", false);
      model.backward(Map.of("c", ONES));
      assertThatThrownBy(model::step).hasMessageContaining("'c': no group takes it");
    }
  }

  @Test
  void aListThatGrowsInPlaceIsNoticed() {
    try (PlainFrontEnd model = open()) {
      ModelOptimizer optimizer = trainedOnce(model);
      Variable late = new Variable(model.device().allocate(DType.F32, 1));
      late.gradient.values().copyFrom(new float[] {1});
      late.reached = true;
      model.parameters().add(new PlainFrontEnd.Named("late", late));
      model.backward(Map.of("a", ONES));
      optimizer.step();
      assertThat(late.weight.toFloatArray()).containsExactly(-1);
    }
  }

  private static ModelOptimizer trainedOnce(PlainFrontEnd model) {
    ModelOptimizer optimizer = model.start(MOMENTUM, _ -> {});
    model.backward(Map.of("a", ONES, "b", ONES, "c", ONES));
    optimizer.step();
    return optimizer;
  }
}
