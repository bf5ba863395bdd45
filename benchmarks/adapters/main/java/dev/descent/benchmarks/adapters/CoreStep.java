package dev.descent.benchmarks.adapters;

import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.benchmarks.harness.Work;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Core's own Adam step on tensors of a model's shapes, with no framework and no adapter. */
final class CoreStep implements Work {
  private final List<Parameter> parameters = new ArrayList<>();
  private final Optimizer optimizer;

  CoreStep(Device device, Workload workload, boolean zeroesGradients) {
    for (int i = 0; i < 2 * workload.layers; i++) {
      float[] values = new float[i % 2 == 0 ? workload.width * workload.width : workload.width];
      Arrays.fill(values, 0.01f);
      Tensor weight = device.allocate(DType.F32, values.length);
      weight.copyFrom(values);
      parameters.add(new Parameter("p" + i, weight, device.allocate(DType.F32, values.length)));
    }
    Optimizer.Builder builder = Optimizer.builder(device).add(Rule.adam(Workload.RATE), parameters);
    optimizer = (zeroesGradients ? builder.zeroGradients() : builder).build();
  }

  /** Stands in for a backward pass, which also reads each weight and writes each gradient. */
  @Override
  public void prepare() {
    for (Parameter parameter : parameters.reversed()) {
      requireNonNull(parameter.gradient()).copyFrom(parameter.weight(), 0);
    }
  }

  @Override
  public void run() {
    optimizer.step();
  }
}
