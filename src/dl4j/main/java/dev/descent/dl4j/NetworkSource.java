package dev.descent.dl4j;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.RuleDescriptor;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.adapter.Gradient;
import dev.descent.adapter.ModelBuffer;
import dev.descent.adapter.ParameterGroup;
import dev.descent.adapter.ParameterSource;
import dev.descent.adapter.WorkerGroup;
import java.lang.ref.Cleaner;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/** A network's variables as the parameters of a model, with their state in DL4J's state view. */
final class NetworkSource implements ParameterSource {
  /** One of DL4J's flat arrays, and the same memory as a tensor. */
  private record Flat(INDArray array, Tensor tensor) {
    Flat(INDArray array, Device device) {
      this(array, Nd4jMemory.wrap(device, array));
    }

    /** Keeps the optimizer from writing to memory that {@code network.close()} has freed. */
    void closeIfFreed() {
      if (array.wasClosed()) {
        tensor.close();
      }
    }
  }

  final Network network;
  final StateView stateView;

  /** Null unless the state is sharded. */
  final @Nullable WorkerGroup workers;

  /** Whether the state is in DL4J's view, which holds only whole fp32 state of fp32 weights. */
  final boolean sharesState;

  /** The variables that backpropagation gives a gradient, frozen or not. */
  final List<Variable> variables;

  /** Those that have a {@link DescentUpdater}. Each has the group of its own index. */
  final List<Variable> withRule;

  private final List<Variable> parameters;

  /** The rest of the network's arrays, such as batch-norm statistics. */
  private final List<ModelBuffer> buffers;

  private final Function<String, Storage> storage;
  private final Device device = Nd4jMemory.openDevice();
  private final Cleaner.Cleanable cleanable;
  private final Flat weights;
  private Flat gradients;
  private @Nullable Flat state;
  private @Nullable BaseMultiLayerUpdater<?> updater;
  private boolean[] frozen = {};
  private boolean ratesChanged;
  private boolean running;
  private int version;

  NetworkSource(
      Network network,
      Function<String, Storage> storage,
      boolean offloads,
      @Nullable WorkerGroup workers) {
    this.workers = workers;
    this.network = network;
    this.storage = storage;
    try {
      weights = new Flat(network.model().params(), device);
      List<Variable> all = new ArrayList<>();
      for (Network.Part part : network.parts()) {
        part.layer()
            .paramTable(false)
            .forEach((key, array) -> all.add(new Variable(part, key, array, weights.tensor())));
      }
      variables = all.stream().filter(Variable::takesSteps).toList();
      withRule = variables.stream().filter(Variable::hasRule).toList();
      readFrozen();
      // Files and workers need the frozen weights too, whatever updater those have.
      parameters =
          variables.stream()
              .filter(
                  v -> v.hasRule() || (v.frozen && v.summed && (workers != null || v.isRefused())))
              .toList();
      Set<Variable> listed = Set.copyOf(parameters);
      buffers =
          all.stream()
              .filter(v -> !listed.contains(v))
              .map(v -> new ModelBuffer(v.name(), v::weight))
              .toList();
      gradients = mapGradients();
      List<Variable> trained =
          variables.stream().filter(v -> v.isTrainable() && v.hasRule()).toList();
      if (trained.isEmpty()) {
        throw new IllegalArgumentException("The network has no variable that a rule trains");
      }
      sharesState = !offloads && workers == null && trained.stream().allMatch(this::fitsView);
      BaseMultiLayerUpdater<?> own = network.updater();
      if (!sharesState
          && own != null
          && own.getStateViewArray() != null
          && network.iteration() > 0) {
        throw new IllegalArgumentException(
            "The network holds updater state, which a 16-bit network, a reduced storage, offload or"
                + " sharding cannot take over. Call setUpdater(null) to start afresh");
      }
      stateView = new StateView(network, sharesState ? all : List.of());
    } catch (RuntimeException | Error e) {
      device.close();
      throw e;
    }
    cleanable = Nd4jMemory.CLEANER.register(this, closer(weights, device));
  }

  /** Returns one group for each parameter, so that any of them can take a rate of its own. */
  List<ParameterGroup> groups() {
    return withRule.stream()
        .map(
            v ->
                new ParameterGroup(v.penalties().rule(), v.name()::equals, storage.apply(v.name())))
        .toList();
  }

  INDArray weights() {
    return weights.array();
  }

  INDArray gradients() {
    return gradients.array();
  }

  /**
   * Returns a number that rises when a layer is frozen or unfrozen, a rate is set, or DL4J
   * allocates an array anew. It is as of the last {@link #run}.
   */
  int version() {
    return version;
  }

  /** Makes the next {@link #run} check DL4J's blocks of equal updaters again. */
  void noteChangedUpdaters() {
    ratesChanged = true;
  }

  @Override
  public Device device() {
    return device;
  }

  @Override
  public List<Variable> parameters() {
    return parameters;
  }

  @Override
  public List<ModelBuffer> buffers() {
    return buffers;
  }

  @Override
  public long stream() {
    return Nd4jMemory.stream();
  }

  /** First catches up with the network, unless this call is inside another. */
  @Override
  public void run(Runnable work) {
    boolean outermost = !running;
    if (outermost) {
      refresh();
    }
    running = true;
    try {
      Nd4jMemory.run(
          state == null
              ? List.of(weights.array(), gradients.array())
              : List.of(weights.array(), gradients.array(), state.array()),
          work);
    } finally {
      running = !outermost;
    }
  }

  @Override
  public float[] probe(float[] values, Consumer<Tensor> update) {
    return Nd4jMemory.probe(device, values, update);
  }

  @Override
  public void close() {
    cleanable.clean();
  }

  /** Closing the device closes its optimizers. It keeps the weights alive, but not the network. */
  private static Runnable closer(Flat weights, Device device) {
    return () -> {
      weights.closeIfFreed();
      device.close();
    };
  }

  @SuppressWarnings("ReferenceEquality") // An equal array or updater is in other memory.
  private void refresh() {
    weights.closeIfFreed();
    Nd4jMemory.checkAlive(weights.array());
    readFrozen();
    if (network.gradients() != gradients.array()) {
      gradients.tensor().close();
      gradients = mapGradients();
      version++;
    }
    for (Variable variable : withRule) {
      if (variable.updaterChanged()) {
        ratesChanged = true;
      }
    }
    if (ratesChanged || !stateView.has(updater)) {
      version++;
      BaseMultiLayerUpdater<?> current = stateView.updater();
      if (current != updater) {
        mapState(current);
        updater = current;
      }
      ratesChanged = false;
    }
  }

  private boolean fitsView(Variable variable) {
    return variable.weight().type() == DType.F32
        && storage.apply(variable.name()).forSize(variable.size) == Storage.FULL;
  }

  private void readFrozen() {
    boolean[] now = network.frozen();
    if (!Arrays.equals(now, frozen)) {
      frozen = now;
      variables.forEach(variable -> variable.frozen = now[variable.part.index()]);
      version++;
    }
  }

  private Flat mapGradients() {
    Flat flat = new Flat(network.gradients(), device);
    variables.forEach(variable -> variable.gradient = new Gradient(variable.within(flat.tensor())));
    // A FrozenLayer does not pass the gradient view to its inner layer, which needs it once it is
    // unfrozen.
    long offset = 0;
    for (Network.Part part : network.parts()) {
      long size = part.layer().numParams();
      if (frozen[part.index()] && part.layer() instanceof Layer layer) {
        layer.setBackpropGradientsViewArray(Nd4jMemory.range(flat.array(), offset, size));
      }
      offset += size;
    }
    return flat;
  }

  private void mapState(BaseMultiLayerUpdater<?> current) {
    if (current.getStateViewArray() == null) {
      return;
    }
    if (state != null) {
      state.tensor().close();
    }
    state = new Flat(current.getStateViewArray(), device);
    Map<Variable, long[]> offsets = stateView.offsets(current);
    for (Variable variable : withRule) {
      long[] starts = offsets.getOrDefault(variable, new long[0]);
      List<RuleDescriptor.State> states = variable.updater().states();
      Map<String, Tensor> slices = new HashMap<>();
      for (int i = 0; i < starts.length && fitsView(variable); i++) {
        slices.put(states.get(i).name(), state.tensor().slice(starts[i], variable.size));
      }
      variable.state = Map.copyOf(slices);
    }
  }
}
