package dev.descent.internal.optimizer;

import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.StepReport;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.checkpoint.Checkpoints;
import dev.descent.internal.checkpoint.Counts;
import dev.descent.internal.checkpoint.Loader;
import dev.descent.internal.checkpoint.Model;
import dev.descent.internal.checkpoint.Saver;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.settings.Require;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * The optimizer on one device: it checks each call, and leaves the arithmetic to an table.engine().
 */
public final class FusedOptimizer implements Optimizer, Checkpoints {
  private final BackendDevice device;
  private final Backend backend;
  private final Stages stages;
  private final Allocations counterMemory;
  private final DeviceCounters counters;
  private final ParameterTable table;
  private final double[] rates;

  /** The rates as the latest step saw them. */
  private final double[] publishedRates;

  /** Made once, with its argument in a field, so that a step allocates nothing. */
  private final Runnable runStep;

  private double gradientScale;
  private long stream;
  private boolean stepping;
  private @Nullable AverageSwap swap;
  private boolean closed;

  /** What an engine had not yet reported when another took its place. */
  private @Nullable RuntimeException pendingFault;

  /** Whether a load has begun to overwrite the state, and not finished. */
  private boolean halfLoaded;

  public FusedOptimizer(OptimizerSpec spec, Map<String, Shard> shards) {
    device = (BackendDevice) spec.device();
    backend = device.backend();
    stages = spec.stages();
    gradientScale = stages.gradientScale();
    rates = spec.groups().stream().mapToDouble(group -> group.rule().learningRate()).toArray();
    publishedRates = rates.clone();
    counterMemory = new Allocations(device);
    ParameterTable built = null;
    try {
      counters = new DeviceCounters(counterMemory, stages);
      built = new ParameterTable(spec, shards, counters);
      table = built;
      device.own(this, this::close);
    } catch (RuntimeException | Error e) {
      try (Allocations _ = counterMemory;
          ParameterTable _ = built) {
        throw e;
      }
    }
    runStep = () -> table.engine().step(stream);
  }

  @Override
  public synchronized void step(long stream) {
    checkTraining("step");
    this.stream = stream;
    stepping = true;
    try {
      table.bindings().hold(runStep);
    } finally {
      stepping = false;
    }
    System.arraycopy(rates, 0, publishedRates, 0, rates.length);
    throwFaults();
  }

  @Override
  public synchronized StepReport report() {
    synchronize();
    return counters.report(publishedRates);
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
    changeParameters("add", () -> table.add(parameters, groupOf));
  }

  @Override
  public synchronized void replace(List<Parameter> parameters) {
    changeParameters("replace", () -> table.replace(parameters));
  }

  @Override
  public synchronized void remove(List<String> names) {
    changeParameters("remove", () -> table.remove(names));
  }

  @Override
  public synchronized void setGradientScale(double scale) {
    checkOpen();
    Require.positive("gradientScale", scale);
    table.engine().setGradientScale(scale);
    gradientScale = scale;
  }

  @Override
  public synchronized double learningRate(int group) {
    checkGroup(group);
    return rates[group];
  }

  @Override
  public synchronized void setLearningRate(int group, double learningRate) {
    checkGroup(group);
    Require.nonNegative("learningRate", learningRate);
    table.engine().setLearningRate(group, learningRate);
    rates[group] = learningRate;
  }

  @Override
  public synchronized void publishLearningRates(long stream) {
    checkOpen();
    table.engine().publishLearningRates(stream);
    System.arraycopy(rates, 0, publishedRates, 0, rates.length);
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
    return table.state(name).views();
  }

  @Override
  public synchronized long stepCount(String name) {
    checkOpen();
    return table.stepCount(table.bindings().indexOf(name));
  }

  @Override
  public synchronized void setStepCount(String name, long count) {
    checkOpen();
    Require.between("count", count, 0, Long.MAX_VALUE / 2);
    int index = table.bindings().indexOf(name);
    Span average = table.state(name).slot().buffers().get(Layout.AVERAGE);
    if (average != null && count > 0 && table.stepCount(index) == 0) {
      // The first step would have started the average, and now there will be none.
      backend.copy(DeviceTensor.of(table.bindings().get(index).weight()).span(), average, 0);
    }
    table.setStepCounts(index, count);
  }

  @Override
  public synchronized void setSchedulePosition(long steps) {
    checkOpen();
    Require.between("steps", steps, 0, Long.MAX_VALUE / 2);
    counters.restore(counters.progress().withSteps(steps));
  }

  @Override
  public synchronized long stateBytes() {
    checkOpen();
    return table.bytes() + (swap == null ? 0 : swap.bytes());
  }

  @Override
  public synchronized void swapInAverage() {
    checkTraining("swapInAverage");
    if (!stages.averages()) {
      throw new IllegalStateException("There is no average; build with averageWeights(decay)");
    }
    table.bindings().checkWeightsAndState();
    swap = new AverageSwap(device, parameters(), table.slots(), table.stepCounts());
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
      Path file, boolean withWeights, Map<String, String> metadata, Map<String, Tensor> wholes) {
    checkTraining("save");
    long ticket = device.reclaimer().enter();
    try {
      Counts counts =
          new Counts(counters.progress(), Arrays.stream(table.stepCounts()).boxed().toList());
      Saver.save(file, model(wholes), counts, withWeights, Map.copyOf(metadata));
    } finally {
      device.reclaimer().leave(ticket);
    }
  }

  @Override
  public synchronized Map<String, String> load(Path file) {
    Map<String, String> metadata = load(List.of(file), Map.of(), () -> {});
    throwFaults();
    return metadata;
  }

  @Override
  public synchronized Map<String, String> load(
      List<Path> files, Map<String, Tensor> wholes, Runnable verified) {
    checkNotSwapped("load");
    long ticket = device.reclaimer().enter();
    try (Loader loader = Loader.verify(files, model(wholes))) {
      verified.run();
      halfLoaded = true;
      Counts counts = loader.apply();
      counters.restore(counts.progress());
      table.setStepCounts(0, counts.steps().stream().mapToLong(Long::longValue).toArray());
      halfLoaded = false;
      return loader.metadata();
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

  /** Runs a change of the parameters, which gives the table a new table.engine(). */
  private void changeParameters(String call, Runnable change) {
    checkNotSwapped(call);
    if (table.engine().wasCaptured()) {
      throw new IllegalStateException(
          call
              + " cannot run, because a CUDA graph has captured a step with the present parameters");
    }
    backend.synchronize();
    pendingFault = takeFaults();
    change.run();
    for (int group = 0; group < rates.length; group++) {
      table.engine().setLearningRate(group, rates[group]);
    }
    table.engine().setGradientScale(gradientScale);
  }

  private void bind(String name, @Nullable Tensor gradient, @Nullable Tensor rows) {
    checkOpen();
    int index = table.bindings().indexOf(name);
    Parameter old = table.bindings().get(index);
    if (Objects.equals(old.gradient(), gradient) && Objects.equals(old.rows(), rows)) {
      return;
    }
    Parameter parameter = table.bindings().withGradient(index, gradient, rows);
    table.engine().bind(index, Bindings.gradientOf(parameter));
    table.bindings().set(index, parameter);
  }

  private Model model(Map<String, Tensor> wholes) {
    table.bindings().checkWeightsAndState();
    return new Model(backend, table.slots(), stages.lossScaling(), wholes);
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
    Faults faults = table.engine().takeFaults();
    if (faults == null) {
      return earlier;
    }
    RuntimeException latest = FaultReport.of(faults, table.slots());
    if (earlier != null) {
      latest.addSuppressed(earlier);
    }
    return latest;
  }

  private void checkGroup(int group) {
    checkOpen();
    Require.between("group", group, 0, rates.length - 1L);
  }

  private void checkTraining(String call) {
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
