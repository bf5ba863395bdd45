package dev.descent.internal.solve;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.HessianModel.Step;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.OptionalInt;
import java.util.SplittableRandom;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A back end's operations, and the updates that are built on them, against plain formulas. */
public abstract class SpaceContract {
  private final SplittableRandom random = new SplittableRandom(3);
  private final IdentityHashMap<Span, Tensor> tensors = new IdentityHashMap<>();
  private final List<Space<Span>> spaces = new ArrayList<>();
  private Device device;
  private Space<Span> space;
  private int n;

  protected abstract Device open();

  /** Returns sizes on both sides of those at which the factorization changes its method. */
  protected int[] choleskySizes() {
    return new int[] {2, 31, 32, 33, 64, 65, 101};
  }

  @BeforeEach
  void openDevice() {
    device = open();
  }

  @AfterEach
  void closeDevice() {
    spaces.forEach(Space::close);
    device.close();
  }

  /** Small whole numbers make every result exact in both types. */
  @ParameterizedTest
  @EnumSource(names = {"F32", "F64"})
  void sweepsAreExactAtAwkwardSizes(DType type) {
    for (int size : new int[] {1, 2, 3, 5, 8, 17, 67, 129, 4_099, 16_391}) {
      useSpace(type, size);
      int count = size < 1_000 ? 37 : 6;
      List<double[]> values = Stream.generate(this::wholeNumbers).limit(count).toList();
      List<Span> vectors = values.stream().map(this::vector).toList();
      double[] weights = random.ints(count, -3, 4).asDoubleStream().toArray();
      Span out = vector(each(_ -> Double.NaN));
      space.combine(out, weights, vectors);
      assertThat(read(out))
          .isEqualTo(
              each(
                  i ->
                      IntStream.range(0, count)
                          .mapToDouble(k -> weights[k] * values.get(k)[i])
                          .sum()));

      double[] sums = new double[2 * count];
      space.dots(vectors, vectors.get(0), vectors.get(1), sums);
      for (int k = 0; k < 2 * count; k++) {
        assertThat(sums[k]).isEqualTo(dot(values.get(k / 2), values.get(k % 2)));
      }
      assertThat(space.dot(vectors.get(2), vectors.get(0))).isEqualTo(sums[4]);

      space.set(out, size - 1, -1e6);
      assertThat(space.maxAbs(out)).isEqualTo(1e6);
      space.set(out, size / 2, Double.NaN);
      assertThat(space.maxAbs(out)).isNaN();
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "F64"})
  void everyElementWiseFunctionMatchesItsDefinition(DType type) {
    useSpace(type, 333);
    double[] u = each(_ -> random.nextInt(-2, 3));
    double[] v = each(_ -> random.nextInt(0, 3));
    double[] w = each(_ -> random.nextInt(0, 3));
    double[] z = each(_ -> random.nextInt(0, 3));
    for (Operation operation : Operation.values()) {
      Span out = vector(u);
      space.map(operation, out, 3, out, vector(v), vector(w), vector(z));
      double[] expected = each(i -> space.round(operation.apply(3, u[i], v[i], w[i], z[i], i)));
      assertThat(read(out)).as("%s", operation).containsExactly(expected, within(0.0));
    }
  }

  @Test
  void squaresOfLargeFloatsDoNotOverflow() {
    useSpace(DType.F32, 64);
    assertThat(space.norm(vector(each(_ -> 0x1p100)))).isEqualTo(0x1p103);
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "F64"})
  void choleskySolvesAShiftedMatrixAndRefusesAnIndefiniteOne(DType type) {
    for (int size : choleskySizes()) {
      useSpace(type, size);
      Cholesky<Span> cholesky = space.cholesky();
      Span ones = vector(each(_ -> 1));
      for (int row = 0; row < n; row++) {
        cholesky.setRow(row, vector(each(_ -> -1.0 / n))); // Its eigenvalues are -1 and 0.
      }
      assertThat(cholesky.factor(0.9, ones)).isFalse();
      assertThat(cholesky.factor(Double.POSITIVE_INFINITY, ones)).isFalse();
      assertThat(cholesky.factor(3, ones)).isTrue();
      double[] x = wholeNumbers();
      double mean = dot(x, each(_ -> 1.0 / n));
      Span b = vector(each(i -> 3 * x[i] - mean));
      cholesky.solve(b);
      assertThat(read(b)).containsExactly(x, within(1e3 * space.epsilon()));
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"DFP", "BFGS", "LBFGS"})
  void everyUpdateMeetsTheSecantConditionAndMatchesItsDenseFormula(Method method) {
    useSpace(DType.F64, 11);
    HessianModel<Span> direction = model(method, OptionalInt.of(3));
    DenseFormula formula = new DenseFormula(method, 3);
    double[] gradient = wholeNumbers();
    double[] proposal = scaled(-0.1, gradient);
    for (int update = 0; update < 8; update++) {
      double multiple = random.nextDouble(0.5, 1.5);
      double[] s = scaled(multiple, proposal);
      double[] y = each(i -> s[i] * (1 + i + random.nextDouble()));
      double[] before = gradient;
      gradient = each(i -> before[i] + y[i]);
      formula.update(s, y);

      proposal = propose(direction, gradient, step(s, y, multiple, dot(before, s)));
      assertThat(proposal).containsExactly(scaled(-1, formula.times(gradient)), within(1e-11));
      assertThat(propose(direction, y, null)).containsExactly(scaled(-1, s), within(1e-11));
      propose(direction, gradient, null); // The next update follows this proposal.
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"DFP", "BFGS", "LBFGS"})
  void aPairIsSkippedOnlyWhenTheTypeCannotInvertItsCurvature(Method method) {
    for (DType type : List.of(DType.F32, DType.F64)) {
      useSpace(type, 1);
      double[] tiny = {1e-20};
      HessianModel<Span> direction = model(method, OptionalInt.empty());
      assertThat(propose(direction, tiny, step(tiny, scaled(-1, tiny), 1, -1e-40))).isEmpty();
      assertThat(propose(direction, tiny, step(tiny, tiny, 1, -1e-40)))
          .hasSize(type == DType.F32 ? 0 : 1);
    }
  }

  static double dot(double[] u, double[] v) {
    return IntStream.range(0, u.length).mapToDouble(i -> u[i] * v[i]).sum();
  }

  /** Returns the direction, or nothing if there is no model. */
  private double[] propose(HessianModel<Span> direction, double[] gradient, Step<Span> last) {
    Span out = space.allocate();
    return direction.propose(new Point<>(space), vector(gradient), last, out)
        ? read(out)
        : new double[0];
  }

  private Step<Span> step(double[] s, double[] y, double multiple, double slope) {
    Point<Span> change = new Point<>(space);
    change.x = vector(s);
    change.gradient = vector(y);
    return new Step<>(change, multiple, slope);
  }

  private HessianModel<Span> model(Method method, OptionalInt history) {
    return method.model(new Evaluator<>(space, null, null, null), null, null, null, history);
  }

  private void useSpace(DType type, int size) {
    Allocator<Span> allocator =
        (rows, columns) -> {
          Tensor tensor = device.allocate(type, rows, columns);
          tensors.put(DeviceTensor.spanOf(tensor), tensor);
          return DeviceTensor.spanOf(tensor);
        };
    n = size;
    space = BackendDevice.backendOf(device).solverSpace(type, size, allocator);
    spaces.add(space);
  }

  private Span vector(double[] values) {
    Span vector = space.allocate();
    tensors.get(vector).copyFrom(values);
    return vector;
  }

  private double[] read(Span vector) {
    return tensors.get(vector).toDoubleArray();
  }

  private double[] wholeNumbers() {
    return each(_ -> random.nextInt(-9, 10));
  }

  private double[] scaled(double factor, double[] values) {
    return each(i -> factor * values[i]);
  }

  private double[] each(IntToDoubleFunction element) {
    return IntStream.range(0, n).mapToDouble(element).toArray();
  }
}
