package dev.descent.internal.optimizer;

import static dev.descent.internal.settings.Require.invalidParameter;

import dev.descent.NormReducer;
import dev.descent.OptimizerSpec;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.optimizer.ParameterCounters.Counter;
import dev.descent.internal.optimizer.ParameterState.StateRequest;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Faults;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.rules.Rules;
import dev.descent.internal.settings.Require;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * An optimizer's parameters with their state and step counts, and the engine that steps them. When
 * parameters join, move or leave, a new engine takes over, and the state stays where it is.
 *
 * <p>Making an engine takes time in proportion to all parameters. So where nothing about it can
 * fail, {@link #add} leaves that to the next call that needs one, and many adds share one.
 */
public final class ParameterTable implements AutoCloseable {
  /** A parameter with its index before a change, or -1 if it is new. */
  private record ParameterRow(Parameter parameter, ParameterState state, int oldIndex) {
    ScratchDemand demand() {
      return StateRequest.of(parameter, state.slot()).demand();
    }
  }

  /** Everything that is rebuilt when the set of parameters changes. */
  private record Contents(
      List<ParameterState> states, Bindings bindings, ParameterCounters counters, Engine engine) {
    void free() {
      try (counters) {
        engine.close();
      }
    }
  }

  private final OptimizerSpec spec;
  private final BackendDevice device;
  private final MutableSettings settings;
  private final DeviceCounters counters;
  private Contents contents;

  /** Parameters that have their state, and that {@link #contents} does not have yet. */
  private final List<ParameterRow> waiting = new ArrayList<>();

  /** Null if anything but {@link #add} has run since it was made. */
  private @Nullable UsedNamesAndMemory used;

  ParameterTable(MutableSettings settings, Shards shards, DeviceCounters counters) {
    this.settings = settings;
    this.counters = counters;
    spec = settings.built();
    device = (BackendDevice) spec.device();
    contents = extend(List.of(), requests(spec, shards));
  }

  /** Checks a description, and returns the {@link #bytes} of a table made from it. */
  public static long plannedBytes(OptimizerSpec spec, Shards shards) {
    List<StateRequest> requests = requests(spec, shards);
    long scratch = scratchBytes(spec, requests.stream().map(StateRequest::demand));
    return new StateAllocator(requests, deviceLimit(spec) - scratch).bytes() + scratch;
  }

  Bindings bindings() {
    return current().bindings();
  }

  Engine engine() {
    return current().engine();
  }

  boolean wasCaptured() {
    return contents.engine().wasCaptured();
  }

  @Nullable Faults takeFaults() {
    return contents.engine().takeFaults();
  }

  List<Slot> slots() {
    return current().states().stream().map(ParameterState::slot).toList();
  }

  ParameterState state(String name) {
    return current().states().get(bindings().indexOf(name));
  }

  /** Returns the bytes of the state and of the engine's working memory. */
  long bytes() {
    return allocations().stream().mapToLong(Allocations::bytes).sum()
        + contents.engine().scratchBytes();
  }

  /** Returns how many of the {@link #bytes} lie in pinned host memory. */
  long offloadedBytes() {
    return allocations().stream().mapToLong(Allocations::offloadedBytes).sum();
  }

  /** Returns how many more bytes {@code offload} allows on the device. */
  long deviceRoom() {
    return deviceLimit(spec) - (bytes() - offloadedBytes());
  }

  ParameterCounters counters() {
    return current().counters();
  }

  void add(List<Parameter> parameters, ToIntFunction<Parameter> groupOf, Shards shards) {
    List<StateRequest> requests = new ArrayList<>();
    for (Parameter parameter : parameters) {
      int group = groupOf.applyAsInt(parameter);
      Require.between("group", group, 0, settings.groups() - 1L);
      check(parameter, group);
      requests.add(StateRequest.of(parameter, group, settings.spec(group), spec, shards));
    }
    UsedNamesAndMemory index = mayWait(requests) ? used() : null;
    if (index != null && parameters.stream().allMatch(index::add)) {
      List<ParameterRow> rows = allocate(requests, Long.MAX_VALUE, added -> added);
      waiting.addAll(rows);
      index.add(rows.getFirst().state().memory());
    } else {
      refuseOwnState(parameters);
      change(extend(rows(), requests));
    }
  }

  /** Makes a new engine, with the settings as they are now. */
  void renewEngine() {
    change(assemble(rows()));
  }

  /** Throws if the sparse parameters of a group cannot take a rule. */
  void checkSparse(int group, Rule rule) {
    for (ParameterState state : contents.states()) {
      Slot slot = state.slot();
      if (slot.sparse() && slot.group() == group) {
        ParameterChecks.checkSparse(slot.name(), rule, slot.layout().storage());
      }
    }
  }

  void replace(List<Parameter> parameters) {
    current();
    refuseOwnState(parameters);
    List<ParameterRow> rows = rows();
    for (Parameter parameter : parameters) {
      int index = bindings().indexOf(parameter.name());
      ParameterRow old = rows.get(index);
      check(parameter, old.state().slot().group());
      Map<String, Tensor> callers = new HashMap<>(old.parameter().state());
      callers.putAll(parameter.state());
      rows.set(
          index,
          new ParameterRow(
              parameter.withState(callers), old.state().movedTo(parameter, spec.stages()), index));
    }
    change(assemble(rows));
  }

  void remove(List<String> names) {
    names.forEach(bindings()::indexOf);
    Set<String> leaving = Set.copyOf(names);
    change(
        assemble(
            rows().stream().filter(row -> !leaving.contains(row.parameter().name())).toList()));
  }

  @Override
  public void close() {
    try {
      contents.free();
    } finally {
      allocations().forEach(Allocations::close);
    }
  }

  private static List<StateRequest> requests(OptimizerSpec spec, Shards shards) {
    ParameterChecks.check(spec);
    List<StateRequest> requests = new ArrayList<>();
    for (int group = 0; group < spec.groups().size(); group++) {
      RuleSpec rule = Rules.spec(spec.groups().get(group).rule());
      for (Parameter parameter : spec.groups().get(group).parameters()) {
        requests.add(StateRequest.of(parameter, group, rule, spec, shards));
      }
    }
    return requests;
  }

  private void check(Parameter parameter, int group) {
    ParameterChecks.check(
        parameter, settings.rule(group), spec.groups().get(group).storage(), spec);
  }

  /** Returns the contents with every parameter in them. */
  private Contents current() {
    used = null; // The caller may bind other gradients.
    if (!waiting.isEmpty()) {
      change(assemble(rows()));
    }
    return contents;
  }

  /**
   * An engine must be made at once if its working memory may not fit, and on CUDA, where the next
   * step may be captured in a graph and so cannot allocate.
   */
  private boolean mayWait(List<StateRequest> requests) {
    return !device.isCuda()
        && !requests.isEmpty()
        && requests.stream().noneMatch(StateRequest::sparse)
        && scratchBytes(spec, requests.stream().map(StateRequest::demand)) == 0;
  }

  private UsedNamesAndMemory used() {
    if (used == null) {
      UsedNamesAndMemory all = new UsedNamesAndMemory();
      rows().forEach(row -> all.add(row.parameter()));
      allocations().forEach(all::add);
      used = all;
    }
    return used;
  }

  private void refuseOwnState(List<Parameter> parameters) {
    AddressSet state = new AddressSet();
    allocations().forEach(memory -> memory.tensors().forEach(state::add));
    for (Parameter parameter : parameters) {
      if (state.overlaps(parameter.weight()) || state.overlaps(parameter.gradient())) {
        throw invalidParameter(
            parameter.name(), "its weight or gradient lies in the optimizer's own state");
      }
    }
  }

  private List<ParameterRow> rows() {
    List<ParameterRow> rows = new ArrayList<>();
    for (ParameterState state : contents.states()) {
      rows.add(new ParameterRow(contents.bindings().get(rows.size()), state, rows.size()));
    }
    rows.addAll(waiting);
    return rows;
  }

  private static long deviceLimit(OptimizerSpec spec) {
    return spec.device().isCuda() ? spec.stages().offloadAbove() : Long.MAX_VALUE;
  }

  private static long scratchBytes(OptimizerSpec spec, Stream<ScratchDemand> demands) {
    return ((BackendDevice) spec.device()).backend().scratchBytes(demands.toList());
  }

  private Contents extend(List<ParameterRow> old, List<StateRequest> requests) {
    long scratch =
        scratchBytes(
            spec,
            Stream.concat(
                old.stream().map(ParameterRow::demand),
                requests.stream().map(StateRequest::demand)));
    long room = old.isEmpty() ? deviceLimit(spec) : deviceRoom() + contents.engine().scratchBytes();
    return allocate(
        requests,
        room - scratch,
        added -> assemble(Stream.concat(old.stream(), added.stream()).toList()));
  }

  /** Allocates state and passes the new rows on. If that throws, the state is freed. */
  private <T> T allocate(
      List<StateRequest> requests, long deviceRoom, Function<List<ParameterRow>, T> use) {
    StateAllocator allocator = new StateAllocator(requests, deviceRoom);
    Allocations memory = new Allocations(device);
    try {
      allocator.allocate(memory, true);
      try {
        allocator.allocate(memory, false);
        List<ParameterRow> rows = new ArrayList<>();
        List<ParameterState> states = allocator.initialize(memory, device.backend());
        for (int i = 0; i < states.size(); i++) {
          rows.add(new ParameterRow(requests.get(i).parameter(), states.get(i), -1));
        }
        return use.apply(rows);
      } catch (OutOfDeviceMemoryException e) {
        throw device.isCuda() ? suggestOffload(e) : e;
      }
    } catch (RuntimeException | Error e) {
      memory.close();
      throw e;
    }
  }

  private OutOfDeviceMemoryException suggestOffload(OutOfDeviceMemoryException cause) {
    String advice =
        spec.stages().offloads()
            ? ". Give offload(deviceBytes) less than " + spec.stages().offloadAbove()
            : ". builder.offload(deviceBytes) keeps the state beyond that size in host memory";
    OutOfDeviceMemoryException advised =
        new OutOfDeviceMemoryException(cause.getMessage() + advice);
    advised.initCause(cause);
    return advised;
  }

  private Contents assemble(List<ParameterRow> rows) {
    List<ParameterState> states = rows.stream().map(ParameterRow::state).toList();
    Bindings bindings =
        new Bindings(
            spec,
            rows.stream().map(ParameterRow::parameter).toList(),
            i -> states.get(i).slot().sparse());
    ParameterCounters own = new ParameterCounters(device, rows.size());
    Engine engine = null;
    try {
      if (rows.stream().anyMatch(row -> row.oldIndex() >= 0)) {
        own.copyFrom(contents.counters(), rows.stream().mapToInt(ParameterRow::oldIndex).toArray());
      }
      engine = device.backend().engine(plan(states, own));
      for (int i = 0; i < rows.size(); i++) {
        engine.bind(i, Bindings.gradientOf(bindings.get(i)));
      }
      return new Contents(states, bindings, own, engine);
    } catch (RuntimeException | Error e) {
      try (own;
          Engine _ = engine) {
        throw e;
      }
    }
  }

  private Plan plan(List<ParameterState> states, ParameterCounters own) {
    List<RuleSpec> rules = IntStream.range(0, settings.groups()).mapToObj(settings::spec).toList();
    NormReducer reducer = spec.stages().normReducer();
    Tensor squaredNorm = counters.squaredNorm();
    return new Plan(
        rules,
        states.stream()
            .map(state -> state.slot().withRule(rules.get(state.slot().group())))
            .toList(),
        spec.stages().with(builder -> builder.gradientScale(settings.engineGradientScale())),
        counters.control(),
        own.get(Counter.STEPS).span(),
        own.get(Counter.SKIP_CAUSES).span(),
        own.get(Counter.SQUARES).span(),
        counters.schedule(),
        reducer == null ? null : stream -> reducer.reduce(squaredNorm, stream));
  }

  private void change(Contents next) {
    Contents old = contents;
    Set<Allocations> unused = allocations();
    contents = next;
    waiting.clear();
    used = null;
    unused.removeAll(allocations());
    old.free();
    unused.forEach(Allocations::close);
  }

  private Set<Allocations> allocations() {
    return Stream.concat(contents.states().stream(), waiting.stream().map(ParameterRow::state))
        .map(ParameterState::memory)
        .collect(Collectors.toCollection(HashSet::new));
  }
}
