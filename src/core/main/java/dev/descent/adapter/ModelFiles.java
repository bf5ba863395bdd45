package dev.descent.adapter;

import dev.descent.DType;
import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.ModelTensor;
import dev.descent.ModelTensor.Role;
import dev.descent.NonFiniteException;
import dev.descent.Optimizer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Optional;
import java.util.SequencedMap;
import java.util.Set;
import java.util.function.Predicate;
import java.util.function.Supplier;

/**
 * Saves and loads a model. It tells the optimizer of the frozen parameters, the buffers and the
 * ties, and decides which parameters have state afterwards. Call it inside {@link
 * ParameterSource#run}.
 */
final class ModelFiles {
  private static final System.Logger LOG = System.getLogger(ModelOptimizer.class.getName());

  private final ParameterSource source;
  private final ModelBinding binding;
  private final Optimizer optimizer;

  /** The buffers that have been logged as left out. */
  private final Set<String> leftOut = new HashSet<>();

  ModelFiles(ParameterSource source, ModelBinding binding) {
    this.source = source;
    this.binding = binding;
    optimizer = binding.optimizer();
  }

  /** Runs one of the optimizer's saves on the model as it is now. */
  void save(Runnable save) {
    binding.update(_ -> false);
    var _ =
        withModel(
            () -> {
              save.run();
              return true;
            });
  }

  /**
   * Gives state to the parameters that a checkpoint has, and loads it.
   *
   * @param matching whether parameters that the two sides do not share are skipped
   */
  LoadReport load(Path file, boolean matching) {
    binding.update(_ -> false);
    DataParallelOptimizer sharded = binding.sharded();
    List<List<String>> batches =
        sharded == null ? List.of(Optimizer.savedParameters(file)) : sharded.savedBatches(file);
    Set<TrackedParameter> hadState = withState();
    LoadReport report =
        undoingJoins(
            () -> {
              batches.forEach(this::join);
              return withModel(
                  () ->
                      matching
                          ? optimizer.loadMatching(file)
                          : new LoadReport(optimizer.load(file), List.of(), List.of()));
            });
    if (matching) {
      Set<String> skipped = Set.copyOf(report.missing());
      forget(parameter -> !hadState.contains(parameter) && skipped.contains(parameter.name()));
    } else { // The run is back at a time before these parameters had state.
      Set<String> saved = new HashSet<>();
      batches.forEach(saved::addAll);
      forget(parameter -> !saved.contains(parameter.name()));
    }
    return report;
  }

  /** Loads weights, and starts a new run, in which no frozen parameter has state. */
  LoadReport loadWeights(Path path, LoadOptions options) {
    binding.update(_ -> false);
    LoadReport report =
        undoingJoins(
            () -> {
              binding.update(ModelFiles::needsStateToLoad);
              return withModel(() -> optimizer.loadWeights(path, options));
            });
    forget(parameter -> !parameter.isTrainable());
    return report;
  }

  /** A master is part of the state, and state that the framework keeps has to be reset. */
  private static boolean needsStateToLoad(TrackedParameter parameter) {
    return !parameter.source().state().isEmpty()
        || (parameter.isTrainable() && parameter.source().weight().type() != DType.F32);
  }

  /** Keeps the file's order, which is the order in which the saved run summed its norm. */
  private void join(List<String> names) {
    ModelIndex index = binding.index();
    SequencedMap<TrackedParameter, String> joining = new LinkedHashMap<>();
    for (String name : names) {
      TrackedParameter parameter = index.find(name);
      if (parameter != null && parameter.added == null) {
        joining.put(parameter, name);
      }
    }
    binding.add(joining);
  }

  /** Runs a load, and if it is refused drops the state that it has given to parameters. */
  private LoadReport undoingJoins(Supplier<LoadReport> load) {
    Set<TrackedParameter> hadState = withState();
    try {
      return load.get();
    } catch (NonFiniteException e) {
      throw e; // From an earlier step. The load is complete.
    } catch (RuntimeException e) {
      try {
        forget(parameter -> !hadState.contains(parameter));
      } catch (RuntimeException second) {
        e.addSuppressed(second);
      }
      throw e;
    }
  }

  private Set<TrackedParameter> withState() {
    return Set.copyOf(binding.index().all().stream().filter(p -> p.added != null).toList());
  }

  private void forget(Predicate<TrackedParameter> which) {
    binding.forget(
        binding.index().all().stream().filter(p -> p.added != null && which.test(p)).toList());
  }

  private <T> T withModel(Supplier<T> call) {
    optimizer.setModelTensors(describe());
    try {
      return call.get();
    } finally {
      optimizer.setModelTensors(List.of()); // The buffers' memory is lent only for this call.
    }
  }

  private List<ModelTensor> describe() {
    ModelIndex index = binding.index();
    List<ModelTensor> buffers = new ArrayList<>();
    Set<TrackedParameter> listedAsBuffers = new HashSet<>();
    for (ModelBuffer buffer : source.buffers()) {
      TrackedParameter same = index.find(buffer.name());
      if (same != null && (same.isTrainable() || same.added != null)) {
        continue;
      }
      Optional.ofNullable(same).ifPresent(listedAsBuffers::add);
      describe(buffer).ifPresent(buffers::add);
    }
    List<ModelTensor> tensors = new ArrayList<>();
    for (TrackedParameter parameter : index.all()) {
      if (!listedAsBuffers.contains(parameter)) {
        Role role = parameter.isTrainable() ? Role.TRAINABLE : Role.FROZEN;
        tensors.add(new ModelTensor(parameter.names(), role, parameter.source()::weight));
      }
    }
    tensors.addAll(buffers);
    return tensors;
  }

  private Optional<ModelTensor> describe(ModelBuffer buffer) {
    try {
      return Optional.of(ModelTensor.buffer(buffer.name(), buffer.memory().get()));
    } catch (IllegalArgumentException e) {
      if (leftOut.add(buffer.name())) {
        LOG.log(System.Logger.Level.WARNING, "Files leave out a buffer. {0}", e.getMessage());
      }
      return Optional.empty();
    }
  }
}
