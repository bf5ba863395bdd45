package dev.descent.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.jni.JniUtils;
import ai.djl.training.LocalParameterServer;
import ai.djl.training.ParameterServer;
import ai.djl.training.ParameterStore;
import dev.descent.NonFiniteException;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.adapter.Gradient;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.ParameterGroup;
import dev.descent.djl.LibTorch.Operator;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Steps without knowing the model. DJL does not say which call of a step is the last, so each
 * tensor has an optimizer of its own, and is updated before its call returns.
 */
final class DropIn implements AutoCloseable {
  /**
   * The call stack from DJL's trainer. On it, the gradient argument always equals the weight's own
   * gradient.
   */
  private static final List<Class<?>> TRAINER_PATH =
      List.of(
          DescentOptimizer.class,
          LocalParameterServer.class,
          ParameterServer.class,
          ParameterStore.class);

  /** One tensor and its optimizer. */
  private static final class TensorOptimizer {
    final DjlSource source;
    final ModelOptimizer optimizer;
    long steps;

    /** A tied tensor's other ids, besides its first. */
    Set<String> tiedIds = Set.of();

    /** What the optimizer was last told, so that a step need not tell it again. */
    double rate = Double.NaN;

    @Nullable Rule settings;

    double gradientScale = Double.NaN;

    /** The latest pass in which a trainer has called for this tensor. */
    long pass = -1;

    TensorOptimizer(DjlSource source, ModelOptimizer optimizer) {
      this.source = source;
      this.optimizer = optimizer;
    }

    DjlParameter parameter() {
      return source.parameters().getFirst();
    }
  }

  private final Rule rule;
  private final Stages stages;
  private final Schedule schedule;

  /** By each tensor's first id. */
  private final Map<String, TensorOptimizer> members = new LinkedHashMap<>();

  private final Map<Long, TensorOptimizer> byIdentity = new HashMap<>();

  /** The most steps that any tensor has taken. DJL's trackers use the same count. */
  private long steps;

  private long scheduleOffset;

  /** Counts the trainer's passes over the parameters. */
  private long pass;

  /** The rule that was last set, or null if it is still the first. */
  private @Nullable Rule settings;

  double learningRate;
  double gradientScale;

  DropIn(Rule rule, Stages stages) {
    this.rule = rule;
    // The schedule is applied on the host, since a table for each tensor would outgrow the state.
    this.stages = stages.with(builder -> builder.schedule(Schedule.constant()));
    schedule = stages.schedule();
    learningRate = rule.learningRate();
    gradientScale = stages.gradientScale();
  }

  /** Returns the best name there is without the model: the array's own, and DJL's id. */
  static String nameOf(String id, NDArray weight) {
    String name = weight.getName();
    // Rounding noise is seeded by the name, so the timestamp in DJL's id would make runs differ.
    String steady = id.replaceFirst("^uid--?\\d+-", "uid-");
    return name == null || name.isEmpty() ? steady : name + " (" + steady + ")";
  }

  void update(String id, NDArray weight, NDArray gradient, DjlDevice device) {
    TensorOptimizer member = members.get(id);
    if (member == null || !member.parameter().isOf(weight)) {
      member = find(id, weight, device);
    }
    if (member.tiedIds.contains(id) ? isCalledByTrainer() : isInTrainersPass(member)) {
      try {
        // The trainer's copy equals autograd's gradient, which the step can zero as it reads it.
        step(member, member.parameter().gradient());
      } catch (NonFiniteException e) {
        finishPass(weight.getManager(), e);
        throw e;
      }
      return;
    }
    // As DJL's own optimizers do, leaves the argument as it is and zeroes the weight's gradient.
    String name = member.parameter().name();
    try (TorchTensor given = TorchTensor.of(DjlParameter.checked(name, "gradient", gradient));
        GradientMemory copy =
            gradient.isSparse()
                ? GradientMemory.sparse(name, given, device)
                : GradientMemory.dense(name, given.apply(Operator.CONTIGUOUS_COPY), device)) {
      if (weight.hasGradient()) {
        member.parameter().clearGradient();
      }
      step(member, copy.gradient());
    }
  }

  void setRule(Rule rule) {
    settings = rule;
    learningRate = rule.learningRate();
  }

  void setSchedulePosition(long position) {
    if (position < 0) {
      throw new IllegalArgumentException("steps is " + position + "; it must be at least 0");
    }
    scheduleOffset = position - steps;
  }

  long stateBytes() {
    return members.values().stream().mapToLong(member -> member.optimizer.stateBytes()).sum();
  }

  void synchronize() {
    forEach(member -> member.optimizer.synchronize());
  }

  /** Copies the state and the settings to an optimizer of the whole model. */
  void copyTo(ModelOptimizer target, List<DjlParameter> parameters) {
    target.setGradientScale(gradientScale);
    target.setSchedulePosition(scheduleOffset + steps);
    if (steps > 0) {
      target.allocateState(); // In one piece, which is quicker than one for each tensor.
    }
    for (DjlParameter parameter : parameters) {
      TensorOptimizer member = byIdentity.get(parameter.identity());
      if (member != null && member.steps > 0) {
        String name = member.parameter().name();
        parameter.accumulated.continueFrom(member.parameter().accumulated);
        target.setStepCount(parameter.name(), member.optimizer.stepCount(name));
        Map<String, Tensor> from = member.optimizer.state(name);
        long stream = member.source.stream();
        target
            .state(parameter.name())
            .forEach((key, to) -> to.copyFrom(requireNonNull(from.get(key)), stream));
      }
    }
  }

  /** Frees the state of the tensors whose manager has closed, and returns whether any are left. */
  boolean dropClosed() {
    for (TensorOptimizer member : List.copyOf(members.values())) {
      if (!member.parameter().array.getManager().isOpen()) {
        byIdentity.remove(member.parameter().identity());
        members.values().remove(member);
        member.optimizer.close();
      }
    }
    if (members.isEmpty()) {
      steps = 0;
    }
    return !members.isEmpty();
  }

  @Override
  public void close() {
    try {
      forEach(member -> member.optimizer.close());
    } finally {
      members.clear();
      byIdentity.clear();
    }
  }

  private TensorOptimizer find(String id, NDArray weight, DjlDevice device) {
    TensorOptimizer member = members.get(id);
    String name = member == null ? nameOf(id, weight) : member.parameter().name();
    PtNDArray array = DjlParameter.checked(name, "weight", weight);
    TensorOptimizer tied = byIdentity.get(TorchTensor.identity(array));
    if (tied != null && tied.parameter().isOf(tied.parameter().array)) {
      tied.tiedIds = new HashSet<>(tied.tiedIds);
      tied.tiedIds.add(id);
      tied.parameter().accumulated.arrays = 1 + tied.tiedIds.size();
      return tied;
    }
    DjlSource source = member == null ? new DjlSource(device) : member.source;
    source.parameters().forEach(replaced -> byIdentity.remove(replaced.identity()));
    source.setParameters(List.of(new DjlParameter(name, array, () -> true, device)));
    if (member == null) {
      member =
          new TensorOptimizer(
              source,
              new ModelOptimizer(source, List.of(ParameterGroup.of(rule)), stagesOfNewMember()));
      members.put(id, member);
    }
    byIdentity.put(member.parameter().identity(), member);
    return member;
  }

  /** Each tensor has an optimizer of its own, but the limit of {@code offload} is for them all. */
  private Stages stagesOfNewMember() {
    if (!stages.offloads()) {
      return stages;
    }
    long used = members.values().stream().mapToLong(member -> member.optimizer.stateBytes()).sum();
    return stages.with(builder -> builder.offload(Math.max(0, stages.offloadAbove() - used)));
  }

  private void step(TensorOptimizer member, @Nullable Gradient gradient) {
    if (gradient == null) {
      return;
    }
    member.steps++;
    steps = Math.max(steps, member.steps);
    double rate = learningRate * schedule.factor(Math.max(0, scheduleOffset + steps - 1));
    if (settings != null && !settings.equals(member.settings)) {
      member.optimizer.setRule(0, settings);
      member.settings = settings;
      member.rate = settings.learningRate();
    }
    if (rate != member.rate) {
      member.optimizer.setLearningRate(0, rate);
      member.rate = rate;
    }
    if (gradientScale != member.gradientScale) {
      member.optimizer.setGradientScale(gradientScale);
      member.gradientScale = gradientScale;
    }
    member.parameter().next = gradient;
    try {
      member.optimizer.step();
    } finally {
      member.parameter().next = null;
    }
  }

  /**
   * Returns whether DJL's trainer is making this call. Walking the stack is slower than a small
   * step, so it is done only when a tensor is seen again, which starts a new pass, or was missing
   * from the last pass.
   */
  private boolean isInTrainersPass(TensorOptimizer member) {
    if (member.pass < 0 || member.pass != pass - 1) {
      if (!isCalledByTrainer()) {
        member.pass = -1;
        return false;
      }
      if (member.pass == pass) {
        pass++;
        members.values().forEach(DropIn::clearIfFrozen);
      }
    }
    member.pass = pass;
    return true;
  }

  /** The trainer skips a frozen tensor, whose old gradient would be applied once it is unfrozen. */
  private static void clearIfFrozen(TensorOptimizer member) {
    PtNDArray array = member.parameter().array;
    if (member.pass >= 0 && !array.isReleased() && !array.hasGradient()) {
      member.parameter().clearGradient();
    }
  }

  /**
   * Finishes the trainer's pass after an exception, since a NaN left in a gradient would fail the
   * next step too. It steps the model's other tensors, which it finds through their NDManager. An
   * array that was never passed to this optimizer is not stepped; its gradient is only zeroed if it
   * is not finite.
   */
  private void finishPass(NDManager manager, NonFiniteException fault) {
    NDManager model = outermost(manager);
    List<NDArray> others = new ArrayList<>(model.getManagedArrays());
    for (TensorOptimizer member : members.values()) {
      PtNDArray array = member.parameter().array;
      others.add(array);
      if (member.pass >= 0 && takesGradient(array) && outermost(array.getManager()).equals(model)) {
        try {
          member.pass = pass;
          step(member, member.parameter().gradient());
          member.optimizer.synchronize(); // A GPU would otherwise report it in the next step.
        } catch (NonFiniteException e) {
          fault.addSuppressed(e);
        }
      }
    }
    for (NDArray other : others) {
      if (other instanceof PtNDArray array && takesGradient(array)) {
        try (NDScope _ = new NDScope()) {
          NDArray gradient = JniUtils.getGradient(array);
          if (gradient != null && gradient.sub(gradient).sum().isNaN().getBoolean()) {
            JniUtils.zeroGrad(array);
          }
        }
      }
    }
  }

  private static boolean takesGradient(PtNDArray array) {
    return !array.isReleased() && array.hasGradient() && TorchTensor.isLeaf(array);
  }

  /** Returns the ancestor just below the system manager, where a model has its own. */
  private static NDManager outermost(NDManager manager) {
    NDManager parent = manager.getParentManager();
    return parent == null || parent.getParentManager() == null ? manager : outermost(parent);
  }

  private static boolean isCalledByTrainer() {
    return StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE)
        .walk(
            frames ->
                frames
                    .<Class<?>>map(StackWalker.StackFrame::getDeclaringClass)
                    .dropWhile(type -> type != DescentOptimizer.class)
                    .limit(TRAINER_PATH.size())
                    .toList()
                    .equals(TRAINER_PATH));
  }

  /** Runs an action on every member, and then throws the first fault with the others suppressed. */
  private void forEach(Consumer<TensorOptimizer> action) {
    RuntimeException first = null;
    for (TensorOptimizer member : members.values()) {
      try {
        action.accept(member);
      } catch (RuntimeException e) {
        if (first == null) {
          first = e;
        } else {
          first.addSuppressed(e);
        }
      }
    }
    if (first != null) {
      throw first;
    }
  }
}
