package dev.descent;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.filled;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static dev.descent.contract.Fixtures.step;
import static dev.descent.contract.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.sun.management.ThreadMXBean;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** The CPU back end on each kind of Java memory, and on any number of threads. */
class CpuMemoryTest {
  private static final int SIZE = 70_003;

  private final Device device = Device.cpu(3);

  @AfterEach
  void close() {
    device.close();
  }

  static Stream<Arguments> memories() {
    return Stream.of(DType.F32, DType.BF16)
        .flatMap(
            type ->
                Stream.<Supplier<MemorySegment>>of(
                        () -> MemorySegment.ofArray(new float[SIZE + 1]),
                        () -> MemorySegment.ofArray(new short[2 * SIZE + 2]),
                        () -> MemorySegment.ofArray(new byte[4 * SIZE + 4]),
                        () -> Arena.ofAuto().allocate(4L * SIZE + 4, 4))
                    .map(memory -> Arguments.of(type, memory)));
  }

  @ParameterizedTest
  @MethodSource("memories")
  void everyKindOfSegmentGivesTheSameBits(DType type, Supplier<MemorySegment> memory) {
    Supplier<Tensor> view = () -> device.wrap(memory.get().asSlice(type.bytes()), type, SIZE);
    assertThat(train(device, view, Storage.FULL))
        .isEqualTo(train(device, () -> device.allocate(type, SIZE), Storage.FULL));
  }

  @ParameterizedTest
  @EnumSource(Storage.class)
  void theThreadCountChangesNoBit(Storage storage) {
    try (Device alone = Device.cpu(1)) {
      assertThat(train(device, () -> device.allocate(DType.BF16, SIZE), storage))
          .isEqualTo(train(alone, () -> alone.allocate(DType.BF16, SIZE), storage));
    }
  }

  /** The stack's matrices go to one thread each, and the large tensors end a batch. */
  @Test
  void theThreadCountChangesNoBitOfAWholeTensorRule() {
    try (Device alone = Device.cpu(1)) {
      assertThat(trainWholeTensors(device)).isEqualTo(trainWholeTensors(alone));
    }
  }

  private static Map<String, String> trainWholeTensors(Device device) {
    Optimizer.Builder builder = Optimizer.builder(device);
    Rule muon = Rule.muon(0.1).withReshape(Muon.Reshape.STACK).withNorMuon();
    for (Rule rule : List.of(muon, Rule.adafactor(0.1), Rule.lamb(0.1))) {
      for (long[] shape : new long[][] {{100, 300}, {1024, 8, 128}, {70, 3}}) {
        int size = (int) Arrays.stream(shape).reduce(1, (a, b) -> a * b);
        Parameter parameter =
            parameter(device, rule.name() + size, DType.F32, gaussian(0, size), shape);
        parameter.gradient().copyFrom(gaussian(1, size));
        builder.add(rule, List.of(parameter));
      }
    }
    Optimizer optimizer = builder.measureParameters().build();
    optimizer.step();
    assertThat(optimizer.parameterReports()).hasSize(9).allMatch(report -> report.updateNorm() > 0);
    return snapshot(optimizer);
  }

  @Test
  void aJavaArrayIsUpdatedInPlace() {
    float[] weights = {1, 2, 3};
    float[] gradients = {2, 2, 2};
    Parameter parameter = new Parameter("w", device.wrap(weights), device.wrap(gradients));
    builderOf(Rule.sgd(0.5), parameter).zeroGradients().build().step();
    assertThat(weights).containsExactly(0, 1, 2);
    assertThat(gradients).containsOnly(0);
  }

  @Test
  void oneArrayWrappedTwiceIsRefused() {
    float[] tied = new float[3];
    Parameter a = new Parameter("a", device.wrap(tied), device.wrap(new float[3]));
    Parameter b = new Parameter("b", device.wrap(tied), device.wrap(new float[3]));
    assertThatThrownBy(() -> builderOf(Rule.sgd(1), a, b).build())
        .hasMessageContainingAll("'a'", "'b'");
  }

  @Test
  void readOnlyMemoryServesOnlyAsAGradientThatIsNotZeroed() {
    Tensor frozen = device.wrap(MemorySegment.ofArray(filled(20, 2)).asReadOnly(), DType.F32, 20);
    Tensor free = device.allocate(DType.F32, 20);
    assertThatThrownBy(() -> builderOf(Rule.sgd(1), new Parameter("w", frozen, free)).build())
        .hasMessageContainingAll("'w'", "weight is read-only");
    Optimizer.Builder builder = builderOf(Rule.sgd(1), new Parameter("w", free, frozen));
    builder.build().step();
    assertThat(free.toFloatArray()).containsOnly(-2);
    assertThatThrownBy(builder.zeroGradients()::build)
        .hasMessageContaining("gradient is read-only");
  }

  @Test
  void aSegmentThatIsTooShortOrMisalignedIsRefused() {
    MemorySegment memory = Arena.ofAuto().allocate(16, 4);
    assertThatThrownBy(() -> device.wrap(memory, DType.F32, 5))
        .hasMessageContainingAll("20 bytes", "16");
    assertThatThrownBy(() -> device.wrap(memory.asSlice(2), DType.F32, 1))
        .hasMessageContaining("not aligned");
  }

  @Test
  void confinedMemoryWorksOnItsOwnersThreadUntilItIsFreed() {
    Optimizer optimizer;
    try (Arena arena = Arena.ofConfined()) {
      Parameter parameter = new Parameter("w", wrap(arena), wrap(arena));
      optimizer = builderOf(Rule.sgd(1), parameter).build();
      step(optimizer, parameter, filled(SIZE, 1));
      assertThat(CompletableFuture.runAsync(optimizer::step))
          .failsWithin(Duration.ofMinutes(1))
          .withThrowableThat()
          .withCauseInstanceOf(WrongThreadException.class)
          .withMessageContaining("'w'");
      assertThat(weights(parameter)).containsOnly(-1);
    }
    assertThatThrownBy(optimizer::step)
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContainingAll("'w'", "freed");
  }

  /** The hook stands in for another thread that acts in the middle of a step. */
  @Test
  void noForeignArenaCanCloseUnderAStep() {
    List<Arena> arenas = Stream.generate(Arena::ofShared).limit(70).toList();
    List<Parameter> parameters = new ArrayList<>();
    for (Arena arena : arenas) {
      Tensor weight = device.wrap(arena.allocate(4, 4), DType.F32);
      parameters.add(new Parameter("p" + parameters.size(), weight, device.allocate(DType.F32)));
    }
    List<Throwable> refusals = new ArrayList<>();
    Optimizer.builder(device)
        .add(Rule.sgd(1), parameters)
        .reduceNorm((_, _) -> arenas.forEach(arena -> refusals.add(catchThrowable(arena::close))))
        .build()
        .step();
    assertThat(refusals).hasSize(70).hasOnlyElementsOfType(IllegalStateException.class);
    arenas.forEach(Arena::close);
  }

  @Test
  void onlyArenasThatCanCloseAreLimitedInNumber() {
    Optimizer optimizer = oneArenaEach(Arena::ofAuto, 3000).build();
    optimizer.step();
    assertThat(optimizer.report().steps()).isOne();
    List<Arena> arenas = new ArrayList<>();
    Supplier<Arena> confined =
        () -> {
          arenas.add(Arena.ofConfined());
          return arenas.getLast();
        };
    oneArenaEach(confined, 1024).build().step();
    assertThatThrownBy(oneArenaEach(confined, 1025)::build)
        .hasMessageContainingAll("1025 arenas", "1024");
    arenas.forEach(Arena::close);
  }

  private Optimizer.Builder oneArenaEach(Supplier<Arena> arenas, int count) {
    Tensor gradient = device.allocate(DType.F32);
    List<Parameter> parameters = new ArrayList<>();
    while (parameters.size() < count) {
      Tensor weight = device.wrap(arenas.get().allocate(4, 4), DType.F32);
      parameters.add(new Parameter("p" + parameters.size(), weight, gradient));
    }
    return Optimizer.builder(device).add(Rule.sgd(1), parameters);
  }

  @Test
  void aTensorThatClosesUnderAStepIsFreedAfterIt() {
    Parameter parameter = parameter(device, "w", DType.F32, new float[SIZE]);
    MemorySegment.Scope scope = parameter.gradient().segment().scope();
    Optimizer optimizer =
        builderOf(Rule.sgd(1), parameter)
            .reduceNorm(
                (_, _) -> {
                  CompletableFuture.runAsync(parameter.gradient()::close).join();
                  assertThat(scope.isAlive()).isTrue();
                })
            .build();
    step(optimizer, parameter, filled(SIZE, 1));
    assertThat(scope.isAlive()).isFalse();
    assertThat(weights(parameter)).containsOnly(-1);
    assertThatThrownBy(optimizer::step).hasMessageContaining("closed");
  }

  /** The JIT needs some steps before it keeps vectors in registers; after that, none may escape. */
  @ParameterizedTest
  @CsvSource({"F32, FULL, false", "F32, FULL, true", "F16, FULL, false", "BF16, COMPACT, false"})
  void aWarmStepAllocatesNothing(DType type, Storage storage, boolean onHeap) {
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    Supplier<Tensor> memory =
        () -> onHeap ? device.wrap(new float[4099]) : device.allocate(type, 4099);
    Parameter parameter = new Parameter("w", memory.get(), memory.get());
    parameter.gradient().copyFrom(gaussian(1, 4099));
    Optimizer optimizer =
        builderOf(Rule.adamW(1e-3), parameter).storage(storage).clipNorm(1).build();
    long allocated = 1;
    for (int round = 0; round < 500 && allocated > 0; round++) {
      long before = threads.getCurrentThreadAllocatedBytes();
      for (int t = 0; t < 100; t++) {
        optimizer.step();
      }
      allocated = threads.getCurrentThreadAllocatedBytes() - before;
    }
    assertThat(allocated).isZero();
  }

  private Tensor wrap(Arena arena) {
    return device.wrap(arena.allocate(4L * SIZE, 4), DType.F32, SIZE);
  }

  private static Map<String, String> train(
      Device device, Supplier<Tensor> memory, Storage storage) {
    Parameter parameter = new Parameter("w", memory.get(), memory.get());
    parameter.weight().copyFrom(gaussian(0, SIZE));
    Optimizer optimizer =
        Optimizer.builder(device)
            .add(Rule.momentum(0.1), List.of(parameter))
            .storage(storage)
            .clipNorm(1)
            .zeroGradients()
            .build();
    step(optimizer, parameter, gaussian(1, SIZE));
    step(optimizer, parameter, gaussian(2, SIZE));
    return snapshot(optimizer);
  }
}
