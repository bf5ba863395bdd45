package dev.descent.dl4j;

import static java.util.Objects.requireNonNull;

import dev.descent.ForwardingControls;
import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.LossScaling;
import dev.descent.NonFiniteException;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.StepReport;
import dev.descent.Storage;
import dev.descent.adapter.AdapterBuilder;
import dev.descent.adapter.ModelControls;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.WorkerGroup;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.workspace.ArrayType;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Makes a network's {@code fit} update all its variables in place, in one pass.
 *
 * <pre>{@code
 * try (FusedTraining training = FusedTraining.attach(network, stages -> stages.clipNorm(1))) {
 *   network.fit(iterator, epochs);
 * }
 * }</pre>
 *
 * <p>The rules and rates are those of the {@link DescentUpdater}s in the network's configuration,
 * and variables with equal updaters form a group. The network's regularization, gradient
 * normalization, constraints, frozen layers and listeners all still apply. A setting that cannot be
 * honoured is refused.
 *
 * <p>With {@code FLOAT} weights and full storage the rules' state lies in DL4J's state view, and
 * {@code ModelSerializer} saves it. Masters, reduced state and averages need {@link #saveState}.
 *
 * <p>Like its network, it is for one thread at a time.
 */
public final class FusedTraining implements ModelControls, ForwardingControls {
  private static final System.Logger LOG = System.getLogger(FusedTraining.class.getName());

  /** It has one group for each variable, whereas users number the {@link #groups}. */
  private final ModelOptimizer optimizer;

  private final NetworkSource source;
  private final Network network;
  private final UpdaterGroups groups;
  private final UnfusedPasses unfused;
  private final boolean maySkip;
  private @Nullable FusedSolver solver;
  private boolean skipped;

  /** The source's version for which the rates are set, or -1 if they follow an ISchedule. */
  private int ratesVersion = -1;

  /** The network's iteration count, unless the user has set that since the last step. */
  private int expectedIteration;

  /** Whether no step has run since attaching or since {@link #zeroGrad}. */
  private boolean mayLackGradient = true;

  /** What {@code model.gradient()} was at the last {@link #zeroGrad}. */
  private @Nullable Gradient discarded;

  /**
   * Whether the network had trained before attaching, and neither a load nor a step has run since.
   */
  private boolean mayHaveLostState;

  private FusedTraining(NetworkSource source, Stages stages) {
    optimizer = new ModelOptimizer(source, source.groups(), stages, source.workers);
    this.source = source;
    network = source.network;
    maySkip = stages.measuresNorm();
    mayHaveLostState = network.iteration() > 0;
    try {
      groups = new UpdaterGroups(source.withRule);
      unfused = new UnfusedPasses(source);
      followIteration();
      FusedStages.noteAttached(source.withRule, stages);
    } catch (RuntimeException | Error e) {
      optimizer.close();
      throw e;
    }
    solver = new FusedSolver(network, source.stateView, this::iterate);
    solver.install();
  }

  /** Attaches to an initialized network, with no further stages. */
  public static FusedTraining attach(MultiLayerNetwork network) {
    return builder(network).attach();
  }

  /** Attaches to an initialized network, with {@linkplain Builder#stages stages}. */
  public static FusedTraining attach(MultiLayerNetwork network, Consumer<Stages.Builder> stages) {
    return builder(network).stages(stages).attach();
  }

  /** Attaches to an initialized graph, with no further stages. */
  public static FusedTraining attach(ComputationGraph graph) {
    return builder(graph).attach();
  }

  /** Attaches to an initialized graph, with {@linkplain Builder#stages stages}. */
  public static FusedTraining attach(ComputationGraph graph, Consumer<Stages.Builder> stages) {
    return builder(graph).stages(stages).attach();
  }

  /** Starts the settings for an initialized network. */
  public static Builder builder(MultiLayerNetwork network) {
    return new Builder(new Network(requireNonNull(network, "network")));
  }

  /** Starts the settings for an initialized graph. */
  public static Builder builder(ComputationGraph graph) {
    return new Builder(new Network(requireNonNull(graph, "graph")));
  }

  /**
   * Finishes an iteration from the gradients now in the network, for a loop that calls {@code
   * computeGradientAndScore} or {@code backpropGradient} in place of {@code fit}.
   *
   * @param batchSize the number of examples that the gradients are summed over
   */
  public void step(int batchSize) {
    optimizer.checkBeforeStep(() -> checkBatch(batchSize));
    step(batchSize, LayerWorkspaceMgr.noWorkspacesImmutable());
  }

  /** As {@link #step(int)}, with the batch size of the network's present input. */
  public void step() {
    optimizer.checkBeforeStep(
        () -> {
          if (!network.hasInput()) {
            throw new IllegalStateException(
                "The network has no input to take the gradient's batch size from; call"
                    + " step(batchSize)");
          }
          checkBatch(network.model().batchSize());
        });
    step(network.model().batchSize(), LayerWorkspaceMgr.noWorkspacesImmutable());
  }

  /** Fills the gradient view with zeros. DL4J's backward pass overwrites it in any case. */
  @Override
  public void zeroGrad() {
    optimizer.zeroGrad();
    source.gradients().assign(0);
    mayLackGradient = true;
    discarded = network.model().gradient();
  }

  /** Returns 1, since DL4J cannot scale its loss. */
  @Override
  public float lossScale() {
    return optimizer.lossScale();
  }

  @Override
  public void allocateState() {
    optimizer.allocateState();
  }

  @Override
  public long plannedStateBytes() {
    return optimizer.plannedStateBytes();
  }

  @Override
  public <T> T forward(Call<T> call) {
    return call.on(optimizer);
  }

  /** Returns what the latest step did. Its norm is that of the mean gradient. */
  @Override
  public StepReport report() {
    StepReport r = optimizer.report();
    List<Double> rates =
        groups.all().stream()
            .map(group -> r.learningRates().get(source.withRule.indexOf(group.getFirst())))
            .toList();
    return new StepReport(
        r.steps(), r.skippedSteps(), r.skipped(), r.gradientNorm(), rates, 1, r.nonFinite());
  }

  /** Returns the rate of a group's updater at the network's present iteration. */
  @Override
  public double learningRate(int group) {
    checkOpen();
    return rateOf(groups.get(group).getFirst());
  }

  /**
   * Sets the rate of a group's updaters in the configuration, in place of any {@code ISchedule}.
   */
  @Override
  public void setLearningRate(int group, double learningRate) {
    checkOpen();
    groups.get(group).forEach(v -> v.updater().setLrAndSchedule(learningRate, null));
  }

  /** Returns the rule of a group's updaters, at its present rate and without DL4J's penalties. */
  @Override
  public Rule rule(int group) {
    double rate = learningRate(group);
    return groups.get(group).getFirst().updater().rule().withLearningRate(rate);
  }

  /**
   * Gives a group's updaters new numeric settings, in the configuration too. An {@code ISchedule}
   * stays unless the rule has another rate than the present one.
   */
  @Override
  public void setRule(int group, Rule rule) {
    boolean newRate = rule.learningRate() != learningRate(group);
    List<Variable> members = groups.get(group);
    Map<Variable, Rule> fused = new LinkedHashMap<>();
    members.forEach(variable -> fused.put(variable, variable.fused(rule)));
    fused.forEach((variable, own) -> optimizer.setRule(source.withRule.indexOf(variable), own));
    fused.replaceAll((_, _) -> rule);
    configure(fused);
    if (newRate) {
      setLearningRate(group, rule.learningRate());
    }
  }

  /** Sets the position in the schedule, and with it the network's iteration count. */
  @Override
  public void setSchedulePosition(long steps) {
    int iteration = Math.toIntExact(steps);
    optimizer.setSchedulePosition(iteration);
    setIteration(iteration);
  }

  /** Saves the weights and the state, with the rates that the configuration has now. */
  @Override
  public synchronized void save(Path file, Map<String, String> metadata) {
    checkOpen();
    copyRates();
    optimizer.save(file, metadata);
  }

  /** As {@link #save(Path, Map)}, but without the weights, which {@code ModelSerializer} saves. */
  @Override
  public synchronized void saveState(Path file, Map<String, String> metadata) {
    checkOpen();
    copyRates();
    optimizer.saveState(file, metadata);
  }

  /**
   * Continues from a checkpoint, and sets the network's iteration count to its count of steps.
   * Restored settings are written to the configuration.
   */
  @Override
  public Map<String, String> load(Path file) {
    return resume(() -> optimizer.load(file));
  }

  /** As {@link #load}, for the variables that the network and the file share. */
  @Override
  public LoadReport loadMatching(Path file) {
    return resume(() -> optimizer.loadMatching(file));
  }

  /** Starts a new run, and so also sets the network's iteration and epoch counts to 0. */
  @Override
  public LoadReport loadWeights(Path path, LoadOptions options) {
    LoadReport report = resume(() -> optimizer.loadWeights(path, options));
    network.setEpoch(0);
    return report;
  }

  /** Lists the groups with their rules, and the bytes held outside DL4J's state view. */
  @Override
  public String toString() {
    if (solver == null) {
      return "FusedTraining (closed)";
    }
    StringBuilder text = new StringBuilder("FusedTraining: " + stateBytes() + " bytes");
    for (int group = 0; group < groups.all().size(); group++) {
      int variables = groups.get(group).size();
      text.append("\n  group %d: %d parameters, %s".formatted(group, variables, rule(group)));
    }
    return text.toString();
  }

  /**
   * Gives the network back to DL4J's own update, and frees all state outside DL4J's view. A network
   * that is dropped while attached frees it too. A second call does nothing.
   */
  @Override
  public synchronized void close() {
    FusedSolver installed = solver;
    solver = null;
    try {
      optimizer.close();
    } finally {
      if (installed != null) {
        installed.uninstall();
        source.withRule.forEach(Variable::noteDetached);
      }
    }
  }

  /** Follows DL4J's {@code StochasticGradientDescent.optimize}. */
  private void iterate(LayerWorkspaceMgr workspaces) {
    Model model = network.model();
    model.computeGradientAndScore(workspaces);
    notifyListeners(listener -> listener.onGradientCalculation(model));
    step(model.batchSize(), workspaces);
  }

  private void checkBatch(int batchSize) {
    Nd4jMemory.checkAlive(source.weights());
    if (batchSize < 1) {
      throw new IllegalArgumentException("batchSize is " + batchSize + "; it must be at least 1");
    }
    // backpropGradient changes nothing but the values, so check those.
    if (mayLackGradient
        && Objects.equals(network.model().gradient(), discarded)
        && network.gradients().norm1Number().doubleValue() == 0) {
      throw new IllegalStateException(
          "No parameter has a gradient. Call computeGradientAndScore or backpropGradient before"
              + " step");
    }
  }

  private void step(int batchSize, LayerWorkspaceMgr workspaces) {
    Model model = network.model();
    if (requireNonNull(solver).getOptimizer().getGradientsAccumulator() != null) {
      throw new UnsupportedOperationException(
          "A GradientsAccumulator shares updates, which a fused step never writes out."
              + " Use DescentUpdater without FusedTraining");
    }
    try {
      source.run(() -> update(batchSize, workspaces));
      if (skipped) {
        LOG.log(
            System.Logger.Level.WARNING,
            "Skipped a batch at iteration {0}: its gradient is not finite",
            network.iteration());
        discardBadGradient();
        return;
      }
    } catch (NonFiniteException e) {
      discardBadGradient();
      if (!e.parameters().isEmpty()) { // All other elements have taken the step.
        advance();
      }
      throw e;
    }
    notifyListeners(
        listener -> listener.iterationDone(model, network.iteration(), network.epoch()));
    advance();
  }

  /**
   * Returns the divisor that turns the workers' mean gradient into the gradient of one network over
   * all their examples.
   */
  private double divisor(double examples) {
    WorkerGroup workers = source.workers;
    return (network.model().conf().isMiniBatch() ? examples : 1)
        / (workers == null ? 1 : workers.worldSize());
  }

  private void update(int batchSize, LayerWorkspaceMgr workspaces) {
    followIteration();
    if (ratesVersion != source.version()) {
      ratesVersion = copyRates() ? -1 : source.version();
    }
    double usersScale = gradientScale();
    double scale;
    try {
      optimizer.stepOnBatch(
          batchSize,
          examples -> {
            try (MemoryWorkspace _ = workspaces.notifyScopeEntered(ArrayType.UPDATER_WORKING_MEM)) {
              setGradientScale(unfused.beforeStep(usersScale / divisor(examples)));
            }
            mayLackGradient = false;
          });
      scale = gradientScale();
    } finally {
      setGradientScale(usersScale);
    }
    if (mayHaveLostState) {
      mayHaveLostState = false;
      logLostState();
    }
    if (source.device().isCuda()) { // A step on the CPU has thrown its own faults.
      synchronize();
    }
    skipped = maySkip && optimizer.report().skipped();
    if (!skipped) {
      unfused.afterStep(scale);
    }
  }

  /** Gives the optimizer the configuration's rates, and returns whether any has an ISchedule. */
  private boolean copyRates() {
    boolean scheduled = false;
    for (int i = 0; i < source.withRule.size(); i++) {
      optimizer.setLearningRate(i, rateOf(source.withRule.get(i)));
      scheduled |= source.withRule.get(i).updater().hasSchedule();
    }
    return scheduled;
  }

  private <T> T resume(Supplier<T> load) {
    checkOpen();
    List<Variable> variables = source.withRule;
    copyRates();
    List<Rule> before = IntStream.range(0, variables.size()).mapToObj(optimizer::rule).toList();
    T result = load.get();
    mayHaveLostState = false;
    Map<Variable, Rule> changed = new HashMap<>();
    for (int i = 0; i < variables.size(); i++) {
      Rule loaded = optimizer.rule(i);
      if (!loaded.equals(before.get(i))) {
        // The optimizer's weight decay includes DL4J's penalties, and the updater's does not.
        Rule own = variables.get(i).updater().rule();
        double decay = own.weightDecay() + (loaded.weightDecay() - before.get(i).weightDecay());
        Map<String, Object> settings = new HashMap<>(own.settings());
        loaded
            .settings()
            .forEach(
                (name, value) ->
                    settings.compute(name, (_, old) -> old instanceof Boolean ? old : value));
        settings.put("weightDecay", Math.max(0, decay));
        changed.put(variables.get(i), Rule.of(own.name(), settings));
      }
    }
    configure(changed);
    setIteration(Math.toIntExact(optimizer.report().steps()));
    return result;
  }

  /** Variables may share an updater, so all are looked up before any changes. */
  private void configure(Map<Variable, Rule> rules) {
    IdentityHashMap<DescentUpdater, Rule> updaters = new IdentityHashMap<>();
    rules.forEach((variable, rule) -> updaters.put(variable.updater(), rule));
    updaters.forEach(DescentUpdater::setRule);
    rules.keySet().forEach(Variable::acceptUpdater);
    source.noteChangedUpdaters();
  }

  /**
   * Zeroes the gradients, since DL4J's {@code setLearningRate} compares them, and fails on a NaN if
   * a NoOp updater is present.
   */
  private void discardBadGradient() {
    source.gradients().assign(0);
  }

  /**
   * Follows a change of the network's iteration count. State in DL4J's view takes that as its step
   * count, and other state keeps its own.
   */
  private void followIteration() {
    int iteration = network.iteration();
    if (iteration == expectedIteration) {
      return;
    }
    if (source.sharesState) {
      allocateState();
      source.withRule.stream()
          .filter(
              variable ->
                  variable.isTrainable()
                      && !variable.updater().rule().descriptor().hasFactoredState())
          .forEach(variable -> setStepCount(variable.name(), iteration));
    }
    setSchedulePosition(iteration);
  }

  private void logLostState() {
    Set<String> lost = new TreeSet<>();
    for (Variable variable : source.withRule) {
      state(variable.name()).keySet().stream()
          .filter(name -> !variable.state.containsKey(name))
          .forEach(lost::add);
    }
    if (!lost.isEmpty()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "The network has trained before, but DL4J does not keep the state {0}, which starts afresh. To continue it, call saveState beside ModelSerializer, and load after attach",
          lost);
    }
  }

  private void setIteration(int iteration) {
    BaseOptimizer.incrementIterationCount(network.model(), iteration - network.iteration());
    expectedIteration = iteration;
  }

  private void advance() {
    BaseOptimizer.incrementIterationCount(network.model(), 1);
    expectedIteration++;
    BaseOptimizer.applyConstraints(network.model());
  }

  private double rateOf(Variable variable) {
    return variable.updater().getLearningRate(network.iteration(), network.epoch());
  }

  private void checkOpen() {
    if (solver == null) {
      throw new IllegalStateException("The optimizer is closed");
    }
  }

  private void notifyListeners(Consumer<TrainingListener> event) {
    if (!network.listeners().isEmpty()) {
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        network.listeners().forEach(event);
      }
    }
  }

  /**
   * The settings that a network's configuration has no place for. The stages act on the mean
   * gradient. Sharded workers step as one network would on all their batches together; their state
   * is not in DL4J's view, so it needs {@link FusedTraining#save} or {@link
   * FusedTraining#saveState}.
   */
  public static final class Builder extends AdapterBuilder<Builder> {
    private record StorageOverride(Predicate<String> names, Storage storage) {}

    private final Network network;
    private final List<StorageOverride> overrides = new ArrayList<>();

    private Builder(Network network) {
      super(Stages.NONE);
      this.network = network;
    }

    /**
     * Gives a storage of their own to the variables whose names, such as {@code 0_W}, pass a test.
     * A variable takes the first storage whose test it passes.
     */
    public Builder storage(Predicate<String> names, Storage storage) {
      overrides.add(
          new StorageOverride(requireNonNull(names, "names"), requireNonNull(storage, "storage")));
      return this;
    }

    /**
     * Takes over the network's update until {@link FusedTraining#close}.
     *
     * @throws IllegalArgumentException naming a variable or a setting that cannot be honoured
     */
    public FusedTraining attach() {
      FusedSolver.check(network.model());
      if (!stages().lossScaling().equals(LossScaling.fixed(1))) {
        throw new IllegalArgumentException(
            "DL4J cannot scale its loss, so FusedTraining takes no lossScaling");
      }
      List<StorageOverride> chosen = List.copyOf(overrides);
      Storage fallback = stages().storage();
      NetworkSource source =
          new NetworkSource(
              network,
              name ->
                  Optional.ofNullable(overrideFor(chosen, name))
                      .map(StorageOverride::storage)
                      .orElse(fallback),
              stages().offloads(),
              workers());
      List<String> names = source.withRule.stream().map(Variable::name).toList();
      for (StorageOverride override : chosen) {
        if (names.stream().noneMatch(name -> override.equals(overrideFor(chosen, name)))) {
          source.close();
          throw new IllegalArgumentException(
              "The test for storage %s takes no parameter. The network's names begin with %s"
                  .formatted(override.storage(), names.stream().limit(8).toList()));
        }
      }
      return new FusedTraining(source, stages());
    }

    private static @Nullable StorageOverride overrideFor(
        List<StorageOverride> overrides, String name) {
      return overrides.stream()
          .filter(override -> override.names().test(name))
          .findFirst()
          .orElse(null);
    }
  }
}
