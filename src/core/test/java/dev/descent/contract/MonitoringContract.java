package dev.descent.contract;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.step;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.ParameterReport;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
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

  /** The sizes lie on both sides of a vector, a compact stage, a CUDA chunk and a CPU task. */
  @ParameterizedTest
  @CsvSource({"F32,FULL", "BF16,FULL", "F16,FULL", "BF16,BF16", "BF16,COMPACT", "F32,COMPACT"})
  void measuresEachParameterAndChangesNoBit(DType type, Storage storage) {
    List<Optimizer> optimizers = new ArrayList<>();
    for (boolean measures : List.of(true, false)) {
      List<Parameter> parameters = new ArrayList<>();
      for (int size : List.of(0, 1, 67, 4096, 4613, 20_001)) {
        parameters.add(Fixtures.parameter(device, "p" + size, type, Fixtures.gaussian(size, size)));
        parameters.getLast().gradient().copyFrom(Fixtures.gaussian(size + 1, size));
      }
      Optimizer.Builder builder =
          Optimizer.builder(device)
              .add(Rule.adam(0.25), parameters.subList(0, 4))
              .add(Rule.sgd(0.5).withMaximize(), parameters.subList(4, 6))
              .storage(storage)
              .gradientScale(0.5);
      optimizers.add((measures ? builder.measureParameters() : builder).build());
    }
    Optimizer measuring = optimizers.getFirst();
    assertThat(measuring.parameterReports()).isEmpty();
    List<Double> weightNorms = measuring.parameters().stream().map(p -> norm(p.weight())).toList();
    optimizers.forEach(Optimizer::step);

    assertThat(Fixtures.snapshot(measuring)).isEqualTo(Fixtures.snapshot(optimizers.getLast()));
    List<ParameterReport> reports = measuring.parameterReports();
    assertThat(reports).hasSize(6);
    for (int i = 0; i < reports.size(); i++) {
      Parameter parameter = measuring.parameters().get(i);
      double gradient = 0.5 * norm(parameter.gradient());
      // Adam's first step moves every element by the rate.
      double update = i < 4 ? 0.25 * Math.sqrt((double) parameter.weight().size()) : 0.5 * gradient;
      assertThat(reports.get(i))
          .usingRecursiveComparison()
          .withEqualsForType((x, y) -> Math.abs(x - y) <= 1e-5 * y, Double.class)
          .isEqualTo(new ParameterReport(parameter.name(), gradient, weightNorms.get(i), update));
    }
    assertThatThrownBy(optimizers.getLast()::parameterReports)
        .hasMessageContaining("measureParameters()");
  }

  @Test
  void reportsOnlyWhatTheLatestStepUpdated() {
    Parameter used = vector("used", 3, 4);
    Optimizer optimizer =
        builderOf(Rule.sgd(1), used, vector("idle", 1)).clipNorm(5).measureParameters().build();
    optimizer.step();
    optimizer.setGradient("idle", null);
    step(optimizer, used, 6, 8);
    optimizer.add(0, List.of(vector("late", 0)));
    assertThat(optimizer.parameterReports())
        .extracting(ParameterReport::name)
        .containsExactly("used");
    assertThat(optimizer.parameterReports().getFirst().gradientNorm()).isEqualTo(10);
    assertThat(optimizer.parameterReports().getFirst().updateNorm()).isCloseTo(5, within(1e-5));
    step(optimizer, used, Float.NaN, 0);
    assertThat(optimizer.parameterReports()).isEmpty();
    assertThatThrownBy(builderOf(Rule.sgd(1), table(1)).measureParameters()::build)
        .hasMessageContainingAll("'table'", "measureParameters");
  }

  @ParameterizedTest
  @EnumSource(Storage.class)
  void anElementThatIsLeftAloneAddsNothingToTheUpdatesNorm(Storage storage) {
    Parameter parameter = vector("w", Fixtures.filled(5001, 2));
    Optimizer optimizer =
        builderOf(Rule.lion(1), parameter).storage(storage).measureParameters().build();
    float[] gradient = Fixtures.filled(5001, 1);
    gradient[700] = gradient[5000] = Float.NaN;
    assertThatThrownBy(
            () -> {
              step(optimizer, parameter, gradient);
              optimizer.synchronize();
            })
        .isInstanceOf(NonFiniteException.class);
    assertThat(optimizer.parameterReports())
        .containsExactly(
            new ParameterReport("w", Double.NaN, Math.sqrt(4 * 5001), Math.sqrt(4999)));
  }

  private static double norm(Tensor tensor) {
    return Math.sqrt(Arrays.stream(tensor.toDoubleArray()).map(x -> x * x).sum());
  }

  private Parameter table(int rows) {
    return Parameter.sparse(
        "table",
        device.allocate(DType.F32, 4, 2),
        device.allocate(DType.I32, rows),
        device.allocate(DType.F32, rows, 2));
  }
}
