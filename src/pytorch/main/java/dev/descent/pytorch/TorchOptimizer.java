package dev.descent.pytorch;

import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.StepReport;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.StringTensorDict;
import org.bytedeco.pytorch.Tensor;

/**
 * Trains the tensors of JavaCPP PyTorch in place, in one fused step.
 *
 * <pre>{@code
 * try (TorchOptimizer optimizer = TorchOptimizer.builder(model)
 *     .add(Rule.adamW(3e-4))
 *     .stages(stages -> stages.clipNorm(1).zeroGradients())
 *     .build()) {
 *   loss.backward();
 *   optimizer.step();
 * }
 * }</pre>
 *
 * <p>Each step looks the gradients up anew, so they may be reallocated in between. A parameter with
 * none is left alone. The methods are those of {@link Optimizer}; calls take turns.
 */
public final class TorchOptimizer implements AutoCloseable {
  private record Group(Rule rule, BiPredicate<String, Tensor> takes, boolean sparse) {}

  private final TorchMemory memory;
  private final List<Binding> bindings = new ArrayList<>();
  private final Optimizer optimizer;
  private final boolean zeroesGradients;
  private boolean closed;

  private TorchOptimizer(
      Map<String, Tensor> tensors, List<Group> groups, Consumer<Optimizer.Builder> stages) {
    Map<String, Tensor> left = distinct(tensors);
    Map.Entry<String, Tensor> first = left.entrySet().iterator().next();
    memory = new TorchMemory(first.getKey(), first.getValue());
    try {
      Optimizer.Builder builder = Optimizer.builder(memory.device());
      for (Group group : groups) {
        builder.add(group.rule(), take(group, left));
      }
      if (!left.isEmpty()) {
        throw TorchMemory.refuse(
            left.keySet().iterator().next(),
            "no group takes it; add one, or freeze it with set_requires_grad(false)");
      }
      stages.accept(builder);
      zeroesGradients = builder.spec().stages().zeroesGradients();
      optimizer = builder.build();
    } catch (RuntimeException | Error e) {
      release();
      throw e;
    }
  }

  /** Starts an optimizer for a module's parameters, under their names. */
  public static Builder builder(Module module) {
    StringTensorDict named = module.named_parameters();
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    for (long i = 0; i < named.size(); i++) {
      tensors.put(named.get(i).key().getString(), new Tensor(named.get(i).value()));
    }
    named.close();
    return new Builder(tensors);
  }

  /** Starts an optimizer for leaf tensors under names of the caller's choice. */
  public static Builder builder(Map<String, Tensor> parameters) {
    return new Builder(new LinkedHashMap<>(parameters));
  }

  /**
   * Takes one step. On CUDA it is queued on PyTorch's current stream, and does not wait.
   *
   * @throws IllegalStateException if a weight has moved since the optimizer was built
   */
  public synchronized void step() {
    checked();
    try (PointerScope _ = new PointerScope()) {
      for (Binding binding : bindings) {
        binding.bindGradient(optimizer);
      }
      try {
        optimizer.step(memory.stream());
      } finally {
        if (zeroesGradients) {
          bindings.forEach(Binding::dropSparseGradient);
        }
      }
    }
  }

  /** Returns what the latest step did. Waits for the device. */
  public StepReport report() {
    return optimizer.report();
  }

  /** Returns the factor to multiply the next loss by. Waits for the device. */
  public float lossScale() {
    return optimizer.lossScale().toFloatArray()[0];
  }

  /** Returns a group's learning rate before the schedule. Groups count from 0 as they are added. */
  public double learningRate(int group) {
    return optimizer.learningRate(group);
  }

  /** Sets a group's learning rate before the schedule, from the next step on. */
  public void setLearningRate(int group, double learningRate) {
    optimizer.setLearningRate(group, learningRate);
  }

  /** Returns the bytes of state, masters, averages and working memory. */
  public long stateBytes() {
    return optimizer.stateBytes();
  }

  /** Saves the trained weights and the state, as {@link Optimizer#save(Path)} does. */
  public synchronized void save(Path file) {
    checked().save(file);
  }

  /** Saves the state alone, as {@link Optimizer#saveState(Path)} does. */
  public synchronized void saveState(Path file) {
    checked().saveState(file);
  }

  /** Continues from a checkpoint, as {@link Optimizer#load} does. */
  public synchronized void load(Path file) {
    checked().load(file);
  }

  /** Puts the averages in place of the weights, as {@link Optimizer#swapInAverage} does. */
  public synchronized void swapInAverage() {
    checked().swapInAverage();
  }

  /** Puts the weights back, bit for bit. */
  public synchronized void swapOutAverage() {
    checked().swapOutAverage();
  }

  /** Frees the state and lets go of the tensors. A second call does nothing. */
  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      release();
    }
  }

  private Optimizer checked() {
    if (closed) {
      throw new IllegalStateException("The optimizer is closed");
    }
    bindings.forEach(Binding::checkWeight);
    return optimizer;
  }

  private void release() {
    try {
      if (bindings.stream().anyMatch(Binding::hasMoved)) {
        memory.disown(); // Closing would put swapped-out weights back, into freed memory.
      }
      memory.close();
    } finally {
      bindings.forEach(Binding::close);
    }
  }

  private List<Parameter> take(Group group, Map<String, Tensor> left) {
    List<Parameter> taken = new ArrayList<>();
    left.forEach(
        (name, tensor) -> {
          if (group.takes().test(name, tensor)) {
            bindings.add(new Binding(name, tensor, group.sparse(), memory));
            taken.add(bindings.getLast().parameter());
          }
        });
    taken.forEach(parameter -> left.remove(parameter.name()));
    return taken;
  }

  /** Leaves out frozen tensors, and each later name of a tied one. */
  private static Map<String, Tensor> distinct(Map<String, Tensor> tensors) {
    Map<String, Tensor> trained = new LinkedHashMap<>();
    Set<Long> seen = new HashSet<>();
    tensors.forEach(
        (name, tensor) -> {
          if (tensor.isNull() || !tensor.defined()) {
            throw TorchMemory.refuse(name, "its tensor is closed or undefined");
          }
          if (tensor.requires_grad() && seen.add(tensor.unsafeGetTensorImpl().address())) {
            trained.put(name, tensor);
          }
        });
    if (trained.isEmpty()) {
      throw new IllegalArgumentException("No tensor requires a gradient, so none can be trained");
    }
    return trained;
  }

  /** Sorts parameters into groups. Each goes to the first group that takes it. */
  public static final class Builder {
    private final Map<String, Tensor> tensors;
    private final List<Group> groups = new ArrayList<>();
    private Consumer<Optimizer.Builder> stages = _ -> {};

    private Builder(Map<String, Tensor> tensors) {
      this.tensors = tensors;
    }

    /** Adds a group of all the parameters that are left. */
    public Builder add(Rule rule) {
      return add(rule, (_, _) -> true);
    }

    /** Adds a group of the parameters whose name and tensor pass a test. */
    public Builder add(Rule rule, BiPredicate<String, Tensor> takes) {
      groups.add(new Group(Objects.requireNonNull(rule, "rule"), takes, false));
      return this;
    }

    /** Adds a group of embedding tables with sparse gradients, as {@link Parameter#sparse}. */
    public Builder addSparse(Rule rule, BiPredicate<String, Tensor> takes) {
      groups.add(new Group(Objects.requireNonNull(rule, "rule"), takes, true));
      return this;
    }

    /** Sets clipping, a schedule, storage and the like, on a builder that has the groups. */
    public Builder stages(Consumer<Optimizer.Builder> stages) {
      this.stages = this.stages.andThen(stages);
      return this;
    }

    /**
     * Builds the optimizer on the device that holds the tensors. Frozen tensors are left out, and a
     * tied one is trained once, under its first name.
     *
     * @throws IllegalArgumentException naming a parameter that no group takes, or that cannot be
     *     updated in place
     */
    public TorchOptimizer build() {
      return new TorchOptimizer(tensors, groups, stages);
    }
  }
}
