package dev.descent.dl4j;

import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.dl4j.DescentUpdater.Route;
import dev.descent.internal.Internals;
import dev.descent.internal.plan.Layout;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.workspace.ArrayType;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;

/** The whole update of a network, bound to its arrays and updaters as they are at one time. */
final class FusedUpdate implements AutoCloseable {
  private final Network network;
  private final Nd4jMemory memory = Nd4jMemory.current();
  private final Release release;
  private final List<INDArray> arrays = new ArrayList<>();
  private final BaseMultiLayerUpdater<?> stock;
  private final List<Long> addresses;
  private final List<DescentUpdater> updaters;
  private final List<DescentUpdater> updatersAsBound;
  private final Route route;
  private final UnfusedPasses unfused;
  private final Sweep trained;
  private final @Nullable Sweep passiveSums;
  private final @Nullable Sweep statistics;

  /** The iteration that the optimizer's own counts agree with. */
  private long counted = -1;

  FusedUpdate(
      Network network, Consumer<Optimizer.Builder> settings, @Nullable FusedUpdate previous) {
    this.network = network;
    List<Variable> variables = Variable.of(network);
    release = new Release(this, network.model().params());
    try {
      Tensor weights = wrap(network.model().params());
      Tensor gradients = wrap(network.gradients());
      List<Variable> active = variables.stream().filter(v -> !v.passive()).toList();
      if (active.isEmpty()) {
        throw new IllegalArgumentException("The network has no variable that a rule trains");
      }
      Sweep.Draft draft = Sweep.Draft.of(active, weights, gradients, settings);
      boolean fits =
          weights.type() == DType.F32
              && draft.blueprint().groups().stream()
                  .allMatch(
                      g ->
                          g.parameters().stream()
                              .allMatch(
                                  p -> g.storage().forSize(p.weight().size()) == Storage.FULL));
      route = fits ? Route.FUSED : Route.FUSED_APART;
      network.enter(route);
      updaters = network.updaters();
      updatersAsBound = updaters.stream().map(DescentUpdater::clone).toList();
      stock = network.updater();
      trained = draft.build(lender(), release);
      passiveSums = passive(variables, Variable::divided, weights, gradients);
      statistics = passive(variables, v -> !v.divided(), weights, gradients);
      unfused = new UnfusedPasses(network, variables);
      addresses = addresses();
      memory.run(arrays, stream -> inherit(previous, stream));
    } catch (RuntimeException | Error e) {
      release.now();
      throw e;
    }
  }

  /** DL4J makes a new updater, with a new state view, whenever a learning rate is set. */
  @SuppressWarnings("ReferenceEquality") // An equal updater has its state somewhere else.
  boolean isCurrent() {
    return network.existingUpdater() == stock
        && addresses().equals(addresses)
        && updaters.equals(updatersAsBound);
  }

  /** Takes a step, and returns false if it was skipped. */
  boolean step(int batchSize, LayerWorkspaceMgr workspaces) {
    int iteration = network.iteration();
    int epoch = network.epoch();
    int divisor = network.model().conf().isMiniBatch() ? batchSize : 1;
    if (!unfused.isEmpty()) {
      try (MemoryWorkspace _ = workspaces.notifyScopeEntered(ArrayType.UPDATER_WORKING_MEM)) {
        unfused.run(divisor, iteration, epoch);
      }
    }
    int undivided = unfused.isEmpty() ? divisor : 1;
    memory.run(arrays, stream -> sweep(undivided, iteration, epoch, stream));
    return counted > iteration;
  }

  /** Lets the caller reach the optimizer while its arrays are known to be alive. */
  void use(Consumer<Optimizer> work) {
    memory.run(
        arrays,
        _ -> {
          countFrom(network.iteration());
          work.accept(trained.optimizer());
        });
  }

  /** Makes the next step take its counts from the network again. */
  void forgetCounts() {
    counted = -1;
  }

  @Override
  public void close() {
    release.now();
  }

  private void sweep(int divisor, int iteration, int epoch, long stream) {
    countFrom(iteration);
    counted = -1;
    trained.step(divisor, iteration, epoch, stream);
    counted = trained.optimizer().report().steps();
    if (counted > iteration && passiveSums != null) {
      passiveSums.step(divisor, iteration, epoch, stream);
    }
    if (counted > iteration && statistics != null) {
      statistics.step(1, iteration, epoch, stream);
    }
  }

  /**
   * State in DL4J's view is as old as DL4J's iteration count says. Other state counts for itself.
   */
  private void countFrom(int iteration) {
    if (counted == iteration) {
      return;
    }
    Optimizer optimizer = trained.optimizer();
    optimizer.setSchedulePosition(iteration);
    if (route == Route.FUSED) {
      optimizer.parameters().forEach(p -> optimizer.setStepCount(p.name(), iteration));
    }
    counted = iteration;
  }

  /** Takes over whatever DL4J does not carry from one updater to the next. */
  private void inherit(@Nullable FusedUpdate previous, long stream) {
    Optimizer optimizer = trained.optimizer();
    for (Parameter parameter : optimizer.parameters()) {
      Tensor average = optimizer.state(parameter.name()).get(Layout.AVERAGE);
      if (average != null) {
        copy(parameter.weight(), average, stream);
      }
    }
    if (previous == null) {
      return;
    }
    Optimizer old = previous.trained.optimizer();
    for (Parameter parameter : old.parameters()) {
      String name = parameter.name();
      Map<String, Tensor> state = optimizer.state(name);
      optimizer.setStepCount(name, old.stepCount(name));
      old.state(name)
          .forEach(
              (key, source) -> {
                Tensor target = state.get(key);
                if (target != null && (route == Route.FUSED_APART || key.equals(Layout.AVERAGE))) {
                  copy(source, target, stream);
                }
              });
    }
    optimizer.synchronize();
  }

  private void copy(Tensor source, Tensor target, long stream) {
    Internals.backend(memory.device()).copy(Internals.span(source), Internals.span(target), stream);
  }

  private Function<Variable, Map<String, Tensor>> lender() {
    INDArray view = stock.getStateViewArray();
    return view == null || route == Route.FUSED_APART
        ? _ -> Map.of()
        : new StateView(wrap(view), stock.getUpdaterBlocks())::of;
  }

  private @Nullable Sweep passive(
      List<Variable> variables, Predicate<Variable> kind, Tensor weights, Tensor gradients) {
    List<Variable> chosen = variables.stream().filter(Variable::passive).filter(kind).toList();
    return chosen.isEmpty()
        ? null
        : Sweep.Draft.of(chosen, weights, gradients, _ -> {}).build(_ -> Map.of(), release);
  }

  private Tensor wrap(INDArray array) {
    arrays.add(array);
    return memory.wrap(array, release.lifetime());
  }

  private List<Long> addresses() {
    INDArray view = stock.getStateViewArray();
    return List.of(
        Nd4jMemory.address(network.model().params()),
        Nd4jMemory.address(network.gradients()),
        view == null ? 0 : Nd4jMemory.address(view));
  }
}
