package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.NormReducer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.ParameterState.Request;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.rules.Rules;
import dev.descent.internal.settings.Require;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.LongConsumer;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;

/**
 * An optimizer's parameters with their state and step counts, and the engine that steps them. When
 * parameters join, move or leave, a new engine takes over, and the state stays where it is.
 */
final class ParameterTable implements AutoCloseable {
  private record Row(Parameter parameter, ParameterState state, long steps) {}

  /** All that depends on which parameters there are. */
  private record Contents(
      List<ParameterState> states,
      Bindings bindings,
      Allocations countMemory,
      Tensor stepCounts,
      Engine engine) {
    void free() {
      try (countMemory) {
        engine.close();
      }
    }
  }

  private final OptimizerSpec spec;
  private final BackendDevice device;
  private final List<RuleSpec> rules;
  private final DeviceCounters counters;
  private Contents contents;

  ParameterTable(OptimizerSpec spec, Map<String, Shard> shards, DeviceCounters counters) {
    this.spec = spec;
    this.counters = counters;
    device = (BackendDevice) spec.device();
    rules = spec.groups().stream().map(group -> Rules.spec(group.rule())).toList();
    List<Request> requests = new ArrayList<>();
    for (int group = 0; group < rules.size(); group++) {
      for (Parameter parameter : spec.groups().get(group).parameters()) {
        requests.add(request(parameter, group, shards));
      }
    }
    ParameterChecks.check(spec);
    contents = extend(List.of(), requests);
  }

  Bindings bindings() {
    return contents.bindings();
  }

  Engine engine() {
    return contents.engine();
  }

  List<Slot> slots() {
    return contents.states().stream().map(ParameterState::slot).toList();
  }

  ParameterState state(String name) {
    return contents.states().get(bindings().indexOf(name));
  }

  /** Returns the bytes of the state and of the engine's working memory. */
  long bytes() {
    return allocations().stream().mapToLong(Allocations::bytes).sum() + engine().scratchBytes();
  }

  long[] stepCounts() {
    long[] counts = new long[bindings().size()];
    contents.stepCounts().copyTo(0, MemorySegment.ofArray(counts));
    return counts;
  }

  long stepCount(int index) {
    long[] count = new long[1];
    contents.stepCounts().copyTo(index, MemorySegment.ofArray(count));
    return count[0];
  }

  void setStepCounts(int firstIndex, long... counts) {
    contents.stepCounts().copyFrom(firstIndex, MemorySegment.ofArray(counts));
  }

  void add(List<Parameter> parameters, ToIntFunction<Parameter> groupOf) {
    List<Request> requests = new ArrayList<>();
    for (Parameter parameter : parameters) {
      int group = groupOf.applyAsInt(parameter);
      Require.between("group", group, 0, rules.size() - 1L);
      ParameterChecks.check(parameter, spec.groups().get(group), spec);
      requests.add(request(parameter, group, Map.of()));
    }
    change(extend(rows(), requests));
  }

  void replace(List<Parameter> parameters) {
    List<Row> rows = rows();
    for (Parameter parameter : parameters) {
      int index = bindings().indexOf(parameter.name());
      Row old = rows.get(index);
      ParameterChecks.check(parameter, spec.groups().get(old.state().slot().group()), spec);
      Map<String, Tensor> callers = new HashMap<>(old.parameter().state());
      callers.putAll(parameter.state());
      rows.set(
          index,
          new Row(parameter.withState(callers), old.state().movedTo(parameter), old.steps()));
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

  private Request request(Parameter parameter, int group, Map<String, Shard> shards) {
    Tensor weight = parameter.weight();
    Shard shard = shards.getOrDefault(parameter.name(), new Shard(0, weight.size()));
    Storage storage = spec.groups().get(group).storage().forSize(shard.wholeSize());
    Layout layout = new Layout(rules.get(group), weight.type(), storage, spec.stages().averages());
    return new Request(parameter, group, layout, shard.firstElement());
  }

  private List<Row> rows() {
    long[] steps = stepCounts();
    List<Row> rows = new ArrayList<>();
    for (int i = 0; i < steps.length; i++) {
      rows.add(new Row(bindings().get(i), contents.states().get(i), steps[i]));
    }
    return rows;
  }

  private Contents extend(List<Row> old, List<Request> requests) {
    Allocations memory = new Allocations(device);
    try {
      List<Row> rows = new ArrayList<>(old);
      List<ParameterState> states = StateAllocator.allocate(requests, memory, device.backend());
      for (int i = 0; i < states.size(); i++) {
        rows.add(new Row(requests.get(i).parameter(), states.get(i), 0));
      }
      return assemble(rows);
    } catch (RuntimeException | Error e) {
      memory.close();
      throw e;
    }
  }

  private Contents assemble(List<Row> rows) {
    List<ParameterState> states = rows.stream().map(Row::state).toList();
    List<Slot> slots = states.stream().map(ParameterState::slot).toList();
    Bindings bindings =
        new Bindings(spec, rows.stream().map(Row::parameter).toList(), i -> slots.get(i).sparse());
    Allocations countMemory = new Allocations(device);
    Engine engine = null;
    try {
      DeviceTensor stepCounts = countMemory.allocate(DType.I64, rows.size());
      stepCounts.copyFrom(0, MemorySegment.ofArray(rows.stream().mapToLong(Row::steps).toArray()));
      engine = device.backend().engine(plan(slots, stepCounts.span()));
      for (int i = 0; i < rows.size(); i++) {
        engine.bind(i, Bindings.gradientOf(bindings.get(i)));
      }
      return new Contents(states, bindings, countMemory, stepCounts, engine);
    } catch (RuntimeException | Error e) {
      try (countMemory;
          Engine _ = engine) {
        throw e;
      }
    }
  }

  private Plan plan(List<Slot> slots, Span stepCounts) {
    NormReducer reducer = spec.stages().normReducer();
    Tensor squaredNorm = counters.squaredNorm();
    LongConsumer reduceNorm =
        reducer == null ? null : stream -> reducer.reduce(squaredNorm, stream);
    return new Plan(
        rules,
        slots,
        spec.stages(),
        counters.control(),
        stepCounts,
        counters.schedule(),
        reduceNorm);
  }

  private void change(Contents next) {
    Contents old = contents;
    Set<Allocations> unused = allocations();
    contents = next;
    unused.removeAll(allocations());
    old.free();
    unused.forEach(Allocations::close);
  }

  private Set<Allocations> allocations() {
    return contents.states().stream()
        .map(ParameterState::memory)
        .collect(Collectors.toCollection(HashSet::new));
  }
}
