package dev.descent.distributed.internal.sharding;

import dev.descent.DType;
import dev.descent.NormReducer;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Stages;
import dev.descent.Tensor;
import dev.descent.distributed.internal.collectives.BucketPlan;
import dev.descent.distributed.internal.collectives.Collectives;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.Bindings;
import dev.descent.internal.optimizer.FusedOptimizer;
import dev.descent.internal.optimizer.ParameterChecks;
import dev.descent.internal.optimizer.ParameterTable;
import dev.descent.internal.optimizer.RunDescription;
import dev.descent.internal.optimizer.Shards;
import dev.descent.internal.optimizer.UsedNamesAndMemory;
import dev.descent.internal.settings.Records;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The caller's whole parameters, and an ordinary optimizer over this worker's pieces of them with
 * the summed gradients that it reads. That optimizer has every parameter, if only as an empty
 * piece, so that all counts advance everywhere. No method is collective.
 */
public final class LocalShard implements AutoCloseable {
  /** The sum is a view of the allocation, which the parameters that joined together share. */
  private record Entry(int group, Placement placement, Tensor sum, Tensor allocation) {}

  private final ShardingConfig config;
  private final OptimizerSpec spec;
  private final RankInfo info;
  private final Collectives collectives;
  private final FusedOptimizer optimizer;
  private List<Entry> entries = new ArrayList<>();

  /** Each worker's {@link Placement#loadOf}, summed over the entries. */
  private final double[] loads;

  private Bindings tensors;

  /** Added, and not yet in {@link #tensors}, which takes time in proportion to all to rebuild. */
  private final List<Parameter> waiting = new ArrayList<>();

  /** Null if anything but {@link #add} has run since it was made. */
  private @Nullable UsedNamesAndMemory used;

  /** Null until it is needed, so that adding parameters one at a time stays cheap. */
  private @Nullable Long layoutDigest;

  /** The parameters whose sums the optimizer has as gradients, or null if that is unknown. */
  private @Nullable BitSet active;

  LocalShard(ShardingConfig config, RankInfo info, Collectives collectives) {
    this.config = config;
    this.info = info;
    this.collectives = collectives;
    spec = config.spec();
    loads = new double[info.worldSize()];
    tensors = ParameterChecks.check(spec);
    optimizer =
        new FusedOptimizer(
            localSpec(spec, this::reduceNorm), new Shards(info.worldSize(), Map.of()));
  }

  /** Returns the bytes of the state and the sums, were these all the parameters. */
  static long plannedBytes(OptimizerSpec spec, List<Member> members, RankInfo info) {
    List<Placement> placements =
        Placement.of(spec, members, new double[info.worldSize()], info.rank());
    OptimizerSpec pieces =
        Member.describe(localSpec(spec, (_, _) -> {}), piecesOf(members, placements));
    return ParameterTable.plannedBytes(
            pieces, Placement.shards(members, placements, info.worldSize()))
        + Float.BYTES * placements.stream().mapToLong(Placement::paddedSize).sum();
  }

  public FusedOptimizer optimizer() {
    return optimizer;
  }

  /** Returns the whole parameters, in the order in which they were added. */
  public Bindings tensors() {
    used = null; // The caller may bind other gradients.
    if (!waiting.isEmpty()) {
      tensors =
          ParameterChecks.bind(
              spec, Stream.concat(tensors.all().stream(), waiting.stream()).toList());
      waiting.clear();
    }
    return tensors;
  }

  public long firstElement(int parameter) {
    return entries.get(parameter).placement().first();
  }

  /** Describes the run in terms of whole parameters. Waits for the device. */
  RunDescription describe() {
    return optimizer.describe(wholeWeights());
  }

  Map<String, Tensor> wholeWeights() {
    return tensors().all().stream().collect(Collectors.toMap(Parameter::name, Parameter::weight));
  }

  /** Returns the parameters, and then how each is split. */
  List<String> layoutPhrases() {
    List<String> phrases = new ArrayList<>();
    optimizer.entries(wholeWeights()).forEach(entry -> phrases.add(entry.toString()));
    for (int i = 0; i < entries.size(); i++) {
      phrases.add("'" + tensors().get(i).name() + "' split at " + Arrays.toString(bounds(i)));
    }
    return phrases;
  }

  long layoutDigest() {
    if (layoutDigest == null) {
      layoutDigest = RunDescription.digest(layoutPhrases());
    }
    return layoutDigest;
  }

  /** Returns the plan that takes some parameters' gradients to their owners, in that order. */
  BucketPlan gradientPlan(IntStream parameters, GradientPresence presence, long bucketBytes) {
    return plan(parameters, i -> presence.typeOf(i, tensors()), bucketBytes);
  }

  /** Returns the plan that takes some parameters' weights from their owners to all workers. */
  BucketPlan weightPlan(IntStream parameters) {
    return plan(parameters, i -> tensors().get(i).weight().type(), config.bucketBytes());
  }

  long[] bounds(int parameter) {
    return entries.get(parameter).placement().bounds();
  }

  Span sum(int parameter) {
    return DeviceTensor.spanOf(entries.get(parameter).sum());
  }

  long sumBytes() {
    return allocations().stream().mapToLong(Tensor::byteSize).sum();
  }

  /** Returns how many of the parameters joined in each call. */
  List<Integer> batchSizes() {
    Map<Tensor, Integer> sizes = new LinkedHashMap<>();
    entries.forEach(entry -> sizes.merge(entry.allocation(), 1, Integer::sum));
    return List.copyOf(sizes.values());
  }

  /** Splits new parameters so that the workers' state comes out level. The others stay put. */
  void add(List<Member> members) {
    List<Parameter> parameters = members.stream().map(Member::parameter).toList();
    UsedNamesAndMemory index = checkJoining(parameters);
    List<Placement> placements = Placement.of(spec, members, loads, info.rank());
    List<Member> pieces = piecesOf(members, placements);
    Map<String, Integer> groups = new HashMap<>();
    members.forEach(member -> groups.put(member.parameter().name(), member.group()));
    long length = placements.stream().mapToLong(Placement::paddedSize).sum();
    Tensor allocation = spec.device().allocate(DType.F32, length);
    try {
      optimizer.add(
          pieces.stream().map(Member::parameter).toList(),
          piece -> Objects.requireNonNull(groups.get(piece.name())),
          Placement.shards(members, placements, info.worldSize()));
    } catch (RuntimeException e) {
      allocation.close();
      throw e;
    }
    long offset = 0;
    for (int i = 0; i < members.size(); i++) {
      Tensor sum = allocation.slice(offset, pieces.get(i).parameter().weight().shape());
      append(new Entry(members.get(i).group(), placements.get(i), sum, allocation));
      offset += placements.get(i).paddedSize();
    }
    waiting.addAll(parameters);
    used = index;
    forgetLayout();
  }

  void replace(List<Parameter> parameters) {
    List<Parameter> all = new ArrayList<>(tensors().all());
    List<Member> members = new ArrayList<>();
    List<Parameter> pieces = new ArrayList<>();
    for (Parameter parameter : parameters) {
      int index = tensors().indexOf(parameter.name());
      Tensor old = all.set(index, parameter).weight();
      Tensor weight = parameter.weight();
      if (weight.type() != old.type() || !Arrays.equals(weight.shape(), old.shape())) {
        throw new IllegalArgumentException(
            "Parameter '%s': its weight is now %s, but its state is for %s%s"
                .formatted(parameter.name(), weight, old.type(), Arrays.toString(old.shape())));
      }
      members.add(new Member(parameter, entries.get(index).group()));
      pieces.add(entries.get(index).placement().pieceOf(parameter));
    }
    config.check(members);
    Bindings bindings = ParameterChecks.bind(spec, all);
    optimizer.replace(pieces);
    change(entries, bindings);
  }

  void remove(List<String> names) {
    optimizer.remove(names);
    Set<String> leaving = Set.copyOf(names);
    List<Integer> kept =
        IntStream.range(0, entries.size())
            .filter(i -> !leaving.contains(tensors().get(i).name()))
            .boxed()
            .toList();
    Set<Tensor> unused = allocations();
    change(
        kept.stream().map(entries::get).toList(),
        ParameterChecks.bind(spec, kept.stream().map(tensors::get).toList()));
    unused.removeAll(allocations());
    unused.forEach(Tensor::close);
  }

  /** Makes the coming steps leave all but these parameters alone. */
  void activate(BitSet parameters) {
    if (!parameters.equals(active)) {
      for (int i = 0; i < entries.size(); i++) {
        optimizer.setGradient(
            tensors().get(i).name(), parameters.get(i) ? entries.get(i).sum() : null);
      }
      active = parameters;
    }
  }

  /** Turns what a step has measured of the pieces into sums over the whole parameters. */
  void reduceParameterSquares(long stream) {
    if (spec.stages().measuresParameters()) {
      collectives.allReduce(DeviceTensor.spanOf(optimizer.parameterSquares()), stream);
    }
  }

  @Override
  public void close() {
    try {
      optimizer.close();
    } finally {
      allocations().forEach(Tensor::close);
    }
  }

  private void change(List<Entry> next, Bindings bindings) {
    entries = new ArrayList<>();
    Arrays.fill(loads, 0);
    next.forEach(this::append);
    tensors = bindings;
    forgetLayout();
  }

  private void forgetLayout() {
    active = null;
    layoutDigest = null;
  }

  /**
   * Throws if new parameters share a name or memory with each other or with present ones. Returns
   * what {@link #used} becomes if they join.
   */
  private @Nullable UsedNamesAndMemory checkJoining(List<Parameter> parameters) {
    UsedNamesAndMemory index = used;
    used = null;
    if (index == null) {
      index = new UsedNamesAndMemory();
      tensors().all().forEach(index::add);
    }
    if (parameters.stream().allMatch(index::add)) {
      return index;
    }
    // Not every shared byte is a conflict, so the exact check decides.
    var _ =
        ParameterChecks.bind(
            spec, Stream.concat(tensors().all().stream(), parameters.stream()).toList());
    return null;
  }

  private void append(Entry entry) {
    entries.add(entry);
    Arrays.setAll(loads, rank -> loads[rank] + entry.placement().loadOf(rank));
  }

  private BucketPlan plan(IntStream parameters, IntFunction<DType> type, long bucketBytes) {
    return new BucketPlan(
        parameters.mapToObj(i -> new BucketPlan.Item(i, type.apply(i), bounds(i))).toList(),
        info.worldSize(),
        bucketBytes);
  }

  private Set<Tensor> allocations() {
    return entries.stream().map(Entry::allocation).collect(Collectors.toCollection(HashSet::new));
  }

  private void reduceNorm(Tensor squaredNorm, long stream) {
    Span norm = DeviceTensor.spanOf(squaredNorm);
    collectives.allReduce(norm, stream);
    // On CUDA the host cannot know whether the step will be skipped.
    if (squaredNorm.device().isCuda() || !Double.isFinite(norm.get(0))) {
      collectives.allReduce(DeviceTensor.spanOf(optimizer.skipCauseFlags()), stream);
    }
    NormReducer callers = spec.stages().normReducer();
    if (callers != null) {
      callers.reduce(squaredNorm, stream);
    }
  }

  private static OptimizerSpec localSpec(OptimizerSpec spec, NormReducer reducer) {
    // The sums need no zeroing, since each step replaces them.
    Stages stages = Records.with(spec.stages(), "zeroesGradients", false);
    return new OptimizerSpec(
        spec.device(),
        spec.groups(),
        stages.measuresNorm() ? stages.with(builder -> builder.reduceNorm(reducer)) : stages);
  }

  private static List<Member> piecesOf(List<Member> members, List<Placement> placements) {
    return IntStream.range(0, members.size())
        .mapToObj(
            i ->
                new Member(
                    placements.get(i).pieceOf(members.get(i).parameter()), members.get(i).group()))
        .toList();
  }
}
