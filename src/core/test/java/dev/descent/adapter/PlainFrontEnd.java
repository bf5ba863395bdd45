package dev.descent.adapter;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.contract.Fixtures;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** A framework of plain tensors, plugged in through the public API alone. It runs on any device. */
public final class PlainFrontEnd implements FrontEnd, ParameterSource {
  /** One tensor of the framework, with its gradient. */
  static final class Variable {
    Tensor weight;
    Gradient gradient;
    boolean trainable = true;
    boolean reached;
    boolean sparse;
    Object identity = this;

    Variable(Tensor weight) {
      this.weight = weight;
      gradient = new Gradient(weight.device().allocate(weight.type(), weight.shape()));
    }
  }

  record Named(String name, Variable variable) implements ModelParameter {
    @Override
    public Object identity() {
      return variable.identity;
    }

    @Override
    public boolean isSparse() {
      return variable.sparse;
    }

    @Override
    public boolean isTrainable() {
      return variable.trainable;
    }

    @Override
    public Tensor weight() {
      return variable.weight;
    }

    @Override
    public Gradient gradient() {
      return variable.reached ? variable.gradient : null;
    }

    @Override
    public void afterStep(boolean zeroed) {
      variable.reached = !zeroed;
    }

    @Override
    public void clearGradient() {
      variable.reached = false;
      variable.gradient.values().copyFrom(new float[(int) variable.weight.size()]);
    }
  }

  private final Device device;
  private final Map<String, Variable> variables = new LinkedHashMap<>();
  private List<Named> parameters;
  private ModelOptimizer optimizer;

  public PlainFrontEnd(Device device) {
    this.device = device;
    for (String name : NAMES) {
      put(
          name,
          new Variable(
              Fixtures.tensor(
                  device, DType.F32, Fixtures.gaussian(name.hashCode(), SIDE * SIDE), SIDE, SIDE)));
    }
  }

  Variable get(String name) {
    return variables.get(name);
  }

  /** Adds or replaces a parameter, or with null removes it. */
  void put(String name, Variable variable) {
    variables.compute(name, (_, _) -> variable);
    parameters =
        new ArrayList<>(
            variables.entrySet().stream().map(e -> new Named(e.getKey(), e.getValue())).toList());
  }

  @Override
  public Device device() {
    return device;
  }

  @Override
  public List<Named> parameters() {
    return parameters;
  }

  @Override
  public float[] probe(float[] values, Consumer<Tensor> update) {
    Tensor all = Fixtures.tensor(device, DType.F32, values);
    update.accept(all.slice(1, values.length - 1L));
    return all.toFloatArray();
  }

  @Override
  public void tie() {
    put("b", get("a"));
  }

  @Override
  public ModelOptimizer start(List<ParameterGroup> groups, Consumer<Stages.Builder> stages) {
    optimizer =
        new ModelOptimizer(
            this, groups, Stages.NONE.with(stages.andThen(Stages.Builder::zeroGradients)));
    return optimizer;
  }

  @Override
  public void setFrozen(String name, boolean frozen) {
    get(name).trainable = !frozen;
  }

  @Override
  public void backward(Map<String, float[]> gradients) {
    gradients.forEach(
        (name, values) -> {
          Variable variable = get(name);
          if (variable.trainable) {
            float[] sum = variable.gradient.values().toFloatArray();
            for (int i = 0; i < sum.length; i++) {
              sum[i] += values[i];
            }
            variable.gradient.values().copyFrom(sum);
            variable.reached = true;
          }
        });
  }

  @Override
  public void step() {
    optimizer.step();
  }

  @Override
  public float[] weights(String name) {
    return get(name).weight.toFloatArray();
  }

  @Override
  public void close() {
    device.close();
  }
}
