package dev.descent.internal.cuda.step;

import dev.descent.DType;
import dev.descent.internal.cuda.Build;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.StateSpec;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The plan in device memory, as plan.cuh lays it out. */
final class Tables {
  static final int THREADS = Build.tuning("kThreads");

  private static final int SLOT_WORDS = 29;
  private static final int STEP_WORDS = 11;
  static final int GROUP_WORDS = 13;

  final CudaBackend cuda;
  final Plan plan;
  final FaultBox faults;
  private final Arena arena;
  private final long slots;
  private final long groups;
  private final long gradientScale;

  /**
   * One int that refuses the step, then one for each slot that has reported a fault, then one for
   * each slot whose gradient is not finite.
   */
  private final long flags;

  /**
   * Uploads the tables.
   *
   * @param directions the bf16 matrix of each slot that Muon trains
   */
  Tables(CudaBackend cuda, Plan plan, Arena arena, Map<Integer, Span> directions) {
    this.cuda = cuda;
    this.plan = plan;
    this.arena = arena;
    int count = plan.slots().size();
    faults = new FaultBox(cuda.mailbox(FaultBox.bytes(count), arena), count);
    flags = allocate(Integer.BYTES * (1 + 2L * count));
    Words words = new Words();
    for (int i = 0; i < count; i++) {
      describe(plan.slots().get(i), directions.get(i), words);
    }
    slots = upload(words);
    groups = upload(describe(plan.groups()));
    gradientScale = upload(new Words().add(plan.stages().gradientScale()));
  }

  /** Starts a kernel's arguments with {@code Tables}. */
  Words arguments() {
    return new Words()
        .add(slots)
        .add(groups)
        .add(plan.control())
        .add(faults.deviceAddress())
        .add(flags + Integer.BYTES)
        .add(flags + Integer.BYTES * (1L + plan.slots().size()))
        .add(flags)
        .add(gradientScale)
        .add(plan.stages().clipValue())
        .add(plan.stages().zeroesGradients());
  }

  /** Returns the addresses of the words that hold the slots' gradients. */
  Patches.Column gradientWords() {
    return new Patches.Column(slots, SLOT_WORDS, new long[plan.slots().size()]);
  }

  /** Returns all words of the groups' table. Each group starts with its rate. */
  Patches.Column groupWords() {
    return new Patches.Column(groups, 1, describe(plan.groups()).toArray());
  }

  Patches.Column gradientScaleWord() {
    long[] scale = {Double.doubleToRawLongBits(plan.stages().gradientScale())};
    return new Patches.Column(gradientScale, 1, scale);
  }

  long allocate(long bytes) {
    return cuda.allocate(bytes, arena).address();
  }

  long upload(Words words) {
    MemorySegment memory = cuda.allocate(words.bytes().byteSize(), arena);
    cuda.upload(words.bytes(), memory);
    return memory.address();
  }

  static int leadOf(Slot slot) {
    return Slot.lead(slot.weight(), slot.layout().storage(), slot.sparse());
  }

  private static void describe(Slot slot, @Nullable Span direction, Words words) {
    words.add(0L).add(slot.weight()).add(slot.extra());
    words.add(slot.buffers().get(Layout.AVERAGE)).add(direction);
    describeStates(slot, StateSpec::name, words);
    describeStates(slot, StateSpec::scaleName, words);
    words.add(slot.size()).add(leadOf(slot)).add(slot.firstElement()).add(slot.group());
    words.add(slot.weight().type() == DType.F16).add(slot.sparse()).add(slot.noiseStream());
    words.zeros(STEP_WORDS);
  }

  private static void describeStates(Slot slot, Function<StateSpec, String> name, Words words) {
    List<StateSpec> states = slot.layout().rule().states();
    states.forEach(state -> words.add(slot.buffers().get(name.apply(state))));
    words.zeros(RuleSpec.MAX_STATES - states.size());
  }

  static Words describe(List<RuleSpec> groups) {
    Words words = new Words();
    for (RuleSpec spec : groups) {
      int end = words.size() + GROUP_WORDS;
      words.add(spec.rule().learningRate()).add(spec.family().hashCode());
      words.add(spec.rule().maximize()).add(spec.coupledDecay()).add(spec.decoupledDecay());
      spec.settings().forEach(words::add);
      words.zeros(end - words.size());
    }
    return words;
  }
}
