package dev.descent.adapter;

import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import dev.descent.Stages;
import java.util.HashSet;
import java.util.List;
import java.util.OptionalDouble;
import java.util.Set;
import java.util.function.DoubleConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Takes a model's steps: it collects the gradients, in the step or already during backward, runs
 * the optimizer, and clears them. Call it inside {@link ParameterSource#run}.
 */
final class ModelSteps {
  private final ParameterSource source;
  private final Stages stages;
  private final ModelBinding binding;
  private final Optimizer optimizer;

  /** The same optimizer, if it is sharded. */
  private final @Nullable DataParallelOptimizer sharded;

  private final @Nullable ReplicaAgreement replicas;

  /** Null unless gradients are sharded too. */
  private @Nullable GradientSender sender;

  /** Null unless parameters are updated during backward. */
  private @Nullable BackwardSteps backward;

  ModelSteps(ParameterSource source, Stages stages, ModelBinding binding) {
    this.source = source;
    this.stages = stages;
    this.binding = binding;
    optimizer = binding.optimizer();
    sharded = binding.sharded();
    replicas = binding.replicas();
  }

  /** Binds each trainable parameter's new gradient, and takes a step. */
  void step(double examples, DoubleConsumer beforeUpdate) {
    try {
      if (sharded == null || replicas == null) {
        beforeUpdate.accept(examples);
        join(bindGradients());
        optimizer.step(source.stream());
      } else {
        stepTogether(sharded, replicas, examples, beforeUpdate);
      }
    } catch (NonFiniteException e) {
      afterStep(); // The finite elements were updated.
      throw e;
    }
    afterStep();
  }

  /** From now on, sends each gradient to its owner during backward, and frees it. */
  void shardGradients() {
    if (sharded == null) {
      throw new IllegalStateException("shardGradients needs workers; call shard(worker) too");
    }
    sender = sender == null ? new GradientSender(sharded) : sender;
  }

  /** From now on, applies each gradient during backward, and frees it. */
  void stepInBackward() {
    if (sharded != null) {
      throw new IllegalStateException("stepInBackward() cannot be sharded; use shardGradients()");
    }
    stages.checkAllowsPartialSteps("stepInBackward()");
    backward = backward == null ? new BackwardSteps(source, binding) : backward;
  }

  /** Forgets a step that a load has replaced, and returns whether there could have been one. */
  boolean abandonStep() {
    if (backward != null) {
      backward.reset();
    }
    return backward != null;
  }

  /** Discards all gradients, and what has been sent of them. */
  void zeroGrad() {
    if (backward != null && backward.hasBegun()) {
      throw new IllegalStateException(
          "zeroGrad cannot run in the middle of a step, since stepInBackward() cannot undo its"
              + " updates. Call step() to finish it, or load a checkpoint");
    }
    if (sharded != null) {
      sharded.cancelReadyGradients();
      sharded.discardSentGradients(_ -> true);
    }
    freeSentGradients();
    binding.index().all().forEach(parameter -> parameter.source().clearGradient());
  }

  /** Call it once the optimizer has stopped reading them. */
  void freeSentGradients() {
    if (sender != null) {
      sender.reset();
    }
  }

  /** Binds one gradient ahead of the step, so that a sharded optimizer can start to send it. */
  void gradientReady(String name) {
    TrackedParameter parameter = binding.index().get(name);
    if (backward != null) {
      backward.add(parameter);
    }
    if (sharded == null || !parameter.isTrainable() || sharded.isAverageSwappedIn()) {
      return;
    }
    if (sender != null) {
      // A gradient can go only to a parameter's owners, so the state cannot wait for the step.
      if (parameter.added == null && sharded.tryBarrier("allocateState")) {
        binding.allocateState();
      }
      sender.add(parameter, binding.lastIndex(), source.stream());
    } else if (parameter.added != null) {
      parameter.gradient = parameter.source().gradient();
      binding.bindGradient(parameter);
      sharded.gradientReady(parameter.name(), source.stream());
    }
  }

  /** Most steps end after the first call, which makes one exchange before the update. */
  private void stepTogether(
      DataParallelOptimizer together,
      ReplicaAgreement models,
      double examples,
      DoubleConsumer beforeUpdate) {
    Set<String> joining = new HashSet<>();
    Supplier<OptionalDouble> prepare =
        () -> {
          joining.addAll(bindGradients());
          boolean ready = joining.isEmpty() && models.isAsCompared();
          return ready ? OptionalDouble.of(examples) : OptionalDouble.empty();
        };
    if (!together.tryStep(source.stream(), prepare, beforeUpdate)) {
      models.compare("step");
      // A parameter joins on all workers once backward has reached it on any.
      join(together.union("step", () -> joining));
      var _ = together.tryStep(source.stream(), () -> OptionalDouble.of(examples), beforeUpdate);
    }
  }

  /** Gives state to parameters that have their first gradient. */
  private void join(Set<String> names) {
    if (!names.isEmpty()) {
      binding.addWhere(parameter -> names.contains(parameter.name()));
      binding.lastIndex().all().forEach(binding::bindGradient);
    }
  }

  /** Binds the new gradients, and returns the parameters that have a gradient but no state yet. */
  private Set<String> bindGradients() {
    List<TrackedParameter> all = binding.index().all();
    Set<String> joining = Set.of();
    boolean anyGradient = backward != null && backward.hasBegun();
    boolean moved = false;
    for (TrackedParameter parameter : all) {
      boolean trainable = parameter.isTrainable();
      parameter.gradient = trainable ? parameter.source().gradient() : null;
      if (!trainable && (stages.zeroesGradients() || backward != null)) {
        parameter.source().clearGradient(); // It would otherwise be applied once it is unfrozen.
      }
      if (!trainable && sender != null) {
        sender.discard(parameter);
      }
      anyGradient |= parameter.gradient != null || (sender != null && sender.hasSent(parameter));
      moved |= parameter.added != null && parameter.differsFrom(parameter.added);
    }
    if (!anyGradient) {
      throw new IllegalStateException(
          "No parameter has a gradient. Call backward before step, with at least one parameter that"
              + " is not frozen");
    }
    if (moved) {
      binding.followMoves();
    }
    for (TrackedParameter parameter : all) {
      if (parameter.added != null) {
        binding.bindGradient(parameter);
      } else if (parameter.gradient != null) {
        joining = joining.isEmpty() ? new HashSet<>() : joining; // Most steps allocate nothing.
        joining.add(parameter.name());
      }
    }
    return joining;
  }

  private void afterStep() {
    boolean freesGradients = sender != null || backward != null;
    for (TrackedParameter parameter : binding.lastIndex().all()) {
      boolean wasSent = sender != null && sender.hasSent(parameter);
      if (freesGradients && (parameter.gradient != null || wasSent)) {
        parameter.source().afterStep(false);
        parameter.source().clearGradient();
      } else if (parameter.gradient != null) {
        parameter.source().afterStep(stages.zeroesGradients());
      }
      parameter.gradient = null;
    }
    freeSentGradients();
    if (backward != null) {
      backward.end();
    }
  }
}
