package dev.descent.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Parameter;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.DoubleSupplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Solvers on the tensors and parameters of a device. */
public abstract class TensorSolverContract extends FailureContract {
  protected Device device;

  protected abstract Device open();

  @BeforeEach
  void openDevice() {
    device = open();
  }

  @AfterEach
  void closeDevice() {
    device.close();
  }

  @Override
  Result minimize(Solver solver, Objective objective, double... start) {
    try (Tensor x = tensor(DType.F64, start)) {
      Outcome outcome = solver.minimize(onDevice(objective), x);
      return new Result(x.toDoubleArray(), outcome);
    }
  }

  @Override
  Solver newton(Hessian hessian) {
    return Solver.tensorNewton(
        (x, matrix) -> edit(matrix, values -> hessian.evaluate(x.toDoubleArray(), values)));
  }

  @Override
  Solver newtonCg(HessianProduct product) {
    return Solver.tensorNewtonCg(
        (x, v, out) ->
            edit(out, values -> product.evaluate(x.toDoubleArray(), v.toDoubleArray(), values)));
  }

  @ParameterizedTest
  @MethodSource("methods")
  void followsThePathThatArraysTake(Solver solver) {
    Mgh problem = Mgh.extendedRosenbrock(38);
    double[] start = Mgh.series(38, i -> Math.cos(i));
    Result expected = solver.withMaxIterations(6).minimize(problem, start);
    Result actual = minimize(solver.withMaxIterations(6), problem, start);
    assertThat(actual.x()).containsExactly(expected.x(), within(1e-5));
    assertThat(actual.evaluations()).isEqualTo(expected.evaluations());
  }

  @ParameterizedTest
  @MethodSource("methods")
  void solvesInFp32AtAnyScale(Solver solver) {
    for (double scale : new double[] {1e-12, 1, 1e25}) {
      Tensor x = tensor(DType.F32, -1.2, 1);
      Objective scaled =
          (point, gradient) -> {
            double value = Mgh.ROSENBROCK.evaluate(point, gradient);
            gradient[0] *= scale;
            gradient[1] *= scale;
            return (float) (scale * value);
          };
      Outcome outcome = solver.minimize(onDevice(scaled), x);
      assertThat(x.toDoubleArray())
          .as("%s", outcome)
          .containsExactly(new double[] {1, 1}, within(1e-4));
      assertThat(outcome.converged()).as("%s", outcome).isTrue();
    }
  }

  /** Returns how many fits of each kind {@link #rawFitsAreNeverWrongAndConverged} draws. */
  protected int rawFits() {
    return 9;
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "F64"})
  void rawFitsAreNeverWrongAndConverged(DType type) {
    int solved = 0;
    for (int seed = 0; seed < rawFits(); seed++) {
      RawFit fit = new RawFit(seed, 3 + seed / 9 % 6, type == DType.F32);
      try (Tensor x = tensor(type, fit.start())) {
        Outcome outcome =
            (seed % 2 == 0 ? Solver.lbfgs() : Solver.bfgs()).minimize(onDevice(fit), x);
        solved += fit.isSolved(outcome, x.toDoubleArray()) ? 1 : 0;
      }
    }
    assertThat((double) solved).isGreaterThanOrEqualTo(Math.floor(0.98 * rawFits()));
  }

  @Test
  void fp32BoundsAreRoundedInwards() {
    double[] lower = {0.7, -5};
    double[] upper = {5, 0.1};
    Objective guarded =
        (point, gradient) -> {
          assertThat(point[0]).isGreaterThanOrEqualTo(0.7);
          assertThat(point[1]).isLessThanOrEqualTo(0.1);
          return Mgh.ROSENBROCK.evaluate(point, gradient);
        };
    Tensor x = tensor(DType.F32, 2, -1);
    assertThat(Solver.lbfgs().withBounds(lower, upper).minimize(onDevice(guarded), x).converged())
        .isTrue();
    assertThat(x.toDoubleArray()).containsExactly(Math.nextUp(0.7f), Math.nextDown(0.1f));
  }

  @Test
  void boundsAndL1FollowTheOrderOfAModelsParameters() {
    List<Parameter> parameters = List.of(parameter("a", 2), parameter("b", 1));
    DoubleSupplier loss =
        () -> {
          double sum = 0;
          for (Parameter parameter : parameters) {
            double[] weights = parameter.weight().toDoubleArray();
            parameter.gradient().copyFrom(Mgh.series(weights.length, i -> weights[i] - 2));
            sum += Arrays.stream(weights).map(weight -> (weight - 2) * (weight - 2) / 2).sum();
          }
          return sum;
        };
    Solver solver =
        Solver.lbfgs()
            .withBounds(new double[] {-1, -1, -1}, new double[] {1, 9, 9})
            .withL1(new double[] {0, 3, 0.5});
    assertThat(solver.minimize(loss, parameters).converged()).isTrue();
    assertThat(parameters.getFirst().weight().toDoubleArray()).containsExactly(1, 0);
    assertThat(parameters.getLast().weight().toDoubleArray()[0]).isCloseTo(1.5, within(1e-4));
  }

  @Test
  void theObjectiveSeesTheShapeOfTheStartAndMayCloseItsTensors() {
    Tensor x = device.allocate(DType.F64, 7).slice(1, 2, 3);
    TensorObjective quadratic = onDevice(new Quadratic(6));
    Solver.lbfgs()
        .minimize(
            (point, gradient) -> {
              try (point;
                  gradient) {
                assertThat(point.shape()).isEqualTo(gradient.shape()).containsExactly(2, 3);
                return quadratic.evaluate(point, gradient);
              }
            },
            x);
    assertThat(x.toDoubleArray()).containsExactly(new Quadratic(6).minimum(), within(1e-6));
  }

  @Test
  void anObjectiveThatThrowsLeavesTheLastAcceptedPoint() {
    Tensor x = tensor(DType.F64, -1.2, 1);
    List<double[]> path = new ArrayList<>();
    Objective failing =
        (point, gradient) -> {
          if (path.size() == 3) {
            throw new IllegalStateException("The data ran out");
          }
          return Mgh.ROSENBROCK.evaluate(point, gradient);
        };
    Solver solver = Solver.lbfgs().withCallback(step -> path.add(step.x()));
    assertThatIllegalStateException()
        .isThrownBy(() -> solver.minimize(onDevice(failing), x))
        .withMessage("The data ran out");
    assertThat(x.toDoubleArray()).isEqualTo(path.getLast());
  }

  @Test
  void closingTheDeviceDuringASolveThrows() {
    Solver solver =
        Solver.lbfgs()
            .withCallback(
                _ -> {
                  device.close();
                  return true;
                });
    assertThatIllegalStateException().isThrownBy(() -> minimize(solver, Mgh.ROSENBROCK, -1.2, 1));
  }

  @Test
  void trainsAListOfParametersWhoseGradientsAccumulate() {
    List<Parameter> parameters =
        List.of(parameter("a", 2, 3), parameter("none", 0), parameter("b"));
    DoubleSupplier loss =
        () -> {
          double sum = 0;
          for (Parameter parameter : parameters) {
            double[] weights = parameter.weight().toDoubleArray();
            double[] gradient = parameter.gradient().toDoubleArray();
            for (int i = 0; i < weights.length; i++) {
              sum += Math.cosh(weights[i] - i - 1);
              gradient[i] += Math.sinh(weights[i] - i - 1);
            }
            parameter.gradient().copyFrom(gradient);
          }
          return sum;
        };
    Outcome outcome = Solver.lbfgs().minimize(loss, parameters);
    assertThat(outcome.converged()).isTrue();
    assertThat(loss.getAsDouble()).isEqualTo(outcome.value());
    assertThat(parameters.getFirst().weight().toDoubleArray())
        .containsExactly(new double[] {1, 2, 3, 4, 5, 6}, within(5e-3));
    assertThat(parameters.getLast().weight().toDoubleArray()[0]).isCloseTo(1, within(5e-3));
  }

  @Test
  void aCallbackFindsItsPointInTheWeights() {
    Parameter parameter = parameter("a", 1);
    DoubleSupplier kinked =
        () -> {
          double x = parameter.weight().toDoubleArray()[0] - 0.3;
          parameter.gradient().copyFrom(new double[] {x < 0 ? -1 : 7});
          return Math.max(-x, 7 * x);
        };
    Callback compare =
        step -> {
          assertThat(parameter.weight().toDoubleArray()).isEqualTo(step.x());
          return true;
        };
    Solver solver = Solver.lbfgs().withMaxIterations(3).withCallback(compare);
    assertThat(solver.minimize(kinked, List.of(parameter)).iterations()).isPositive();
  }

  @Test
  void refusesParametersThatItCannotTrain() {
    Parameter good = parameter("good", 2);
    Tensor half = device.allocate(DType.BF16, 2);
    Tensor wide = device.allocate(DType.F64, 2);
    for (Parameter bad :
        List.of(
            new Parameter("bad", device.allocate(DType.F32, 2), null),
            new Parameter("bad", half, device.allocate(DType.BF16, 2)),
            new Parameter("bad", wide, device.allocate(DType.F64, 2)),
            new Parameter("bad", good.weight(), device.allocate(DType.F32, 2)))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> Solver.lbfgs().minimize(() -> 0, List.of(good, bad)))
          .withMessageContaining("'bad'");
    }
  }

  @Test
  void refusesAMatrixThatCannotFitBeforeAnyEvaluation() {
    Tensor x = device.allocate(DType.F32, 1 << 21);
    for (Solver solver : List.of(Solver.bfgs(), Solver.dfp(), Solver.newton())) {
      assertThatIllegalArgumentException()
          .isThrownBy(
              () ->
                  solver.minimize(
                      (_, _) -> {
                        throw new AssertionError();
                      },
                      x))
          .withMessageContaining("L-BFGS");
    }
  }

  @Test
  void refusesOtherTypesAndSecondDerivativesOfArrays() {
    TensorObjective objective = onDevice(Mgh.ROSENBROCK);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Solver.bfgs().minimize(objective, device.allocate(DType.BF16, 2)))
        .withMessageContaining("F32 or F64");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> minimize(Solver.newton(Mgh.ROSENBROCK::hessian), Mgh.ROSENBROCK, 0, 0))
        .withMessageContaining("tensorNewton");
  }

  @Test
  void checksTheGradientOfATensorObjective() {
    Tensor x = tensor(DType.F32, -1.2, 1);
    assertThat(GradientCheck.of(onDevice(Mgh.ROSENBROCK), x).passed()).isTrue();
    Objective wrong =
        (point, gradient) -> {
          double value = Mgh.ROSENBROCK.evaluate(point, gradient);
          gradient[1] *= 1.1;
          return value;
        };
    assertThat(GradientCheck.of(onDevice(wrong), x))
        .extracting(GradientCheck::passed, GradientCheck::index)
        .containsExactly(false, 1);
    TensorObjective forgetful = (point, _) -> (float) (24 + point.toDoubleArray()[0]);
    assertThat(GradientCheck.of(forgetful, x).passed()).isFalse();
  }

  protected static TensorObjective rosenbrock() {
    return onDevice(Mgh.ROSENBROCK);
  }

  protected Tensor tensor(DType type, double... values) {
    Tensor tensor = device.allocate(type, values.length);
    tensor.copyFrom(values);
    return tensor;
  }

  static TensorObjective onDevice(Objective objective) {
    return (x, gradient) -> {
      double[] value = new double[1];
      edit(gradient, values -> value[0] = objective.evaluate(x.toDoubleArray(), values));
      return value[0];
    };
  }

  private Parameter parameter(String name, long... shape) {
    return new Parameter(
        name, device.allocate(DType.F32, shape), device.allocate(DType.F32, shape));
  }

  private static void edit(Tensor tensor, Consumer<double[]> change) {
    double[] values = tensor.toDoubleArray();
    change.accept(values);
    tensor.copyFrom(values);
  }
}
