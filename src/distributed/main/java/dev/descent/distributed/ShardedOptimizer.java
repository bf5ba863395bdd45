package dev.descent.distributed;

import dev.descent.Device;
import dev.descent.LoadReport;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.ParameterReport;
import dev.descent.Rule;
import dev.descent.StepReport;
import dev.descent.Tensor;
import dev.descent.internal.Internals;
import dev.descent.internal.optimizer.Bindings;
import dev.descent.internal.optimizer.FusedOptimizer;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/**
 * An optimizer of which each worker holds one shard of the state; {@link Worker#shard} builds it.
 * Every worker has all the weights and its own gradients. A step uses the mean of the workers'
 * gradients, in which an absent one counts as zero, and leaves the same weights on all.
 *
 * <p>{@code step}, {@code synchronize}, {@code save}, {@code saveState}, {@code load}, {@code
 * loadMatching} and the swaps of the average are collective: all workers call them in the same
 * order, and they throw on all or on none. The other methods are local, and a setter must be given
 * the same values on every worker. Checkpoints are folders that all workers share.
 */
public final class ShardedOptimizer implements Optimizer {
  private final RollCall rollCall;
  private final Device device;
  private final Bindings tensors;
  private final int groups;

  /** Tells this optimizer's calls from those of the worker's other ones. */
  private final String suffix;

  private final Traffic traffic;
  private final FusedOptimizer local;
  private final PendingFaults faults;
  private final ShardedCheckpoints checkpoints;
  private boolean swapped;
  private boolean closed;

  private ShardedOptimizer(RollCall rollCall, Charter charter, int number) {
    this.rollCall = rollCall;
    device = charter.spec().device();
    tensors = charter.tensors();
    groups = charter.spec().groups().size();
    suffix = number == 0 ? "" : " of optimizer " + number;
    traffic = new Traffic(rollCall, charter);
    local = traffic.shard().optimizer();
    faults = new PendingFaults(tensors);
    checkpoints = new ShardedCheckpoints(rollCall, traffic, tensors);
  }

  static ShardedOptimizer open(RollCall rollCall, Charter charter, int number) {
    ShardedOptimizer optimizer = new ShardedOptimizer(rollCall, charter, number);
    try {
      rollCall.gloo().inLockstep(JavaCppLimit::check);
      optimizer.traffic.broadcastWeights();
      return optimizer;
    } catch (RuntimeException | OutOfMemoryError e) {
      try (optimizer) {
        throw e;
      }
    }
  }

  /** Returns whether a save to this folder has ever been completed, so that a run can resume. */
  public static boolean hasCheckpoint(Path folder) {
    return new ShardFolder(folder).isComplete();
  }

  /**
   * Loads the folder that some workers saved into an optimizer, which need not be sharded.
   *
   * @return the metadata that worker 0 saved
   */
  public static Map<String, String> loadInto(Optimizer optimizer, Path folder) {
    if (optimizer instanceof ShardedOptimizer) {
      return optimizer.load(folder);
    }
    return loadInto(optimizer, folder, false).metadata();
  }

  /** As {@link #loadInto}, for the parameters that both sides have; see {@link #loadMatching}. */
  public static LoadReport loadMatchingInto(Optimizer optimizer, Path folder) {
    return optimizer instanceof ShardedOptimizer
        ? optimizer.loadMatching(folder)
        : loadInto(optimizer, folder, true);
  }

  private static LoadReport loadInto(Optimizer optimizer, Path folder, boolean matching) {
    ShardFolder shards = new ShardFolder(folder);
    return Internals.checkpoints(optimizer)
        .load(shards.files(shards.current()), matching, Map.of(), () -> {});
  }

  /**
   * Takes one step together with the other workers. It waits until their hosts have called it too.
   * On CUDA it never waits for a device.
   *
   * @throws WorkerException if another worker has failed, died or fallen silent
   */
  @Override
  public void step(long stream) {
    synchronized (rollCall) {
      Ballot all = Ballot.count(rollCall.ask("step" + suffix, () -> ballot().encode()));
      traffic.step(
          all.intent(),
          stream,
          s -> {
            faults.absorb(() -> local.step(s));
            traffic.shard().reduceParameterSquares(s);
          });
      if (device.isCuda()) {
        faults.raise(all.faults()); // This step's own faults cannot be known yet.
      } else {
        faults.share(rollCall, "the end of a step");
      }
    }
  }

  /** Returns what the latest step did, which is the same on every worker. Throws no fault. */
  @Override
  public StepReport report() {
    return locally(
        () -> {
          settle();
          return local.report();
        });
  }

  /** Returns the norms of whole parameters, which are the same on every worker. Throws no fault. */
  @Override
  public List<ParameterReport> parameterReports() {
    return locally(
        () -> {
          settle();
          return local.parameterReports();
        });
  }

  @Override
  public void synchronize() {
    synchronized (rollCall) {
      rollCall.run("synchronize" + suffix, this::settle);
      faults.share(rollCall, "synchronize");
    }
  }

  @Override
  public void setGradient(String name, @Nullable Tensor gradient) {
    synchronized (rollCall) {
      checkOpen();
      int index = tensors.indexOf(name);
      if (!Objects.equals(tensors.get(index).gradient(), gradient)) {
        tensors.set(index, tensors.withGradient(index, gradient, null));
        traffic.noteRebinding();
      }
    }
  }

  /** Always throws, since no parameter of a sharded optimizer is sparse. */
  @Override
  public void setGradient(String name, Tensor rows, Tensor values) {
    throw Charter.refuseSparse(name);
  }

  /** Always throws, since the shards are laid out once. */
  @Override
  public void add(List<Parameter> parameters, ToIntFunction<Parameter> groupOf) {
    throw refuseChange("add");
  }

  /** Always throws, since the shards are laid out once. */
  @Override
  public void replace(List<Parameter> parameters) {
    throw refuseChange("replace");
  }

  /** Always throws, since the shards are laid out once. */
  @Override
  public void remove(List<String> names) {
    throw refuseChange("remove");
  }

  @Override
  public void setGradientScale(double scale) {
    synchronized (rollCall) {
      local.setGradientScale(scale);
    }
  }

  @Override
  public double gradientScale() {
    return local.gradientScale();
  }

  @Override
  public Rule rule(int group) {
    return local.rule(group);
  }

  @Override
  public void setRule(int group, Rule rule) {
    synchronized (rollCall) {
      local.setRule(group, rule);
    }
  }

  @Override
  public double learningRate(int group) {
    return local.learningRate(group);
  }

  @Override
  public void setLearningRate(int group, double learningRate) {
    synchronized (rollCall) {
      local.setLearningRate(group, learningRate);
    }
  }

  @Override
  public void publishLearningRates(long stream) {
    local.publishLearningRates(stream);
  }

  @Override
  public Tensor lossScale() {
    return local.lossScale();
  }

  @Override
  public List<Parameter> parameters() {
    return locally(tensors::all);
  }

  /** Returns views of this worker's piece of a parameter's state, which may be empty. */
  @Override
  public Map<String, Tensor> state(String name) {
    return local.state(name);
  }

  /** Returns the index, in the whole weight, of the first element that {@link #state} covers. */
  public long firstElement(String name) {
    return locally(() -> traffic.shard().firstElement(tensors.indexOf(name)));
  }

  @Override
  public long stepCount(String name) {
    return local.stepCount(name);
  }

  @Override
  public void setStepCount(String name, long count) {
    local.setStepCount(name, count);
  }

  @Override
  public void setSchedulePosition(long steps) {
    local.setSchedulePosition(steps);
  }

  /** Returns all the bytes that this worker holds, {@link #exchangeBytes} included. */
  @Override
  public long stateBytes() {
    return locally(() -> local.stateBytes() + traffic.bytes());
  }

  /**
   * Returns what sharding adds on this worker: its fp32 shard of the gradients, and the buckets.
   */
  public long exchangeBytes() {
    return locally(traffic::bytes);
  }

  @Override
  public void swapInAverage() {
    synchronized (rollCall) {
      rollCall.make(
          "swapInAverage" + suffix,
          () -> {
            checkWeights();
            local.swapInAverage();
            return local;
          },
          Optimizer::swapOutAverage);
      swapped = true;
      traffic.shareWeights(() -> {});
    }
  }

  @Override
  public void swapOutAverage() {
    synchronized (rollCall) {
      rollCall.run(
          "swapOutAverage" + suffix,
          () -> {
            checkWeights();
            if (!swapped) {
              throw new IllegalStateException("The average is not swapped in");
            }
          });
      swapped = false;
      traffic.shareWeights(local::swapOutAverage);
    }
  }

  /**
   * Saves each worker's shard in a folder, which is made if it is missing. The checkpoint that was
   * there stays whole until every shard is on the disk.
   *
   * @param metadata worker 0's is what {@link #load} returns
   */
  @Override
  public void save(Path folder, Map<String, String> metadata) {
    save("save", folder, true, metadata);
  }

  @Override
  public void saveState(Path folder, Map<String, String> metadata) {
    save("saveState", folder, false, metadata);
  }

  /** Continues from a folder that any number of workers saved, or from one optimizer's file. */
  @Override
  public Map<String, String> load(Path path) {
    return load("load", path, false).metadata();
  }

  @Override
  public LoadReport loadMatching(Path path) {
    return load("loadMatching", path, true);
  }

  /**
   * Frees this worker's shard, and throws its faults not yet reported. It is collective only while
   * the average is swapped in. On CUDA, {@link #synchronize} first for all to see the last faults.
   */
  @Override
  public void close() {
    synchronized (rollCall) {
      if (closed) {
        return;
      }
      try {
        if (swapped && rollCall.gloo().failure() == null) {
          swapOutAverage();
        }
      } finally {
        closed = true;
        faults.absorb(traffic::close);
      }
      traffic.check();
      faults.raise((BitSet) faults.bits().clone());
    }
  }

  /** Describes this worker's shard. */
  @Override
  public String toString() {
    return "Worker %s of %s: %s"
        .formatted(rollCall.seat().rank(), rollCall.seat().worldSize(), local);
  }

  boolean isClosed() {
    return closed;
  }

  private static UnsupportedOperationException refuseChange(String call) {
    return new UnsupportedOperationException(
        "A sharded optimizer cannot "
            + call
            + " parameters. Build it with all that may train, and"
            + " give a frozen one a null gradient");
  }

  private Ballot ballot() {
    checkTraining("step");
    tensors.check();
    traffic.check();
    int rates = Double.hashCode(local.gradientScale());
    for (int group = 0; group < groups; group++) {
      rates = 31 * rates + local.rule(group).toString().hashCode();
    }
    return new Ballot(rates, traffic.intent(), faults.bits());
  }

  private void save(String call, Path folder, boolean withWeights, Map<String, String> metadata) {
    synchronized (rollCall) {
      prepare(call);
      checkpoints.save(folder, withWeights, metadata);
      faults.share(rollCall, call);
    }
  }

  private LoadReport load(String call, Path path, boolean matching) {
    synchronized (rollCall) {
      prepare(call);
      LoadReport report = checkpoints.load(path, matching);
      faults.share(rollCall, call);
      return report;
    }
  }

  private void prepare(String call) {
    rollCall.run(
        call + suffix,
        () -> {
          checkTraining(call);
          checkWeights();
        });
  }

  private <T> T locally(Supplier<T> call) {
    synchronized (rollCall) {
      checkOpen();
      return call.get();
    }
  }

  /** Waits for the device, and throws if what it has done cannot be trusted. */
  private void settle() {
    checkOpen();
    faults.absorb(local::synchronize);
    traffic.check();
  }

  private void checkWeights() {
    settle();
    tensors.checkWeights();
  }

  private void checkTraining(String call) {
    checkOpen();
    if (swapped) {
      throw new IllegalStateException(
          call + " cannot run while the average is swapped in; call swapOutAverage first");
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("The optimizer is closed");
    }
  }
}
