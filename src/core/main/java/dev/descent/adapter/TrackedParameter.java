package dev.descent.adapter;

import dev.descent.DType;
import dev.descent.Parameter;
import dev.descent.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One tensor of the model, under one name or several, and what the optimizer was last told of it.
 */
final class TrackedParameter {
  /** What the optimizer holds for a parameter that has state. */
  record Added(
      String name, Object identity, Tensor weight, Map<String, Tensor> state, boolean sparse) {}

  private final List<ModelParameter> aliases = new ArrayList<>(1);
  private final ModelParameter first;
  private final int group;

  /** Null until the parameter has state. */
  @Nullable Added added;

  /** The gradient for the coming step. */
  @Nullable Gradient gradient;

  /** The gradient that the optimizer is known to have bound, if any. */
  @Nullable Gradient bound;

  TrackedParameter(ModelParameter first, int group) {
    this.first = first;
    this.group = group;
  }

  void addAlias(ModelParameter alias) {
    aliases.add(alias);
  }

  /** Returns the parameter under its first name, which represents all of its aliases. */
  ModelParameter source() {
    return first;
  }

  /** Returns the name in the optimizer. That is the first one, unless a checkpoint had another. */
  String name() {
    return added == null ? first.name() : added.name();
  }

  /** Returns all of its names, in the model's order. */
  List<String> names() {
    return aliases.stream().map(ModelParameter::name).toList();
  }

  int group() {
    if (group < 0) {
      throw ModelParameter.refuse(name(), "no group takes it; add one, or freeze the parameter");
    }
    return group;
  }

  /** Returns -1 if no group takes the parameter, which matters only once it trains. */
  int groupOrNone() {
    return group;
  }

  boolean isTrainable() {
    for (int i = 0; i < aliases.size(); i++) {
      if (aliases.get(i).isTrainable()) {
        return true;
      }
    }
    return false;
  }

  /**
   * Returns whether the memory has moved, or the gradient has switched between dense and sparse.
   */
  boolean differsFrom(Added added) {
    return !first.weight().equals(added.weight())
        || !first.state().equals(added.state())
        || (gradient != null && (gradient.rows() != null) != added.sparse());
  }

  /** Returns whether the weight still has the type and the shape that its state was made for. */
  boolean fits(Added added) {
    Tensor weight = first.weight();
    return weight.type() == added.weight().type()
        && Arrays.equals(weight.shape(), added.weight().shape());
  }

  /**
   * Returns whether a weight that no longer {@link #fits} is another tensor, and not the same one
   * converted. The default identity is only the name, so then another shape counts as that.
   */
  boolean replaces(Added added) {
    return !first.identity().equals(added.identity())
        || (first.identity().equals(first.name())
            && !Arrays.equals(first.weight().shape(), added.weight().shape()));
  }

  /** Describes the parameter as it is now. */
  Parameter describe(String name) {
    Tensor weight = first.weight();
    if (gradient != null) {
      return new Parameter(name, weight, gradient.values(), gradient.rows(), first.state());
    }
    if (added == null ? !first.isSparse() : !added.sparse()) {
      return new Parameter(name, weight, null, null, first.state());
    }
    // A gradient of no rows says that it is sparse. The next step binds the real one.
    long[] shape = weight.shape();
    Tensor noValues = weight.slice(0, 0, shape.length == 0 ? 1 : shape[shape.length - 1]);
    Tensor noRows = weight.device().allocate(DType.I64, 0);
    return new Parameter(name, weight, noValues, noRows, first.state());
  }

  void noteAdded(Parameter parameter) {
    added =
        new Added(
            parameter.name(),
            first.identity(),
            parameter.weight(),
            parameter.state(),
            parameter.rows() != null);
  }
}
