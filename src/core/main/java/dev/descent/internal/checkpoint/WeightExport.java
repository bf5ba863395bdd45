package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.BadCheckpointException.quote;
import static java.util.Objects.requireNonNull;

import dev.descent.DType;
import dev.descent.ModelTensor.Role;
import dev.descent.Rule;
import dev.descent.SaveOptions;
import dev.descent.internal.checkpoint.BlockWriter.Item;
import dev.descent.internal.checkpoint.OptimizerMemory.Member;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Rules;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The tensors that {@code saveWeights} writes, and their values. For one thread. */
public final class WeightExport implements AutoCloseable {
  /** Transformers requires this metadata to name the framework. */
  static final String FORMAT_KEY = "format";

  /**
   * A run of the values of one parameter that has state. It says all that another worker needs, so
   * only the writer's options count.
   */
  public record Request(String name, DType type, boolean average, long first, int size) {}

  /** Collects values that are computed from masters or averages, which workers hold in pieces. */
  public interface Gather {
    /** Fills {@code target} with every worker's {@link #readOwn}, in the order of the ranks. */
    void gather(Request request, MemorySegment target);
  }

  private final Path folder;
  private final OptimizerMemory memory;
  private final IntFunction<Rule> rules;
  private final Predicate<String> hasStepped;
  private final Map<String, Slot> slots = new HashMap<>();
  private final WeightCodec codec = new WeightCodec();
  private final Arena arena = Arena.ofConfined();
  private final MemorySegment stage =
      arena.allocate((long) WeightCodec.MAX_SIZE * Double.BYTES, Long.BYTES);

  /**
   * Reads and writes nothing yet.
   *
   * @param rules gives each group's present rule
   * @param hasStepped tests a parameter's name. An average starts at its first step
   */
  public WeightExport(
      Path folder, OptimizerMemory memory, IntFunction<Rule> rules, Predicate<String> hasStepped) {
    this.folder = folder;
    this.memory = memory;
    this.rules = rules;
    this.hasStepped = hasStepped;
    memory.slots().forEach(slot -> slots.put(slot.name(), slot));
  }

  /** Replaces the weights in the folder, for an optimizer that has all its state itself. */
  public void write(SaveOptions options) {
    write(options, this::readState);
  }

  /** Replaces the weights in the folder. */
  public void write(SaveOptions options, Gather gather) {
    AtomicFile.saving(
        folder,
        () -> {
          Map<String, String> metadata = new LinkedHashMap<>();
          List<Item> items = new ArrayList<>();
          Set<String> taken = new HashSet<>(Set.of(Header.METADATA));
          for (Member member : memory.members()) {
            List<String> keys = keysOf(member, options, taken);
            if (!keys.isEmpty()) {
              items.add(item(keys.getFirst(), member.resolve(), options, gather));
              // Python's safetensors.torch.save_model records a tie so.
              keys.stream().skip(1).forEach(key -> metadata.put(key, keys.getFirst()));
            }
          }
          if (items.isEmpty()) {
            throw new BadCheckpointException("the renaming leaves out every tensor");
          }
          metadata.put(FORMAT_KEY, "pt");
          new WeightFolder(folder).replace(metadata, items, options.maxShardBytes());
        });
  }

  /** Returns the bytes of those requested values that lie in this worker's piece. */
  public byte[] readOwn(Request request) {
    Slot slot = requireNonNull(slots.get(request.name()));
    long first = Math.max(request.first(), slot.firstElement());
    long end = Math.min(request.first() + request.size(), slot.firstElement() + slot.size());
    int size = (int) Math.max(0, end - first);
    byte[] bytes = new byte[size * request.type().bytes()];
    try {
      if (size > 0) {
        readState(
            new Request(request.name(), request.type(), request.average(), first, size),
            MemorySegment.ofArray(bytes));
      }
    } catch (BadCheckpointException rejection) {
      throw rejection.ofSaving(folder);
    }
    return bytes;
  }

  @Override
  public void close() {
    arena.close();
  }

  private static List<String> keysOf(Member member, SaveOptions options, Set<String> taken) {
    List<String> keys =
        member.names().stream()
            .map(options::nameInFile)
            .filter(Objects::nonNull)
            .distinct()
            .toList();
    for (String key : keys) {
      if (!taken.add(Manifest.checkText(key))) {
        throw new BadCheckpointException("the name " + quote(key) + " is taken twice");
      }
    }
    return keys;
  }

  private Item item(String key, ModelWeight weight, SaveOptions options, Gather gather) {
    DType own = weight.whole().type();
    DType type = weight.role() == Role.BUFFER ? own : options.typeFor(own);
    Slot slot = weight.slot();
    boolean average =
        options.takesAverage()
            && slot != null
            && hasStepped.test(slot.name())
            && average(slot) != null;
    boolean needsState = average || (type != own && weight.master() != null);
    return new Item(
        key,
        type,
        weight.shape(),
        (target, offset) -> {
          Span run = new Span(target, type);
          long first = offset / type.bytes();
          if (needsState) {
            gather.gather(
                new Request(weight.name(), type, average, first, (int) run.size()), target);
          } else if (weight.role() == Role.BUFFER) {
            memory.backend().download(weight.whole().slice(first, run.size()).memory(), target);
            ValueChecks.requireNoNaN(run, weight.name());
          } else {
            convert(weight.name(), new StoredWeight<>(weight.whole(), null), first, run);
          }
        });
  }

  private void readState(Request run, MemorySegment target) {
    Slot slot = requireNonNull(slots.get(run.name()));
    StoredWeight<Span> stored =
        run.average()
            ? requireNonNull(average(slot))
            : new StoredWeight<>(slot.weight(), slot.extra());
    convert(run.name(), stored, run.first() - slot.firstElement(), new Span(target, run.type()));
  }

  /** Returns what {@code swapInAverage} would show, or null if the parameter has no average. */
  private @Nullable StoredWeight<Span> average(Slot slot) {
    Span average = slot.buffers().get(Layout.AVERAGE);
    if (average != null) {
      return new StoredWeight<>(average, null);
    }
    if (!(Rules.formula(rules.apply(slot.group())) instanceof Formula.Averaging own)) {
      return null;
    }
    Span state = requireNonNull(slot.buffers().get(own.averageState()));
    return own.offsetFactor().isEmpty()
        ? new StoredWeight<>(state, null)
        : new StoredWeight<>(
            slot.weight(), slot.extra(), state, (float) own.offsetFactor().getAsDouble());
  }

  /** The values are checked, so that weights that cannot be loaded never replace good ones. */
  private void convert(String name, StoredWeight<Span> all, long first, Span target) {
    StoredWeight<Span> stored = all.map(array -> array.slice(first, target.size()));
    if (stored.value().type() == target.type() && stored.offset() == null) {
      memory.backend().download(stored.value().memory(), target.memory());
      ValueChecks.requireFit(target, name, target.type());
    } else {
      ValueChecks.requireFit(codec.decode(stored, this::onHost), name, target.type());
      codec.encode((values, into) -> into.copyFrom(values), target, null);
    }
  }

  private Span onHost(Span array) {
    if (memory.backend().isHost()) {
      return array;
    }
    MemorySegment copy = stage.asSlice(0, array.memory().byteSize());
    memory.backend().download(array.memory(), copy);
    return new Span(copy, array.type());
  }
}
