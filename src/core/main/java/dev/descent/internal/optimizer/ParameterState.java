package dev.descent.internal.optimizer;

import static dev.descent.internal.settings.Require.invalidParameter;

import dev.descent.DType;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.BufferSpec;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StateSpec;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * One parameter's state.
 *
 * @param buffers the tensors behind the slot's buffers
 * @param memory the allocations that it shares with the parameters that were added with it
 */
record ParameterState(Slot slot, Map<String, Tensor> buffers, Allocations memory) {
  /** A parameter, with everything that determines which state it needs. */
  record StateRequest(
      Parameter parameter, int group, Layout layout, boolean sparse, long firstElement) {
    static StateRequest of(
        Parameter parameter, int group, RuleSpec rule, OptimizerSpec spec, Shards shards) {
      Shards.PieceRange range = shards.rangeOf(parameter);
      DType type = parameter.weight().type();
      Storage storage = spec.storageOf(group, type, range.wholeShape());
      boolean sparse = parameter.rows() != null;
      Layout layout = new Layout(rule, type, storage, spec.stages().averages() && !sparse);
      return new StateRequest(parameter, group, layout, sparse, range.firstElement());
    }

    /** Describes the state that a slot has already. */
    static StateRequest of(Parameter parameter, Slot slot) {
      return new StateRequest(
          parameter, slot.group(), slot.layout(), slot.sparse(), slot.firstElement());
    }

    ScratchDemand demand() {
      Tensor rows = parameter.rows();
      return new ScratchDemand(layout.rule(), shape(), rows == null ? -1 : rows.size());
    }

    List<Long> shape() {
      return Arrays.stream(parameter.weight().shape()).boxed().toList();
    }
  }

  /**
   * Describes a parameter to the engine, with its buffers in the caller's memory or else our own.
   */
  static ParameterState of(StateRequest request, Map<String, Tensor> own, Allocations memory) {
    Parameter parameter = request.parameter();
    Tensor weight = parameter.weight();
    Map<String, Tensor> buffers = new LinkedHashMap<>();
    Map<String, Span> spans = new LinkedHashMap<>();
    for (BufferSpec spec : request.layout().buffers(request.shape())) {
      Tensor all =
          Objects.requireNonNull(parameter.state().getOrDefault(spec.name(), own.get(spec.name())));
      if (all.type() != spec.type()
          || all.size() != spec.size()
          || !all.device().equals(weight.device())) {
        throw invalidParameter(
            parameter.name(),
            "its %s is %s; it must be %d %s elements on its weight's Device"
                .formatted(spec.name(), all, spec.size(), spec.type()));
      }
      Tensor buffer =
          spec.size() == weight.size() ? all.slice(0, weight.shape()) : all.slice(0, spec.size());
      buffers.put(spec.name(), buffer);
      spans.put(spec.name(), DeviceTensor.of(buffer).span());
    }
    if (!buffers.keySet().containsAll(parameter.state().keySet())) {
      throw invalidParameter(
          parameter.name(),
          "its state is named %s, not %s".formatted(buffers.keySet(), parameter.state().keySet()));
    }
    Slot slot =
        new Slot(
            parameter.name(),
            request.group(),
            request.layout(),
            request.shape(),
            request.sparse(),
            request.firstElement(),
            DeviceTensor.of(weight).span(),
            spans);
    return new ParameterState(slot, buffers, memory);
  }

  /**
   * Returns the same state for a weight of the same type and shape in other memory. A parameter
   * without a gradient stays sparse or dense as it was.
   */
  ParameterState movedTo(Parameter parameter, Stages stages) {
    List<Long> shape = Arrays.stream(parameter.weight().shape()).boxed().toList();
    if (parameter.weight().type() != slot.weight().type() || !shape.equals(slot.shape())) {
      throw invalidParameter(
          parameter.name(),
          "its weight is now %s, but its state is for %s%s"
              .formatted(parameter.weight(), slot.weight().type(), slot.shape()));
    }
    boolean sparse = parameter.gradient() == null ? slot.sparse() : parameter.rows() != null;
    Layout old = slot.layout();
    if (stages.averages() && !sparse && !old.averaged()) {
      throw invalidParameter(
          parameter.name(), "its gradient is now dense, but as a sparse table it got no average");
    }
    Layout layout =
        new Layout(old.rule(), old.weightType(), old.storage(), old.averaged() && !sparse);
    return of(
        new StateRequest(parameter, slot.group(), layout, sparse, slot.firstElement()),
        buffers,
        memory);
  }

  /** Copies the weight to each average of it that holds only zeros, and so was never filled. */
  void startAverages(Tensor weight) {
    List<String> names = new ArrayList<>(List.of(Layout.AVERAGE));
    slot.layout().rule().states().stream()
        .filter(StateSpec::startsAtWeight)
        .forEach(state -> names.add(state.name()));
    for (String name : names) {
      Tensor average = buffers.get(name);
      if (average != null && isZero(average)) {
        ((BackendDevice) weight.device())
            .backend()
            .copy(DeviceTensor.of(weight).span(), DeviceTensor.of(average).span(), 0);
      }
    }
  }

  /** Returns new views, so that closing one affects nobody else. */
  Map<String, Tensor> views() {
    Map<String, Tensor> views = new LinkedHashMap<>();
    buffers.forEach((name, all) -> views.put(name, all.slice(0, all.shape())));
    return Collections.unmodifiableMap(views);
  }

  private static boolean isZero(Tensor tensor) {
    int most = 1 << 18;
    for (long start = 0; start < tensor.size(); start += most) {
      float[] values = tensor.slice(start, Math.min(most, tensor.size() - start)).toFloatArray();
      if (!Arrays.equals(values, new float[values.length])) {
        return false;
      }
    }
    return true;
  }
}
