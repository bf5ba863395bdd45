package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.DType;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What an optimizer tells about a run. */
abstract class MonitoringContract extends Contract {
  @Test
  void aSkipNamesItsCausesAlthoughTheirGradientsAreZeroed() {
    Parameter large = vector("large", new float[40_000]);
    Parameter small = vector("small", 0);
    Parameter table = table(3);
    Optimizer optimizer =
        builderOf(Rule.sgd(1), vector("sound", 0), large, small, table)
            .clipValue(1)
            .measureNorm()
            .zeroGradients()
            .build();
    List<String> warnings =
        Warnings.during(
            () -> {
              large.gradient().slice(39_999, 1).copyFrom(new float[] {Float.NEGATIVE_INFINITY});
              step(optimizer, table, 0, 0, 0, 0, 0, Float.NaN);
              assertThat(optimizer.report().nonFinite()).containsExactly("large", "table");
              step(optimizer, small, Float.NaN);
              optimizer.add(0, List.of(vector("late", 0)));
              assertThat(optimizer.report().nonFinite()).containsExactly("small");
              optimizer.step();
              assertThat(optimizer.report().nonFinite()).isEmpty();
            });
    assertThat(warnings).singleElement().asString().contains("not finite in 'large', 'table'");
    assertThat(optimizer.report().attemptedSteps()).isEqualTo(3);
  }

  @Test
  void aSkipIsLoggedOnlyOnceTheLossScaleCannotExplainIt() {
    Parameter parameter = vector("w", 0);
    Optimizer optimizer =
        builderOf(Rule.sgd(1), parameter)
            .lossScaling(LossScaling.dynamic().withInitialScale(4))
            .build();
    Runnable skip =
        () -> {
          step(optimizer, parameter, Float.POSITIVE_INFINITY);
          assertThat(optimizer.report().nonFinite()).containsExactly("w");
        };
    assertThat(Warnings.during(skip)).isEmpty();
    assertThat(Warnings.during(skip)).isEmpty();
    assertThat(Warnings.during(skip)).singleElement().asString().contains("'w'");
  }

  @ParameterizedTest
  @MethodSource(RULES)
  void theBuilderKnowsTheBytes(RuleTable.Row row) {
    Optimizer.Builder builder = Optimizer.builder(device).averageWeights(0.5);
    for (Storage storage : Storage.values()) {
      Tensor view = device.allocate(DType.BF16, 5000).slice(3, 67, 63);
      builder.add(
          row.rule(),
          List.of(
              new Parameter("view " + storage, view, null),
              new Parameter("small " + storage, device.allocate(DType.F16, 9, 5), null)),
          storage);
    }
    assertThat(builder.stateBytes()).isEqualTo(builder.build().stateBytes());
  }

  @Test
  void theBuilderKnowsTheBytesOfSparseRowsAndOfStateThatWouldNotFit() {
    Optimizer.Builder builder = builderOf(Rule.adam(1), table(5));
    assertThat(builder.stateBytes()).isEqualTo(builder.build().stateBytes());
    if (!device.isCuda()) { // Never read, so no memory needs to lie there.
      Tensor huge =
          device.wrap(MemorySegment.ofAddress(1 << 20).reinterpret(1L << 42), DType.F32, 1L << 40);
      assertThat(builderOf(Rule.adam(1), new Parameter("w", huge, null)).stateBytes())
          .isEqualTo(1L << 43);
    }
  }

  @Test
  void printsItsGroupsRulesAndBytes() {
    Optimizer optimizer =
        builderOf(Rule.adamW(1), vector("w", new float[1024]))
            .add(Rule.sgd(1), List.of(), Storage.BF16)
            .build();
    optimizer.setLearningRate(1, 0.5);
    assertThat(optimizer.toString().lines())
        .containsExactly(
            "Optimizer on " + device + ": 1 parameters, 1,024 elements, 8,192 bytes",
            "  group 0: 1 parameters, 1,024 elements, 8,192 bytes, FULL storage, " + Rule.adamW(1),
            "  group 1: 0 parameters, 0 elements, 0 bytes, BF16 storage, " + Rule.sgd(0.5));
  }

  private Parameter table(int rows) {
    return Parameter.sparse(
        "table",
        device.allocate(DType.F32, 4, 2),
        device.allocate(DType.I32, rows),
        device.allocate(DType.F32, rows, 2));
  }
}
