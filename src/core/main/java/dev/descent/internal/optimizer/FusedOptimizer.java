package dev.descent.internal.optimizer;

import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.ModelTensor;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.ParameterReport;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.Stages;
import dev.descent.StepReport;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.checkpoint.Checkpoints;
import dev.descent.internal.checkpoint.Loader;
import dev.descent.internal.checkpoint.OptimizerMemory;
import dev.descent.internal.checkpoint.SavedCounters;
import dev.descent.internal.checkpoint.Saver;
import dev.descent.internal.checkpoint.WeightExport;
import dev.descent.internal.checkpoint.WeightLoader;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.optimizer.ParameterCounters.Counter;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.settings.Require;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.function.ToIntFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The optimizer on one device: it checks each call, and leaves the arithmetic to an engine. */
public final class FusedOptimizer implements Optimizer, Checkpoints {
  private final BackendDevice device;
  private final Backend backend;
  private final Stages stages;
  private final Allocations counterMemory;
  private final DeviceCounters counters;
  private final ParameterTable table;
  private final MutableSettings settings;

  /** The rates as the latest step saw them. */
  private final double[] publishedRates;

  /** Made once, with its argument in a field, so that a step allocates nothing. */
  private final Runnable runStep;

  private final PartialSteps parts = new PartialSteps();

  private long stream;
  private boolean stepping;
  private @Nullable AverageSwap swap;
  private boolean closed;
  private boolean hasLoggedSkip;

  /** A fault that the previous engine had not reported when it was replaced. */
  private @Nullable RuntimeException pendingFault;

  /** Whether a load has begun to overwrite the state, and not finished. */
  private boolean halfLoaded;

  /** Whether anything but a step may have written the state or the step counts. */
  private boolean stateWasWritable;

  private List<ModelTensor> model = List.of();
  private int rank;

  /** A digest of the calls that have set counters since the last step, or 0. */
  private long counterWrites;

  public FusedOptimizer(OptimizerSpec spec, Shards shards) {
    device = (BackendDevice) spec.device();
    backend = device.backend();
    stages = spec.stages();
    settings = new MutableSettings(spec, shards.workers());
    publishedRates = settings.rates().clone();
    counterMemory = new Allocations(device);
    ParameterTable built = null;
    try {
      counters = new DeviceCounters(counterMemory, stages);
      built = new ParameterTable(settings, shards, counters);
      table = built;
      device.own(this, this::close);
    } catch (RuntimeException | Error e) {
      try (Allocations _ = counterMemory;
          ParameterTable _ = built) {
        throw e;
      }
    }
    runStep = () -> parts.finish(table.engine(), stream);
  }

  @Override
  public synchronized void step(long stream) {
    checkCanStep("step");
    this.stream = stream;
    stepping = true;
    try {
      table.bindings().hold(runStep);
    } finally {
      stepping = false;
    }
    counterWrites = 0;
    System.arraycopy(settings.rates(), 0, publishedRates, 0, publishedRates.length);
    throwFaults();
  }

  @Override
  public synchronized void partialStep(long stream) {
    checkCanStep("partialStep");
    stages.checkAllowsPartialSteps("partialStep");
    Bindings bindings = table.bindings();
    for (int i = 0; i < bindings.size(); i++) {
      PartialSteps.checkDense(bindings.get(i).name(), bindings.get(i).rows() != null);
    }
    bindings.hold(() -> parts.runPart(bindings, table.engine(), stream));
  }

  @Override
  public synchronized StepReport report() {
    synchronize();
    return counters.report(publishedRates, () -> table.counters().skipCauses(table.bindings()));
  }

  @Override
  public synchronized List<ParameterReport> parameterReports() {
    synchronize();
    parts.checkFinished("parameterReports");
    if (!stages.measuresParameters()) {
      throw new IllegalStateException("There are no reports; build with measureParameters()");
    }
    return table.counters().reports(table.bindings());
  }

  @Override
  public synchronized void synchronize() {
    checkOpen();
    backend.synchronize();
    throwFaults();
  }

  @Override
  public synchronized void setGradient(String name, @Nullable Tensor gradient) {
    bind(name, gradient, null);
  }

  @Override
  public synchronized void setGradient(String name, Tensor rows, Tensor values) {
    bind(name, Objects.requireNonNull(values, "values"), Objects.requireNonNull(rows, "rows"));
  }

  @Override
  public synchronized void add(List<Parameter> parameters, ToIntFunction<Parameter> groupOf) {
    add(parameters, groupOf, Shards.NONE);
  }

  /** Adds one worker's pieces of whole weights. */
  public synchronized void add(
      List<Parameter> parameters, ToIntFunction<Parameter> groupOf, Shards shards) {
    parameters.forEach(parts::checkGradient);
    changeParameters("add", () -> table.add(parameters, groupOf, shards));
  }

  @Override
  public synchronized void replace(List<Parameter> parameters) {
    parameters.forEach(parts::checkGradient);
    changeParameters("replace", () -> table.replace(parameters));
  }

  @Override
  public synchronized void remove(List<String> names) {
    changeParameters("remove", () -> table.remove(names));
  }

  @Override
  public synchronized void setGradientScale(double scale) {
    checkBetweenSteps("setGradientScale");
    Require.positive("gradientScale", scale);
    settings.setGradientScale(scale);
    table.engine().setGradientScale(settings.engineGradientScale());
  }

  @Override
  public synchronized double gradientScale() {
    return settings.gradientScale();
  }

  @Override
  public synchronized Rule rule(int group) {
    checkGroup(group);
    return settings.rule(group);
  }

  @Override
  public synchronized void setRule(int group, Rule rule) {
    checkBetweenSteps("setRule");
    Rule old = rule(group);
    if (rule.equals(old)) {
      return;
    }
    settings.checkChange(group, rule);
    table.checkSparse(group, rule);
    boolean needsNewEngine = settings.needsNewEngine(group, rule);
    settings.setRule(group, rule);
    try {
      if (needsNewEngine) {
        changeParameters("A change of Muon's Newton-Schulz settings", table::renewEngine);
      } else {
        table.engine().setRule(group, settings.spec(group));
        table.engine().setLearningRate(group, rule.learningRate());
      }
    } catch (RuntimeException e) {
      settings.setRule(group, old);
      throw e;
    }
  }

  @Override
  public synchronized double learningRate(int group) {
    checkGroup(group);
    return settings.rates()[group];
  }

  @Override
  public synchronized void setLearningRate(int group, double learningRate) {
    checkGroup(group);
    checkBetweenSteps("setLearningRate");
    Require.nonNegative("learningRate", learningRate);
    table.engine().setLearningRate(group, learningRate);
    settings.rates()[group] = learningRate;
  }

  @Override
  public synchronized void publishLearningRates(long stream) {
    checkOpen();
    table.engine().publishLearningRates(stream);
    System.arraycopy(settings.rates(), 0, publishedRates, 0, publishedRates.length);
  }

  @Override
  public synchronized Tensor lossScale() {
    checkOpen();
    return counters.lossScale();
  }

  @Override
  public synchronized List<Parameter> parameters() {
    checkOpen();
    return table.bindings().all();
  }

  @Override
  public synchronized Map<String, Tensor> state(String name) {
    checkOpen();
    stateWasWritable = true;
    return table.state(name).views();
  }

  @Override
  public synchronized long stepCount(String name) {
    checkOpen();
    return table.counters().stepCount(table.bindings().indexOf(name));
  }

  @Override
  public synchronized void setStepCount(String name, long count) {
    checkBetweenSteps("setStepCount");
    Require.between("count", count, 0, Long.MAX_VALUE / 2);
    int index = table.bindings().indexOf(name);
    stateWasWritable = true;
    if (count > 0 && stepCount(name) == 0) {
      // The first step normally initializes the averages, and this parameter will skip that step.
      table.state(name).startAverages(table.bindings().get(index).weight());
    }
    table.counters().setStepCounts(index, count);
    counterWrites = RunDescription.digest(List.of(counterWrites, name, count));
  }

  @Override
  public synchronized void setSchedulePosition(long steps) {
    checkBetweenSteps("setSchedulePosition");
    Require.between("steps", steps, 0, Long.MAX_VALUE / 2);
    counters.restore(counters.progress().withSteps(steps));
    counterWrites = RunDescription.digest(List.of(counterWrites, steps));
  }

  @Override
  public synchronized long stateBytes() {
    checkOpen();
    return table.bytes() + (swap == null ? 0 : swap.bytes());
  }

  @Override
  public synchronized void swapInAverage() {
    checkTraining("swapInAverage");
    checkAverage();
    table.bindings().checkWeightsAndState();
    swap =
        new AverageSwap(
            device,
            parameters(),
            table.slots(),
            table.counters().read(Counter.STEPS),
            table.deviceRoom(),
            settings::rule);
  }

  @Override
  public synchronized void swapOutAverage() {
    checkOpen();
    if (swap == null) {
      throw new IllegalStateException("The average is not swapped in");
    }
    table.bindings().checkWeights();
    swap.close();
    swap = null;
  }

  @Override
  public synchronized boolean isAverageSwappedIn() {
    return swap != null && !closed;
  }

  @Override
  public synchronized void save(Path file, Map<String, String> metadata) {
    save(file, true, metadata, Map.of());
    throwFaults();
  }

  @Override
  public synchronized void saveState(Path file, Map<String, String> metadata) {
    save(file, false, metadata, Map.of());
    throwFaults();
  }

  @Override
  public synchronized void save(
      Path file,
      boolean withWeights,
      Map<String, String> metadata,
      Map<String, Tensor> wholeWeights) {
    checkTraining("save");
    long ticket = device.reclaimer().enter();
    try {
      RunDescription run = describe(wholeWeights);
      Saver.save(
          file,
          memory(wholeWeights),
          run.counters(),
          run.settings(),
          withWeights,
          Map.copyOf(metadata));
    } finally {
      device.reclaimer().leave(ticket);
    }
  }

  @Override
  public synchronized Map<String, String> load(Path file) {
    LoadReport report = load(List.of(file), false, Map.of(), _ -> {});
    throwFaults();
    return report.metadata();
  }

  @Override
  public synchronized LoadReport loadMatching(Path file) {
    LoadReport report = load(List.of(file), true, Map.of(), _ -> {});
    throwFaults();
    return report;
  }

  @Override
  public synchronized LoadReport load(
      List<Path> files, boolean matching, Map<String, Tensor> wholeWeights, Verified verified) {
    checkNotSwapped("load");
    long ticket = device.reclaimer().enter();
    try (Loader loader = Loader.verify(files, memory(wholeWeights), stepCounts(), matching)) {
      parts.checkUndoneBy(loader.report());
      ResumedRun run = new ResumedRun(settings, table, counters, loader, files.getFirst());
      if (run.needsNewEngine()) {
        checkNotCaptured("A load that changes Muon's Newton-Schulz settings");
      }
      verified.accept(loader::describe);
      halfLoaded = true;
      stateWasWritable = true;
      parts.forget();
      SavedCounters counts = loader.apply();
      counterWrites = RunDescription.digest(List.of(counts));
      run.start(this, backend, counts);
      halfLoaded = false;
      return loader.report();
    } finally {
      device.reclaimer().leave(ticket);
    }
  }

  @Override
  public void setModelTensors(List<ModelTensor> tensors) {
    setModelTensors(tensors, 0);
  }

  /** Describes one worker's model, whose buffers are its own. */
  public synchronized void setModelTensors(List<ModelTensor> tensors, int rank) {
    Set<String> names = new HashSet<>();
    for (String name : tensors.stream().flatMap(tensor -> tensor.names().stream()).toList()) {
      if (!names.add(name)) {
        throw Require.invalidParameter(name, "the model has two tensors of that name");
      }
    }
    model = List.copyOf(tensors);
    this.rank = rank;
  }

  @Override
  public synchronized LoadReport loadWeights(Path path, LoadOptions options) {
    LoadReport report = loadWeights(path, options, Map.of(), _ -> {});
    throwFaults();
    return report;
  }

  @Override
  public synchronized LoadReport loadWeights(
      Path path, LoadOptions options, Map<String, Tensor> wholeWeights, Verified verified) {
    checkNotSwapped("loadWeights");
    long ticket = device.reclaimer().enter();
    try (WeightLoader loader = WeightLoader.verify(path, memory(wholeWeights), options)) {
      parts.checkUndoneBy(loader.report());
      NewRun run = new NewRun(settings, table, counters, stateWasWritable);
      if (run.needsNewEngine()) {
        checkNotCaptured("A loadWeights that restores Muon's Newton-Schulz settings");
      }
      verified.accept(loader::describe);
      halfLoaded = true;
      parts.forget();
      counterWrites = 0;
      loader.apply();
      run.start(this, backend);
      halfLoaded = false;
      hasLoggedSkip = false;
      return loader.report();
    } finally {
      device.reclaimer().leave(ticket);
    }
  }

  @Override
  public synchronized void saveWeights(Path folder, SaveOptions options) {
    exportWeights(folder, options, Map.of(), export -> export.write(options));
    throwFaults();
  }

  @Override
  public synchronized void exportWeights(
      Path folder,
      SaveOptions options,
      Map<String, Tensor> wholeWeights,
      Consumer<WeightExport> writer) {
    checkTraining("saveWeights");
    if (options.takesAverage()) {
      checkAverage();
    }
    List<Long> steps = stepCounts();
    Predicate<String> hasStepped = name -> steps.get(table.bindings().indexOf(name)) > 0;
    long ticket = device.reclaimer().enter();
    try (WeightExport export =
        new WeightExport(folder, memory(wholeWeights), settings::rule, hasStepped)) {
      writer.accept(export);
    } finally {
      device.reclaimer().leave(ticket);
    }
  }

  @Override
  public synchronized void close() {
    if (closed) {
      return;
    }
    checkOpen();
    closed = true;
    device.disown(this);
    try (counterMemory;
        table;
        AverageSwap _ = swap) {
      backend.synchronize();
      throwFaults();
    }
  }

  /**
   * Describes the run, with the arguments' meaning in {@link Checkpoints}. Waits for the device.
   */
  public synchronized RunDescription describe(Map<String, Tensor> wholeWeights) {
    return new RunDescription(
        RunSettings.of(settings),
        entries(wholeWeights),
        new SavedCounters(counters.progress(), stepCounts()));
  }

  /** Returns the parameters of {@link #describe}, and does not wait. */
  public synchronized List<RunDescription.Entry> entries(Map<String, Tensor> wholeWeights) {
    return table.slots().stream()
        .map(slot -> RunDescription.Entry.of(slot, wholeWeights.get(slot.name())))
        .toList();
  }

  /**
   * Returns a digest of the settings and counters, and does not wait. Two optimizers that had the
   * same description in their last step, and have the same digest now, still agree on those. The
   * counters of a CUDA device cannot be read without waiting, so the calls that set them count.
   */
  public synchronized long changesDigest() {
    Object progress = device.isCuda() ? "" : counters.progress();
    return RunDescription.digest(List.of(RunSettings.changed(settings), counterWrites, progress));
  }

  /**
   * Returns, for each parameter, whether it caused a skip. A sharded optimizer sums it in place.
   */
  public synchronized Tensor skipCauseFlags() {
    return table.counters().get(Counter.SKIP_CAUSES);
  }

  /** Returns the sums behind {@link #parameterReports}. A sharded optimizer sums them in place. */
  public synchronized Tensor parameterSquares() {
    return table.counters().get(Counter.SQUARES);
  }

  @Override
  public synchronized String toString() {
    return closed ? "Optimizer (closed)" : OptimizerSummary.of(settings, table);
  }

  private List<Long> stepCounts() {
    return Arrays.stream(table.counters().read(Counter.STEPS)).boxed().toList();
  }

  /** Runs a change of the parameters, which gives the table a new engine. */
  private void changeParameters(String call, Runnable change) {
    checkNotSwapped(call);
    checkNotCaptured(call);
    backend.synchronize();
    pendingFault = takeFaults();
    change.run();
  }

  private void checkNotCaptured(String call) {
    if (table.wasCaptured()) {
      throw new IllegalStateException(
          call
              + " cannot run, because a CUDA graph has captured a step with the present"
              + " parameters");
    }
  }

  private void bind(String name, @Nullable Tensor gradient, @Nullable Tensor rows) {
    checkOpen();
    int index = table.bindings().indexOf(name);
    Parameter old = table.bindings().get(index);
    if (Objects.equals(old.gradient(), gradient) && Objects.equals(old.rows(), rows)) {
      return;
    }
    Parameter parameter = table.bindings().withGradient(index, gradient, rows);
    ParameterChecks.checkKindOfGradient(parameter, table.state(name).slot().layout().rule());
    parts.checkGradient(parameter);
    table.engine().bind(index, Bindings.gradientOf(parameter));
    table.bindings().set(index, parameter);
  }

  private OptimizerMemory memory(Map<String, Tensor> wholeWeights) {
    table.bindings().checkWeightsAndState();
    return new OptimizerMemory(
        backend, table.slots(), stages.lossScaling(), wholeWeights, model, rank);
  }

  private void throwFaults() {
    RuntimeException fault = takeFaults();
    if (fault != null) {
      throw fault;
    }
  }

  private @Nullable RuntimeException takeFaults() {
    RuntimeException earlier = pendingFault;
    pendingFault = null;
    Faults faults = table.takeFaults();
    if (faults == null) {
      return earlier;
    }
    if (faults.unexplainedSkip() != null && !hasLoggedSkip) {
      hasLoggedSkip = true;
      FaultReport.logSkip(faults.unexplainedSkip(), table.slots());
    }
    RuntimeException latest = FaultReport.of(faults, table.slots());
    if (latest == null) {
      return earlier;
    }
    if (earlier != null) {
      latest.addSuppressed(earlier);
    }
    return latest;
  }

  private void checkAverage() {
    if (!stages.averages()
        && IntStream.range(0, settings.groups()).noneMatch(g -> settings.spec(g).keepsAverage())) {
      throw new IllegalStateException("There is no average; build with averageWeights(decay)");
    }
  }

  private void checkGroup(int group) {
    checkOpen();
    Require.between("group", group, 0, settings.groups() - 1L);
  }

  /** Throws unless the weights and the state are those that a whole step has left. */
  private void checkTraining(String call) {
    checkCanStep(call);
    parts.checkFinished(call);
  }

  private void checkBetweenSteps(String call) {
    checkOpen();
    parts.checkFinished(call);
  }

  private void checkCanStep(String call) {
    checkNotSwapped(call);
    if (halfLoaded) {
      throw new IllegalStateException(
          call + " cannot run, because a load failed halfway; load a checkpoint again");
    }
  }

  private void checkNotSwapped(String call) {
    checkOpen();
    if (swap != null) {
      throw new IllegalStateException(
          call + " cannot run while the average is swapped in; call swapOutAverage first");
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("The optimizer is closed");
    }
    if (stepping) {
      throw new IllegalStateException("A NormReducer must not call the optimizer that calls it");
    }
  }
}
