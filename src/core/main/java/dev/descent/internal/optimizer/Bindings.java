package dev.descent.internal.optimizer;

import static dev.descent.internal.settings.Require.invalidParameter;

import dev.descent.Device;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.ArenaKeepAlive;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.GradientSpans;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.IntPredicate;
import org.jspecify.annotations.Nullable;

/**
 * The caller's tensors as they are bound now, and the checks that make a step on them safe. The
 * checks that visit every tensor run only after something has changed.
 */
public final class Bindings {
  private final BackendDevice device;
  private final boolean writesGradients;
  private final Parameter[] parameters;
  private final boolean[] sparse;
  private final Overlaps overlaps;
  private final Map<String, Integer> indices = new HashMap<>();

  /** One segment from each of the caller's scopes that can be closed at any time. */
  private MemorySegment[] scopeSamples = new MemorySegment[0];

  private boolean moved;
  private boolean scopesChanged = true;
  private long closedTensorsSeen;

  /**
   * Checks the names and the overlaps. A closed tensor passes here, and fails the next step.
   *
   * @param wasSparse by index, whether a parameter that has no gradient now takes sparse ones
   */
  Bindings(OptimizerSpec spec, List<Parameter> parameters, IntPredicate wasSparse) {
    this.device = (BackendDevice) spec.device();
    this.writesGradients = spec.stages().zeroesGradients();
    this.parameters = parameters.toArray(Parameter[]::new);
    this.sparse = new boolean[parameters.size()];
    for (int i = 0; i < sparse.length; i++) {
      Parameter parameter = parameters.get(i);
      sparse[i] = parameter.rows() != null || wasSparse.test(i);
      Integer earlier = indices.put(parameter.name(), i);
      if (earlier != null) {
        throw new IllegalArgumentException(
            "Parameters %d and %d are both named '%s'; names must be unique"
                .formatted(earlier, i, parameter.name()));
      }
    }
    overlaps = new Overlaps(parameters, writesGradients);
    overlaps.requireNone();
  }

  public List<Parameter> all() {
    return List.of(parameters);
  }

  public int size() {
    return parameters.length;
  }

  public Parameter get(int index) {
    return parameters[index];
  }

  boolean isSparse(int index) {
    return sparse[index];
  }

  public int indexOf(String name) {
    Integer index = indices.get(name);
    if (index == null) {
      throw new IllegalArgumentException("The optimizer has no parameter named '" + name + "'");
    }
    return index;
  }

  /** Returns the parameter with another gradient, checked but not yet bound. */
  public Parameter withGradient(int index, @Nullable Tensor gradient, @Nullable Tensor rows) {
    Parameter old = parameters[index];
    if (gradient != null && sparse[index] != (rows != null)) {
      throw invalidParameter(
          old.name(),
          sparse[index]
              ? "it is sparse, so its gradient needs row indices"
              : "it is dense; build it with Parameter.sparse to give it rows");
    }
    Parameter parameter = new Parameter(old.name(), old.weight(), gradient, rows, old.state());
    checkGradient(parameter, writesGradients);
    return parameter;
  }

  public void set(int index, Parameter parameter) {
    Parameter old = parameters[index];
    overlaps.rebind(index, parameter);
    parameters[index] = parameter;
    moved = true;
    scopesChanged |=
        !Objects.equals(foreignScope(old.gradient()), foreignScope(parameter.gradient()))
            || !Objects.equals(foreignScope(old.rows()), foreignScope(parameter.rows()));
  }

  /** Returns null if there is no gradient, or it is closed and so will fail the next step. */
  static @Nullable GradientSpans gradientOf(Parameter parameter) {
    Span values = spanIfOpen(parameter.gradient());
    Span rows = spanIfOpen(parameter.rows());
    return values == null || (rows == null && parameter.rows() != null)
        ? null
        : new GradientSpans(values, rows);
  }

  /** Throws unless a step may run now, on this thread. */
  public void check() {
    long closedTensors = device.closedTensors();
    if (scopesChanged || closedTensors != closedTensorsSeen || !scopesAreUsable()) {
      for (Parameter parameter : parameters) {
        checkUsable(parameter, writesGradients);
      }
      closedTensorsSeen = closedTensors;
    }
    if (moved) {
      overlaps.requireNone();
      moved = false;
    }
    if (scopesChanged) {
      scopeSamples = findScopeSamples();
      if (!device.isCuda()) {
        ArenaKeepAlive.checkCount(scopeSamples.length);
      }
      scopesChanged = false;
    }
  }

  /** Throws unless every weight may be read and written now. Gradients are not checked. */
  public void checkWeights() {
    for (Parameter parameter : parameters) {
      checkUsable(parameter, "weight", parameter.weight(), true);
    }
  }

  /** As {@link #checkWeights}, and for the state in the caller's memory too. */
  void checkWeightsAndState() {
    for (Parameter parameter : parameters) {
      checkWeightAndState(parameter);
    }
  }

  /** Checks every tensor, then runs work that reaches them by address. None is freed meanwhile. */
  public void hold(Runnable work) {
    long ticket = device.reclaimer().enter();
    try {
      check();
      keepAlive(scopeSamples, work);
    } finally {
      device.reclaimer().leave(ticket);
    }
  }

  /** As {@link #hold}, for the weights alone. */
  public void holdWeights(Runnable work) {
    long ticket = device.reclaimer().enter();
    try {
      checkWeights();
      keepAlive(
          Arrays.stream(scopeSamples).filter(this::isUsable).toArray(MemorySegment[]::new), work);
    } finally {
      device.reclaimer().leave(ticket);
    }
  }

  private void keepAlive(MemorySegment[] foreign, Runnable work) {
    if (device.isCuda()) {
      work.run();
    } else {
      ArenaKeepAlive.whileAlive(foreign, work);
    }
  }

  private boolean scopesAreUsable() {
    for (MemorySegment sample : scopeSamples) {
      if (!isUsable(sample)) {
        return false;
      }
    }
    return true;
  }

  private boolean isUsable(MemorySegment sample) {
    return sample.scope().isAlive() && isAccessible(device, sample);
  }

  private MemorySegment[] findScopeSamples() {
    Map<MemorySegment.Scope, MemorySegment> byScope = new LinkedHashMap<>();
    for (Parameter parameter : parameters) {
      List<@Nullable Tensor> tensors = new ArrayList<>(parameter.state().values());
      Collections.addAll(tensors, parameter.weight(), parameter.gradient(), parameter.rows());
      for (Tensor tensor : tensors) {
        MemorySegment.Scope scope = foreignScope(tensor);
        if (tensor != null && scope != null) {
          byScope.putIfAbsent(scope, DeviceTensor.of(tensor).span().memory());
        }
      }
    }
    return byScope.values().toArray(MemorySegment[]::new);
  }

  private static MemorySegment.@Nullable Scope foreignScope(@Nullable Tensor tensor) {
    return tensor == null ? null : DeviceTensor.of(tensor).foreignScope();
  }

  private static @Nullable Span spanIfOpen(@Nullable Tensor tensor) {
    return tensor == null ? null : DeviceTensor.of(tensor).spanIfOpen();
  }

  static void checkUsable(Parameter parameter, boolean writesGradients) {
    checkWeightAndState(parameter);
    checkGradient(parameter, writesGradients);
  }

  private static void checkGradient(Parameter parameter, boolean writesGradients) {
    checkUsable(parameter, "gradient", parameter.gradient(), writesGradients);
    checkUsable(parameter, "vector of row indices", parameter.rows(), false);
  }

  private static void checkWeightAndState(Parameter parameter) {
    checkUsable(parameter, "weight", parameter.weight(), true);
    if (!parameter.state().isEmpty()) { // Avoids allocating the lambda in a step.
      parameter.state().forEach((role, state) -> checkUsable(parameter, role, state, true));
    }
  }

  private static void checkUsable(
      Parameter parameter, String role, @Nullable Tensor tensor, boolean written) {
    if (tensor == null) {
      return;
    }
    Span span = spanIfOpen(tensor);
    if (span == null) {
      throw new IllegalStateException(
          "Parameter '%s': its %s is closed, or its memory has been freed"
              .formatted(parameter.name(), role));
    }
    MemorySegment memory = span.memory();
    if (!isAccessible(tensor.device(), memory)) {
      throw new WrongThreadException(
          "Parameter '%s': its %s is confined to another thread; use it on that thread"
              .formatted(parameter.name(), role));
    }
    if (written && memory.isReadOnly()) {
      throw invalidParameter(parameter.name(), "its " + role + " is read-only");
    }
  }

  /** Java never reads a CUDA segment, so there its owner thread does not matter. */
  private static boolean isAccessible(Device device, MemorySegment memory) {
    return device.isCuda() || memory.isAccessibleBy(Thread.currentThread());
  }
}
