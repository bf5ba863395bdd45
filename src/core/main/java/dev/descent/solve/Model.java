package dev.descent.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.optimizer.Overlaps;
import java.util.List;
import java.util.function.DoubleSupplier;

/** A loss over a list of parameters, as an objective of one flat vector. */
final class Model implements TensorObjective {
  private final DoubleSupplier loss;
  private final Variables weights;
  private final Variables gradients;

  Model(DoubleSupplier loss, List<Parameter> parameters) {
    if (parameters.isEmpty()) {
      throw new IllegalArgumentException("The list of parameters is empty");
    }
    parameters.forEach(parameter -> check(parameter, parameters.getFirst().weight()));
    new Overlaps(parameters, true).requireNone();
    this.loss = requireNonNull(loss, "loss");
    weights = new Variables(parameters.stream().map(Parameter::weight).toList());
    gradients = new Variables(parameters.stream().map(p -> requireNonNull(p.gradient())).toList());
  }

  Variables weights() {
    return weights;
  }

  @Override
  public double evaluate(Tensor x, Tensor gradient) {
    weights.scatter(DeviceTensor.spanOf(x));
    gradients.scatter(DeviceTensor.spanOf(gradient)); // Zeros, since a backward pass adds to them.
    double value = loss.getAsDouble();
    gradients.gather(DeviceTensor.spanOf(gradient));
    return value;
  }

  private static void check(Parameter parameter, Tensor first) {
    String name = "Parameter '" + parameter.name() + "'";
    Tensor gradient = parameter.gradient();
    if (gradient == null || parameter.rows() != null) {
      throw new IllegalArgumentException(name + " needs a dense gradient for a solver to use");
    }
    for (Tensor tensor : List.of(parameter.weight(), gradient)) {
      Variables.check(name, tensor);
      DType type = first.type();
      if (tensor.type() != type || !tensor.device().equals(first.device())) {
        throw new IllegalArgumentException(
            "%s holds %s; it must be %s on the Device of the first weight"
                .formatted(name, tensor, type));
      }
    }
  }
}
