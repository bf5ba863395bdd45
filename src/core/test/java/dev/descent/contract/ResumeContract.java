package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import dev.descent.DType;
import dev.descent.LoadReport;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Settings across a checkpoint, and loads into a model that has changed. */
abstract class ResumeContract extends Contract {
  @TempDir Path folder;

  @Test
  void whatWasChangedByHandComesBackInAnyOrderOfGroups() {
    Rule muon = Rule.muon(0.02).withMomentum(0.9).withNewtonSchulzSteps(3);
    Optimizer saved =
        builderOf(Rule.adamW(3e-3), vector("a", 1))
            .add(Rule.muon(0.02), List.of(matrix("b", 2)))
            .build();
    saved.setLearningRate(0, 4.7e-5);
    saved.setRule(1, muon);
    saved.setGradientScale(0.25);
    saved.save(file());
    Optimizer resumed =
        builderOf(Rule.muon(0.02), matrix("b", 2))
            .add(Rule.adamW(3e-3), List.of(vector("a", 0)))
            .build();
    assertThat(Warnings.during(() -> resumed.load(file()))).isEmpty();
    assertThat(List.of(resumed.rule(0), resumed.rule(1))).containsExactly(muon, Rule.adamW(4.7e-5));
    assertThat(resumed.report().learningRates()).containsExactly(0.02, 4.7e-5);
    for (Optimizer optimizer : List.of(saved, resumed)) {
      optimizer
          .parameters()
          .forEach(p -> p.gradient().copyFrom(gaussian(1, (int) p.weight().size())));
      optimizer.step();
    }
    assertThat(snapshot(resumed)).isEqualTo(snapshot(saved));
    resumed.save(file());
    Optimizer again =
        builderOf(Rule.muon(0.02), matrix("b", 2))
            .add(Rule.adamW(3e-3), List.of(vector("a", 0)))
            .build();
    again.load(file());
    assertThat(again.learningRate(1)).as("after a second resume").isEqualTo(4.7e-5);
  }

  @Test
  void aSettingThatTheProgramWasBuiltWithWinsAndIsLogged() {
    Optimizer saved = builderOf(Rule.adamW(3e-3), vector("a", 1)).clipNorm(1).build();
    saved.setRule(0, Rule.adamW(4.7e-5).withBetas(0.8, 0.999));
    saved.save(file());
    Optimizer resumed =
        builderOf(Rule.adamW(1e-3).withWeightDecay(0.5), vector("a", 0))
            .schedule(Schedule.warmup(5))
            .build();
    assertThat(Warnings.during(() -> resumed.load(file())))
        .singleElement()
        .asString()
        .contains(
            "group 0's learningRate is 0.001, and was 4.7E-5",
            "weightDecay is 0.5, and was 0.01",
            "clipNorm is off, and was 1.0",
            "schedule is")
        .doesNotContain("beta1");
    assertThat(resumed.rule(0))
        .isEqualTo(Rule.adamW(1e-3).withWeightDecay(0.5).withBetas(0.8, 0.999));
  }

  @Test
  void aGroupThatIsStillEmptyGetsItsRateBackToo() {
    Optimizer saved = builderOf(Rule.sgd(1), vector("a", 1)).add(Rule.sgd(2), List.of()).build();
    saved.setLearningRate(1, 0.5);
    saved.save(file());
    Optimizer resumed = builderOf(Rule.sgd(1), vector("a", 1)).add(Rule.sgd(2), List.of()).build();
    resumed.load(file());
    assertThat(resumed.learningRate(1)).isEqualTo(0.5);
  }

  @Test
  void aNewGroupTakesNothingFromTheSavedGroupThatHadItsNumber() {
    Optimizer saved = builderOf(Rule.sgd(1), vector("body", 1)).build();
    saved.setLearningRate(0, 0.5);
    saved.save(file());
    Optimizer resumed =
        builderOf(Rule.sgd(1), vector("head", 1))
            .add(Rule.sgd(1), List.of(vector("body", 1)))
            .build();
    assertThat(Warnings.during(() -> resumed.loadMatching(file()))).isEmpty();
    assertThat(List.of(resumed.learningRate(0), resumed.learningRate(1))).containsExactly(1.0, 0.5);
  }

  @Test
  void aLoopResumesAtTheAttemptedStepsAfterASkip() {
    Parameter parameter = vector("a", 1);
    Optimizer saved = builderOf(Rule.sgd(1), parameter).measureNorm().build();
    step(saved, parameter, 1);
    step(saved, parameter, Float.NaN);
    saved.save(file());
    Optimizer resumed = builderOf(Rule.sgd(1), vector("a", 1)).measureNorm().build();
    resumed.load(file());
    assertThat(resumed.report().attemptedSteps()).isEqualTo(2);
    resumed.setSchedulePosition(5);
    assertThat(resumed.report().attemptedSteps()).isEqualTo(6);
    resumed.setSchedulePosition(0);
    assertThat(resumed.report().attemptedSteps()).as("of a new run").isZero();
  }

  @Test
  void loadMatchingServesANewHeadAGrownModelAndAnotherFrozenSet() {
    Parameter body = matrix("body", 3);
    Optimizer saved =
        builderOf(Rule.adam(1), body, matrix("head", 2), matrix("frozen now", 2)).build();
    step(saved, body, gaussian(1, 9));
    saved.save(file(), Map.of("epoch", "1"));
    Optimizer changed =
        builderOf(Rule.adam(1), matrix("grown", 2), matrix("head", 4), matrix("body", 3)).build();
    changed.setStepCount("grown", 7);
    Map<String, String> expected = snapshot(changed);
    snapshot(saved)
        .forEach(
            (key, digest) ->
                expected.computeIfPresent(key, (_, own) -> key.startsWith("body") ? digest : own));
    assertThatThrownBy(() -> changed.load(file())).hasMessageContaining("loadMatching");
    assertThat(changed.loadMatching(file()))
        .isEqualTo(
            new LoadReport(
                Map.of("epoch", "1"), List.of("grown", "head"), List.of("frozen now", "head")));
    assertThat(snapshot(changed)).isEqualTo(expected);
    assertThat(changed.report().steps()).isEqualTo(1);
  }

  @Test
  void loadMatchingRefusesAFileThatSharesNothingAndAnotherRule() {
    builderOf(Rule.adam(1), vector("module.a", 1)).build().save(file());
    assertThatThrownBy(() -> builderOf(Rule.adam(1), vector("a", 1)).build().loadMatching(file()))
        .isInstanceOf(CheckpointException.class)
        .hasMessageContainingAll("no parameter", "'module.a'");
    assertThatThrownBy(
            () -> builderOf(Rule.lion(1), vector("module.a", 1)).build().loadMatching(file()))
        .hasMessageContaining("rule");
  }

  private Path file() {
    return folder.resolve("run.safetensors");
  }

  private Parameter matrix(String name, int side) {
    return parameter(device, name, DType.F32, gaussian(side, side * side), side, side);
  }
}
