package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.OptimizerSpec;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.adapter.DataParallelOptimizer;
import dev.descent.adapter.Gradient;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.ModelParameter;
import dev.descent.adapter.ParameterGroup;
import dev.descent.adapter.ParameterSource;
import dev.descent.adapter.WorkerGroup;
import dev.descent.contract.Fixtures;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.function.Consumer;

/** A framework whose backward pass allocates each gradient and reports it, as PyTorch's does. */
final class ToyFramework implements ParameterSource {
  static final long BUCKET = 512;

  private final Device device;
  private final DType type;
  private List<Variable> variables = List.of();
  private Trainer trainer;
  private long gradientBytes;

  /** The most that the gradients have taken at once. */
  long peakGradientBytes;

  ToyFramework(Device device, DType type) {
    this.device = device;
    this.type = type;
  }

  /** Adds a parameter whose values depend on its name and on a seed. */
  Variable add(String name, int size, long seed) {
    float[] values = Fixtures.gaussian(name.hashCode() + 1000 * (int) seed, size);
    Variable variable = new Variable(name, Fixtures.tensor(device, type, values));
    variables = new ArrayList<>(variables);
    variables.add(variable);
    return variable;
  }

  Variable get(String name) {
    return variables.stream().filter(v -> v.name.equals(name)).findFirst().orElseThrow();
  }

  /** Starts an optimizer, which is sharded unless the worker is null. */
  ModelOptimizer start(
      List<ParameterGroup> groups, Stages stages, Worker worker, boolean shardsGradients) {
    trainer = new Trainer(groups, stages, worker, shardsGradients);
    return trainer;
  }

  void backward(String name, float[] values) {
    accumulate(name, values);
    report(name);
  }

  void report(String name) {
    trainer.report(name);
  }

  /** Adds to a parameter's gradient, unless it is frozen. */
  void accumulate(String name, float[] values) {
    Variable variable = get(name);
    if (!variable.trainable) {
      return;
    }
    if (variable.gradient == null) {
      variable.gradient = new Gradient(device.allocate(type, values.length));
      gradientBytes += variable.gradient.values().byteSize();
      peakGradientBytes = Math.max(peakGradientBytes, gradientBytes);
    }
    float[] sum = variable.gradient.values().toFloatArray();
    for (int i = 0; i < sum.length; i++) {
      sum[i] += values[i];
    }
    variable.gradient.values().copyFrom(sum);
  }

  long gradientBytes() {
    return gradientBytes;
  }

  /** Returns a hash of each weight's bits, in the order of the names. */
  List<String> weights() {
    return variables.stream()
        .sorted(Comparator.comparing(Variable::name))
        .map(v -> v.name + " " + Arrays.hashCode(v.weight.toFloatArray()))
        .toList();
  }

  @Override
  public Device device() {
    return device;
  }

  @Override
  public List<Variable> parameters() {
    return variables;
  }

  @Override
  public float[] probe(float[] values, Consumer<Tensor> update) {
    Tensor all = Fixtures.tensor(device, DType.F32, values);
    update.accept(all.slice(1, values.length - 1L));
    return all.toFloatArray();
  }

  @Override
  public void close() {}

  final class Variable implements ModelParameter {
    final String name;
    final Tensor weight;
    boolean trainable = true;
    private Gradient gradient;

    private Variable(String name, Tensor weight) {
      this.name = name;
      this.weight = weight;
    }

    @Override
    public String name() {
      return name;
    }

    @Override
    public boolean isTrainable() {
      return trainable;
    }

    @Override
    public Tensor weight() {
      return weight;
    }

    @Override
    public Gradient gradient() {
      return gradient;
    }

    @Override
    public void clearGradient() {
      if (gradient != null) {
        takeGradient().run();
      }
    }

    @Override
    public Runnable takeGradient() {
      Tensor taken = gradient.values();
      gradient = null;
      return () -> {
        gradientBytes -= taken.byteSize();
        if (!device.isCuda()) { // As in a caching allocator, which does not wait for the device.
          taken.close();
        }
      };
    }
  }

  private final class Trainer extends ModelOptimizer {
    Trainer(List<ParameterGroup> groups, Stages stages, Worker worker, boolean shardsGradients) {
      super(ToyFramework.this, groups, stages, worker == null ? null : new SmallBuckets(worker));
      if (shardsGradients) {
        shardGradients();
      }
    }

    void report(String name) {
      gradientReady(name);
    }
  }

  private record SmallBuckets(Worker worker) implements WorkerGroup {
    @Override
    public int worldSize() {
      return worker.worldSize();
    }

    @Override
    public double sum(double value) {
      return worker.sum(value);
    }

    @Override
    public DataParallelOptimizer shard(OptimizerSpec spec) {
      return worker.open(() -> spec, BUCKET);
    }

    @Override
    public long stateBytes(OptimizerSpec spec) {
      return worker.stateBytes(spec);
    }
  }
}
