package dev.descent.contract;

import static dev.descent.contract.Fixtures.assertClose;
import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.weights;
import static dev.descent.contract.Fixtures.widen;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.Adafactor;
import dev.descent.DType;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Adafactor on every kind of shape. */
abstract class AdafactorContract extends Contract {
  /** The sizes lie on both sides of a warp's share, a band of rows and a CPU task. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "20011",
        "1 9",
        "9 1",
        "63 64",
        "64 63",
        "256 5",
        "257 131",
        "2 17000",
        "2 70 500",
        "700 3 3 3"
      })
  void followsItsSpecification(String axes) {
    long[] shape =
        Stream.of(axes.split(" ", -1))
            .filter(s -> !s.isEmpty())
            .mapToLong(Long::parseLong)
            .toArray();
    int size = (int) Arrays.stream(shape).reduce(1, (a, b) -> a * b);
    int rows = shape.length < 2 ? 0 : (int) shape[shape.length - 2];
    int columns = shape.length < 2 ? size : (int) shape[shape.length - 1];
    Adafactor rule = Rule.adafactor(0.1);
    // A view at an odd offset, whose gradient is unscaled first.
    Tensor weight = device.allocate(DType.F32, size + 3).slice(3, shape);
    weight.copyFrom(gaussian(0, size));
    Parameter parameter = new Parameter("w", weight, device.allocate(DType.F32, shape));
    Optimizer optimizer =
        builderOf(rule, vector("other", 1, 2), parameter).gradientScale(0.25).build();
    AdafactorSpecification specification = new AdafactorSpecification(rule, size, rows, columns);
    double[] expected = widen(gaussian(0, size));
    for (int t = 1; t <= 2; t++) {
      float[] gradient = gaussian(t, size);
      for (int i = 0; i < size; i++) {
        gradient[i] *= (float) (1 + i / columns % 5) * (1 + i % columns % 3);
      }
      step(optimizer, parameter, gradient);
      double[] change =
          specification.change(
              Arrays.stream(widen(gradient)).map(g -> g / 4).toArray(), expected, 0.1, t);
      Arrays.setAll(expected, i -> expected[i] - change[i]);
    }
    assertClose(weights(parameter), expected, RuleContract.TOLERANCE);
  }

  @ParameterizedTest
  @CsvSource({"vector, false", "vector, true", "stack, false", "stack, true"})
  void followsItsPeerOnOtherShapes(String kind, boolean t5) {
    long[] shape = kind.equals("vector") ? new long[] {30} : new long[] {2, 5, 3};
    Parameter parameter = parameter(device, "w", DType.F32, joined(1), shape);
    Adafactor rule = Rule.adafactor(0.02);
    Optimizer optimizer = builderOf(t5 ? rule.withT5Form() : rule, parameter).build();
    for (int t = 3; t < RuleContract.STEPS; t += 2) {
      step(optimizer, parameter, joined(t));
    }
    assertClose(
        weights(parameter),
        widen(Recording.floats((t5 ? "adafactor-t5-" : "adafactor-") + kind)),
        RuleContract.TOLERANCE);
  }

  @ParameterizedTest
  @EnumSource(Storage.class)
  void keepsStateForRowsAndColumnsOnly(Storage storage) {
    Optimizer optimizer =
        builderOf(
                Rule.adafactor(1),
                parameter(device, "stack", DType.F32, new float[6000], 2, 30, 100),
                vector("bias", new float[5000]))
            .storage(storage)
            .build();
    assertThat(optimizer.state("stack")).containsOnlyKeys("rowVariance", "columnVariance");
    assertThat(optimizer.state("stack").values())
        .extracting(Tensor::byteSize)
        .containsExactly(4L * 60, 4L * 200);
    assertThat(optimizer.state("bias")).containsOnlyKeys("variance");
  }

  @Test
  void aNonFiniteElementOfAVectorKeepsItsVariance() {
    Parameter parameter = vector("w", 1, 1, 1);
    Optimizer optimizer = builderOf(Rule.adafactor(0.5), parameter).build();
    step(optimizer, parameter, 2, 2, 2);
    assertThatThrownBy(
            () -> {
              step(optimizer, parameter, Float.NaN, 3e19f, 2);
              optimizer.synchronize();
            })
        .isInstanceOf(NonFiniteException.class);
    assertThat(weights(parameter)).startsWith(0.5f, 0.5f);
    assertThat(weights(parameter)[2]).isLessThan(0.5f);
    assertClose(optimizer.state("w").get("variance").toFloatArray(), new double[] {4, 4, 4}, 1e-6);
  }

  @Test
  void rowsOfZerosStayWhereTheyAreInBothForms() {
    for (Rule rule : List.of(Rule.adafactor(0.5), Rule.adafactor(0.5).withT5Form())) {
      Parameter parameter = parameter(device, "w", DType.F32, Fixtures.filled(6, 1), 3, 2);
      try (Optimizer optimizer = builderOf(rule, parameter).build()) {
        step(optimizer, parameter, new float[6]);
        step(optimizer, parameter, 0, 0, 0, 1e15f, 0, 0);
      }
      assertThat(weights(parameter)[3]).isLessThan(0.5f);
      assertThat(weights(parameter)).containsOnly(1, weights(parameter)[3]);
    }
  }

  /** A load moves 2¹⁸ elements at a time, and this state is longer. */
  @Test
  void aLongStateComesBackFromACheckpoint(@TempDir Path folder) {
    int columns = (1 << 18) + 5;
    List<Optimizer> optimizers = new ArrayList<>();
    for (int i = 0; i < 2; i++) {
      optimizers.add(
          builderOf(
                  Rule.adafactor(1),
                  new Parameter("w", device.allocate(DType.F32, 2, columns), null))
              .build());
    }
    float[] variances = new float[columns];
    for (int j = 0; j < columns; j++) {
      variances[j] = j;
    }
    optimizers.getFirst().state("w").get("columnVariance").copyFrom(variances);
    optimizers.getFirst().state("w").get("rowVariance").copyFrom(new float[] {3, 4});
    optimizers.getFirst().save(folder.resolve("run"));
    optimizers.getLast().load(folder.resolve("run"));
    assertThat(snapshot(optimizers.getLast())).isEqualTo(snapshot(optimizers.getFirst()));
  }

  /** Returns two of the recorded gradients, end to end. */
  private static float[] joined(int first) {
    float[] both = Arrays.copyOf(Recording.floats("gradient@" + first), 30);
    System.arraycopy(Recording.floats("gradient@" + (first + 1)), 0, both, 15, 15);
    return both;
  }
}
