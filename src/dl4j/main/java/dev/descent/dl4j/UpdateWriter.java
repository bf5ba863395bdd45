package dev.descent.dl4j;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.adapter.StartUpCheck;
import java.lang.ref.Cleaner;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Overwrites a gradient g with the update u that DL4J will subtract from the weights.
 *
 * <p>The rule steps a tile of zeros in place of the weights, which leaves −u there and zeroes g.
 * Plain SGD then steps g with the tile as its gradient, which leaves u in g and zeroes the tile.
 * The tile is small, so the second pass runs in the cache.
 */
final class UpdateWriter implements AutoCloseable {
  private static final long HOST_TILE = 1 << 19;
  private static final long CUDA_TILE = 1 << 24;
  private static final String NAME = "gradient";

  /** By ordinal. DL4J has no moment at which to close a device, so all updaters share these. */
  private static final Map<Integer, Device> DEVICES = new ConcurrentHashMap<>();

  private record TileStep(Optimizer rule, Optimizer writeBack) {}

  private final Device device = sharedDevice();
  private final List<TileStep> tileSteps = new ArrayList<>();
  private final Cleaner.Cleanable cleanable;
  private final List<INDArray> state;
  private final long address;
  private final long length;
  private long stepsTaken;

  UpdateWriter(Rule rule, INDArray gradient, Map<String, INDArray> state) {
    this.state = List.copyOf(state.values());
    address = Nd4jMemory.address(gradient);
    length = gradient.length();
    Tensor gradients = Nd4jMemory.wrap(device, gradient);
    Map<String, Tensor> states = new HashMap<>();
    state.forEach((name, array) -> states.put(name, wrapState(name, array)));
    long tileSize = Math.min(length, device.isCuda() ? CUDA_TILE : HOST_TILE);
    Tensor tile = device.allocate(DType.F32, tileSize);
    cleanable = Nd4jMemory.CLEANER.register(this, closer(tileSteps, tile));
    for (long start = 0; start < length; start += tileSize) {
      long size = Math.min(tileSize, length - start);
      Map<String, Tensor> slices = new HashMap<>();
      for (Map.Entry<String, Tensor> entry : states.entrySet()) {
        slices.put(entry.getKey(), entry.getValue().slice(start, size));
      }
      Tensor g = gradients.slice(start, size);
      Tensor zeros = tile.slice(0, size);
      tileSteps.add(
          new TileStep(build(rule, zeros, g, slices), build(Rule.sgd(1), g, zeros, Map.of())));
    }
  }

  boolean isBoundTo(INDArray gradient) {
    return Nd4jMemory.address(gradient) == address && gradient.length() == length;
  }

  void write(INDArray gradient, double rate, int iteration) {
    List<INDArray> arrays = new ArrayList<>(state);
    arrays.add(gradient);
    Nd4jMemory.run(arrays, () -> stepAll(rate, iteration, Nd4jMemory.stream()));
  }

  @Override
  public void close() {
    cleanable.clean();
  }

  static Device sharedDevice() {
    Device device = DEVICES.computeIfAbsent(Nd4jMemory.ordinal(), _ -> Nd4jMemory.openDevice());
    StartUpCheck.run(
        device, Nd4jMemory::stream, (values, update) -> Nd4jMemory.probe(device, values, update));
    return device;
  }

  private static Runnable closer(List<TileStep> tileSteps, Tensor tile) {
    return () -> {
      for (TileStep tileStep : tileSteps) {
        tileStep.rule().close();
        tileStep.writeBack().close();
      }
      tile.close();
    };
  }

  private void stepAll(double rate, int iteration, long stream) {
    boolean inStep = stepsTaken == iteration;
    NonFiniteException fault = null;
    for (TileStep tileStep : tileSteps) {
      tileStep.rule().setLearningRate(0, rate);
      if (!inStep) {
        tileStep.rule().setStepCount(NAME, iteration);
      }
      try {
        tileStep.rule().step(stream);
        tileStep.rule().synchronize();
      } catch (NonFiniteException e) {
        fault = e;
      }
      tileStep.writeBack().step(stream);
    }
    stepsTaken = iteration + 1L;
    if (fault != null) {
      ArithmeticException abandoned =
          new ArithmeticException(
              "A gradient or an update is not finite at iteration "
                  + iteration
                  + ", so DL4J changes no weight. FusedTraining names the variable, and with"
                  + " measureNorm() skips such a step");
      abandoned.initCause(fault);
      throw abandoned;
    }
  }

  private Tensor wrapState(String name, INDArray array) {
    if (array.length() != length) {
      throw new IllegalArgumentException(
          "The gradient has %d elements, but the state %s has %d"
              .formatted(length, name, array.length()));
    }
    return Nd4jMemory.wrap(device, array);
  }

  private Optimizer build(Rule rule, Tensor weight, Tensor gradient, Map<String, Tensor> slices) {
    Parameter parameter = new Parameter(NAME, weight, gradient).withState(slices);
    return Optimizer.builder(device).add(rule, List.of(parameter)).zeroGradients().build();
  }
}
