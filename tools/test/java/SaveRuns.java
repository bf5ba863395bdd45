import dev.descent.DType;
import dev.descent.Device;
import dev.descent.ModelTensor;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Saves runs in every type and storage, for test_tools.py to load. */
public class SaveRuns {
  public static void main(String[] args) {
    Path folder = Path.of(args[0]);
    try (Device device = Device.cpu(1)) {
      for (DType type : List.of(DType.F32, DType.BF16, DType.F16)) {
        for (Storage storage : Storage.values()) {
          String name = type + "-" + storage;
          Optimizer optimizer = build(device, type, storage);
          for (int step = 0; step < 3; step++) {
            fill(optimizer.parameters().getFirst().gradient(), step);
            optimizer.step();
          }
          optimizer.save(folder.resolve(name), Map.of("epoch", "3"));
          optimizer.saveState(folder.resolve(name + "-state"));
          // Descent's own decoding of the state and the master, which Python's must equal.
          Optimizer widened = build(device, type, Storage.FULL);
          widened.load(folder.resolve(name));
          widened.save(folder.resolve(name + "-widened"));
        }
      }
      saveScheduleFree(device, folder);
      saveAdafactor(device, folder);
      saveBuffers(device, folder);
      saveCustom(device, folder);
      Optimizer lowered = build(device, DType.F32, Storage.FULL);
      lowered.setLearningRate(0, 0.001);
      lowered.save(folder.resolve("lowered"));
    }
  }

  static void saveBuffers(Device device, Path folder) {
    Tensor count = device.allocate(DType.I64);
    count.copyFrom(new float[] {7});
    Tensor mask = device.allocate(DType.U8, 2);
    mask.copyFrom(new float[] {1, 0});
    Parameter parameter = new Parameter("w", device.allocate(DType.F32, 67, 63), null);
    Optimizer optimizer = Optimizer.builder(device).add(Rule.sgd(1), List.of(parameter)).build();
    optimizer.setModelTensors(
        List.of(ModelTensor.buffer("count", count), ModelTensor.buffer("mask", mask)));
    optimizer.save(folder.resolve("buffers"));
  }

  /** The rule has the name and the state of a built-in one. Its one step sets each weight to -1. */
  static void saveCustom(Device device, Path folder) {
    Rule rule =
        Rule.custom("momentum", 1, Map.of(), e -> e.store("velocity", e.state("velocity").add(1)));
    Parameter parameter =
        new Parameter("w", device.allocate(DType.F32, 67, 63), device.allocate(DType.F32, 67, 63));
    Optimizer optimizer =
        Optimizer.builder(device).add(rule, List.of(parameter), Storage.COMPACT).build();
    optimizer.step();
    optimizer.save(folder.resolve("custom"));
  }

  /** A stack of matrices and a vector, after one step and after two, on the gradients step + i. */
  static void saveAdafactor(Device device, Path folder) {
    List<Parameter> parameters =
        List.of(
            new Parameter(
                "stack", device.allocate(DType.F32, 2, 3, 4), device.allocate(DType.F32, 2, 3, 4)),
            new Parameter("bias", device.allocate(DType.F32, 5), device.allocate(DType.F32, 5)));
    Optimizer optimizer = Optimizer.builder(device).add(Rule.adafactor(0.01), parameters).build();
    for (int step = 1; step <= 2; step++) {
      for (Parameter parameter : parameters) {
        double[] gradient = new double[(int) parameter.weight().size()];
        int offset = step;
        Arrays.setAll(gradient, i -> i + offset);
        parameter.gradient().copyFrom(gradient);
      }
      optimizer.step();
      optimizer.save(folder.resolve("adafactor-" + step));
    }
  }

  /** The second file's weight is the first one's average. */
  static void saveScheduleFree(Device device, Path folder) {
    Parameter parameter =
        new Parameter("w", device.allocate(DType.F32, 67, 63), device.allocate(DType.F32, 67, 63));
    Optimizer optimizer =
        Optimizer.builder(device).add(Rule.scheduleFreeAdamW(0.1), List.of(parameter)).build();
    optimizer.setRule(0, Rule.scheduleFreeAdamW(0.1).withBetas(0.5, 0.9));
    for (int step = 0; step < 3; step++) {
      fill(parameter.gradient(), step);
      optimizer.step();
    }
    optimizer.save(folder.resolve("schedule-free"));
    optimizer.swapInAverage();
    Optimizer.builder(device)
        .add(Rule.sgd(1), List.of(parameter))
        .build()
        .save(folder.resolve("swapped"));
  }

  /** The weight is large enough for reduced storage, and its last block is not full. */
  static Optimizer build(Device device, DType type, Storage storage) {
    Tensor weight = device.allocate(type, 67, 63);
    fill(weight, -1);
    Parameter parameter = new Parameter("w", weight, device.allocate(type, 67, 63));
    return Optimizer.builder(device)
        .add(Rule.adamW(0.01), List.of(parameter), storage)
        .averageWeights(0.5)
        .build();
  }

  static void fill(Tensor tensor, int seed) {
    tensor.copyFrom(new Random(seed).doubles(tensor.size(), -1, 1).toArray());
  }
}
