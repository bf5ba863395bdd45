package dev.descent.internal.cuda.step;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.DType;
import dev.descent.internal.cuda.Build;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.StructType;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.RateHistory;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StateSpec;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;

/** The plan in device memory, as plan.cuh lays it out. */
final class Tables {
  static final int THREADS = Build.tuning("kThreads");

  final CudaBackend cuda;
  final Plan plan;
  final FaultFlags faults;
  private final Arena arena;
  private final long slots;
  private final long groups;
  private final long gradientScale;

  /**
   * One int that is set to reject the step, then one for each slot that has reported a fault, then
   * one for each slot whose gradient is not finite.
   */
  private final long flags;

  /**
   * Uploads the tables.
   *
   * @param work the address of each slot's work array, if it has one
   */
  Tables(CudaBackend cuda, Plan plan, Arena arena, Map<Integer, Long> work) {
    this.cuda = cuda;
    this.plan = plan;
    this.arena = arena;
    int count = plan.slots().size();
    faults = new FaultFlags(cuda.allocatePinned(FaultFlags.bytes(count), arena), count);
    flags = allocate(Integer.BYTES * (1 + 2L * count));
    Struct slotTable = Struct.array(Structs.SLOT, count);
    for (int i = 0; i < count; i++) {
      describe(plan.slots().get(i), work.getOrDefault(i, 0L), slotTable.element(i));
    }
    slots = upload(slotTable);
    groups = upload(describe(plan.groups()));
    gradientScale = upload(MemorySegment.ofArray(new double[] {plan.stages().gradientScale()}));
  }

  /** Returns a kernel's arguments, with their field {@code tables} set. */
  Struct arguments(StructType type) {
    Struct tables =
        Struct.of(Structs.TABLES)
            .set("slots", slots)
            .set("groups", groups)
            .set("control", plan.control())
            .set("faults", faults.deviceAddress())
            .set("refused", flags)
            .set("reported", flags + Integer.BYTES)
            .set("nonFinite", flags + Integer.BYTES * (1L + plan.slots().size()))
            .set("gradientScale", gradientScale)
            .set("clipValue", plan.stages().clipValue())
            .set("zeroesGradients", plan.stages().zeroesGradients());
    return Struct.of(type).set("tables", tables);
  }

  /** Returns the addresses of the words that hold the slots' gradients. */
  Patches.WordColumn gradientWords() {
    return new Patches.WordColumn(
        slots + Structs.SLOT.offsetOf("gradientWord"),
        Structs.SLOT.byteSize(),
        new long[plan.slots().size()]);
  }

  /** Returns all words of the groups' table. */
  Patches.WordColumn groupWords() {
    return new Patches.WordColumn(
        groups, Long.BYTES, describe(plan.groups()).bytes().toArray(JAVA_LONG));
  }

  /** Returns which of the {@link #groupWords} holds a group's learning rate. */
  static int rateWord(int group) {
    return (int) ((group * Structs.GROUP.byteSize() + Structs.GROUP.offsetOf("rate")) / Long.BYTES);
  }

  Patches.WordColumn gradientScaleWord() {
    long[] scale = {Double.doubleToRawLongBits(plan.stages().gradientScale())};
    return new Patches.WordColumn(gradientScale, Long.BYTES, scale);
  }

  long allocate(long bytes) {
    return cuda.allocate(bytes, arena).address();
  }

  /** Copies a struct or an array of them to the device, and returns the address. */
  long upload(Struct structs) {
    return upload(structs.bytes());
  }

  /** Uploads an array of at least one struct. */
  long upload(List<Struct> structs) {
    Struct array = Struct.array(structs.getFirst().type(), structs.size());
    for (int i = 0; i < structs.size(); i++) {
      array.element(i).bytes().copyFrom(structs.get(i).bytes());
    }
    return upload(array);
  }

  long upload(MemorySegment bytes) {
    MemorySegment memory = cuda.allocate(bytes.byteSize(), arena);
    cuda.upload(bytes, memory);
    return memory.address();
  }

  static int leadOf(Slot slot) {
    return Slot.lead(slot.weight(), slot.layout().storage(), slot.sparse());
  }

  private static void describe(Slot slot, long work, Struct struct) {
    struct
        .set("weight", slot.weight())
        .set("extra", slot.extra())
        .set("average", slot.buffers().get(Layout.AVERAGE))
        .set("work", work)
        .set("rateHistory", slot.buffers().get(RateHistory.BUFFER.name()))
        .set("size", slot.size())
        .set("lead", leadOf(slot))
        .set("firstElement", slot.firstElement())
        .set("group", slot.group())
        .set("isF16", slot.weight().type() == DType.F16)
        .set("isSparse", slot.sparse())
        .set("noiseStream", slot.noiseStream());
    List<StateSpec> states = slot.layout().rule().states();
    for (int i = 0; i < states.size(); i++) {
      struct.set("states", i, slot.buffers().get(states.get(i).name()));
      struct.set("scales", i, slot.buffers().get(states.get(i).scaleName()));
    }
  }

  static Struct describe(List<RuleSpec> groups) {
    Struct table = Struct.array(Structs.GROUP, groups.size());
    for (int group = 0; group < groups.size(); group++) {
      RuleSpec spec = groups.get(group);
      Struct struct =
          table
              .element(group)
              .set("rate", spec.rule().learningRate())
              .set("family", spec.family().hashCode())
              .set("maximize", spec.rule().maximize())
              .set("decaysCautiously", spec.decaysCautiously())
              .set("coupledDecay", spec.coupledDecay())
              .set("decoupledDecay", spec.decoupledDecay());
      for (int i = 0; i < spec.settings().size(); i++) {
        struct.set("settings", i, spec.settings().get(i));
      }
    }
    return table;
  }
}
