package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.tensor;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.AdaGrad;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.memory.Span;
import dev.descent.internal.rules.Rules;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Cholesky;
import dev.descent.internal.solve.Operation;
import dev.descent.internal.solve.Space;
import java.lang.foreign.Arena;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Passes every barrier in the kernels, under the emulator's race detector or a GPU's sanitizer.
 * {@code scripts/check-barriers} shows that it fails without any one of them.
 */
@NeedsCuda
class BarrierTest {
  private final Device device = Device.cuda(0);

  @AfterEach
  void close() {
    device.close();
  }

  /** One element-wise rule stands for all, since they share their barriers. */
  static Stream<Rule> rules() {
    return Rule.all().stream()
        .filter(rule -> rule instanceof AdaGrad || Rules.spec(rule).needsWholeTensor());
  }

  @ParameterizedTest
  @MethodSource("rules")
  void noOrderOfThreadsChangesABit(Rule rule) {
    Map<String, String> first = train(rule);
    try (var _ = Emulator.isActive() ? Emulator.set(Emulator.Value.ORDER_SEED, 1) : null) {
      assertThat(train(rule)).isEqualTo(first);
    }
  }

  /** prepare.cu has one block for each 256 tensors, and the last to finish counts the step. */
  @ParameterizedTest
  @ValueSource(ints = {256, 257, 700})
  void anyNumberOfTensorsTakesOneStepAndSkipsAnother(int count) {
    Tensor weights = device.allocate(DType.F32, count);
    Tensor gradients = tensor(device, DType.F32, filled(count, 1));
    List<Parameter> parameters =
        IntStream.range(0, count)
            .mapToObj(i -> new Parameter("p" + i, weights.slice(i, 1), gradients.slice(i, 1)))
            .toList();
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(Rule.sgd(1), parameters)
            .lossScaling(LossScaling.dynamic().withInitialScale(4))
            .build();
    optimizer.step();
    gradients.slice(count - 1, 1).copyFrom(new float[] {Float.NaN});
    optimizer.step();
    assertThat(optimizer.report().steps()).isEqualTo(1);
    assertThat(optimizer.report().nonFinite()).containsExactly("p" + (count - 1));
    assertThat(optimizer.lossScale().toFloatArray()).containsExactly(2);
    assertThat(weights.toFloatArray()).containsOnly(-0.25f);
  }

  @Test
  void theSolversSumAndFactor() {
    try (Arena arena = Arena.ofConfined()) {
      CudaBackend cuda = (CudaBackend) BackendDevice.backendOf(device);
      Allocator<Span> allocator =
          (rows, columns) ->
              new Span(cuda.allocate(rows * columns * Double.BYTES, arena), DType.F64);
      try (Space<Span> space = cuda.solverSpace(DType.F64, 40, allocator)) {
        Span ones = space.allocate();
        space.map(Operation.FILL, ones, 1, ones, ones, ones, ones);
        assertThat(space.dot(ones, ones)).isEqualTo(40);
        Cholesky<Span> fourTimesIdentity = space.cholesky();
        assertThat(fourTimesIdentity.factor(4, ones)).isTrue();
        fourTimesIdentity.solve(ones);
        assertThat(space.maxAbs(ones)).isEqualTo(0.25);
      }
    }
  }

  private Map<String, String> train(Rule rule) {
    Optimizer.Builder builder = Optimizer.builder(device).clipNorm(1).measureParameters();
    for (Storage storage : List.of(Storage.FULL, Storage.COMPACT)) {
      builder.add(
          rule,
          List.of(parameter(device, storage.name(), DType.BF16, gaussian(0, 21 * 203), 21, 203)),
          storage);
    }
    try (Optimizer optimizer = builder.zeroGradients().build()) {
      for (int t = 1; t <= 2; t++) {
        float[] gradient = gaussian(t, 21 * 203);
        optimizer.parameters().forEach(parameter -> parameter.gradient().copyFrom(gradient));
        optimizer.step();
      }
      return snapshot(optimizer);
    }
  }
}
