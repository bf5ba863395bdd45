package dev.descent.internal.cpu.trace;

import static dev.descent.internal.cpu.trace.Cell.EVERYTHING;
import static dev.descent.internal.cpu.trace.Cell.ORDER;
import static dev.descent.internal.cpu.trace.Loop.INDEX;
import static dev.descent.internal.cpu.trace.Loop.OPERANDS;

import dev.descent.DType;
import java.lang.classfile.CodeBuilder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;

/** Records one iteration of a vector loop, and compiles it. */
public final class Trace {
  static final Code FLOATS = Code.staticField(Species.class, "FLOATS");
  static final Code INTS = Code.staticField(Species.class, "INTS");

  final Loop loop = new Loop();
  final int ranges;
  final boolean paired;

  /** Whether nothing will be compiled, so that the common operations need not be recorded. */
  boolean isPlaceholder;

  private final int stride;
  private final List<Cell> cells = new ArrayList<>();
  private final Map<Float, Floats> floats = new HashMap<>();
  private final Map<Integer, Ints> ints = new HashMap<>();

  /** Starts a loop that covers {@code vectors} vectors in each iteration. */
  public Trace(int vectors) {
    this(vectors, 1);
  }

  /**
   * Starts a loop that splits its elements into equal ranges, a power of two of them. Each
   * iteration reads vectors from all ranges.
   */
  public Trace(int vectors, int ranges) {
    this(vectors, ranges, false);
  }

  private Trace(int vectors, int ranges, boolean paired) {
    this.paired = paired;
    this.stride = vectors * Species.LANES;
    this.ranges = ranges;
  }

  /**
   * Starts a loop whose iterations cover {@code pairs} values of two vectors each: the even
   * elements of a range, and its odd ones. Two neighbours of 16 or 8 bits then share a lane in
   * memory's order, and shifts and masks separate them more cheaply than conversions across lanes.
   * No operand may be F32.
   */
  public static Trace paired(int pairs) {
    return new Trace(2 * pairs, 1, true);
  }

  /** Returns a value on which a formula runs quickly, to no effect. */
  public static Floats placeholder() {
    Trace trace = new Trace(1);
    trace.isPlaceholder = true;
    return new Floats(trace, Code.of(0f).as(FloatVector.class));
  }

  /** Returns the elements in one value: a vector's lanes, or twice as many if paired. */
  public int width() {
    return paired ? 2 * Species.LANES : Species.LANES;
  }

  public int stride() {
    return stride;
  }

  public Floats constant(float value) {
    return floats.computeIfAbsent(value, _ -> new Floats(this, loop.each(spread(Code.of(value)))));
  }

  public Ints constant(int value) {
    return ints.computeIfAbsent(value, _ -> new Ints(this, loop.each(spread(Code.of(value)))));
  }

  /** Returns an element of {@link Operands#coefficients} in every lane. */
  public Floats coefficient(int index) {
    return invariant(OPERANDS.field("coefficients").element(Code.of(index)));
  }

  /** Returns {@link Operands#factor} in every lane. */
  public Floats factor() {
    return invariant(OPERANDS.field("factor"));
  }

  /** Returns each element's noise: {@link Operands#noise} plus its index times the stride. */
  public Ints noise() {
    Ints first = new Ints(this, loop.each(spread(noiseAt(INDEX))));
    Ints noise = first.add(laneNoise(paired ? "PAIR_NOISE" : "LANE_NOISE"));
    return paired ? Ints.pair(noise, noise.add(Operands.NOISE_STRIDE)) : noise;
  }

  /** Returns the top {@code bits} bits of the noise of the iteration's block's first element. */
  public Ints blockNoise(int block, int bits) {
    Code index = INDEX.with(loop.once(Loop.START.toInt()), CodeBuilder::iadd);
    Code top =
        index
            .with(Code.of(-block), CodeBuilder::iand)
            .with(Code.of(Operands.NOISE_STRIDE), CodeBuilder::imul)
            .with(loop.once(OPERANDS.field("noise")), CodeBuilder::iadd)
            .with(Code.of(Integer.SIZE - bits), CodeBuilder::iushr);
    return new Ints(this, loop.each(spread(top)));
  }

  /** In a loop that has a block in each lane, returns the noise of each block's first element. */
  public Ints noiseOfBlocks(int block) {
    Code first = noiseAt(INDEX.with(Code.of(block), CodeBuilder::imul));
    Ints lanes = laneNoise("LANE_NOISE").shiftLeft(Integer.numberOfTrailingZeros(block));
    return new Ints(this, loop.each(spread(first))).add(lanes);
  }

  /** Returns the elements of an operand that this iteration covers. */
  public Cell cell(int operand, DType type, MemoryKind kind) {
    return cell(operand, type, kind, 1);
  }

  /** Returns the entry of an operand that {@code sharedBy} neighbouring elements share. */
  public Cell cell(int operand, DType type, MemoryKind kind, int sharedBy) {
    Cell cell = new Cell(this, operand, type, kind, sharedBy);
    cells.add(cell);
    return cell;
  }

  /** Returns the operands that the loop uses. */
  public List<Access> accesses() {
    return cells.stream().map(Cell::access).toList();
  }

  /** Returns {@code scratch[index]} in every lane. */
  public Floats scratchScalar(int index) {
    return invariant(scalarAt(scratch(index, Code.of(0))));
  }

  /** Returns {@code scratch[base + i / sharedBy]} in every lane, where i is the loop's index. */
  public Ints scratchShared(int base, int sharedBy) {
    Code entry = EVERYTHING.call(int.class, "get", Cell.ONE_INT, shared(base, sharedBy));
    return new Ints(this, loop.each(spread(entry)));
  }

  /** Sets what {@link #scratchShared} reads to the greatest lane. */
  public void storeGreatest(int base, int sharedBy, Ints value) {
    storeShared(base, sharedBy, value.reduce("MAX"));
  }

  /** Sets what {@link #scratchShared} reads to the least lane. */
  public void storeLeast(int base, int sharedBy, Ints value) {
    storeShared(base, sharedBy, value.reduce("MIN"));
  }

  /** Returns what {@link #storeScratch} left. A paired iteration keeps its even elements first. */
  public Floats loadScratch(int base) {
    return vectorAt(iterationInScratch(base));
  }

  /** Returns how far past its base {@link #storeScratch} puts an element. */
  public int placeInScratch(int element) {
    int within = element % width();
    return paired ? element - within + within % 2 * Species.LANES + within / 2 : element;
  }

  /** Stores a value from {@code scratch[base + i]} on. */
  public void storeScratch(int base, Floats value) {
    loop.run(store(value.code(), iterationInScratch(base)));
  }

  /** Sums a value over the iterations, and leaves each lane's sum from {@code scratch[base]} on. */
  public void sum(int base, Floats value) {
    Code at = scratch(base, Code.of(0));
    loop.runOnce(store(spread(Code.of(0f)), at));
    loop.run(store(vectorAt(at).add(value).code(), at));
  }

  /**
   * Adds a value's lanes to the floats from {@code base} on, counted from the start of the {@link
   * Scratch}. Unlike {@link #sum} it carries on from what is there, and its place stays the same
   * when a loop is given an address further into the scratch.
   */
  public void accumulate(int base, Floats value) {
    Code start =
        Cell.bounded(Loop.SCRATCH).with(Code.of((long) -Scratch.ALIGNMENT), CodeBuilder::land);
    Code at = start.with(Code.of(Scratch.at(0, base)), CodeBuilder::ladd);
    Floats lanes = paired ? value.part(0).add(value.part(1)) : value;
    loop.run(store(vectorAt(at).add(lanes).code(), at));
  }

  /** Adds the number of set lanes to the kernel's result. */
  public void addToResult(Mask mask) {
    loop.addToResult(mask.forFloats().call(int.class, "trueCount"));
  }

  /**
   * Ends the loop at the first iteration in which a lane is not finite, or, when paired, in which
   * the sum of the two vectors is not. The result is the elements left.
   */
  public void stopUnlessFinite(Floats value) {
    Floats sum = paired ? value.part(0).add(value.part(1)) : value;
    loop.stopIf(sum.sub(sum).isNaN().forFloats().call(boolean.class, "anyTrue"));
  }

  public Kernel compile(String name) {
    return loop.compile(name, stride);
  }

  static Code spread(Code scalar) {
    return scalar.type() == float.class
        ? Code.callStatic(FloatVector.class, FloatVector.class, "broadcast", FLOATS, scalar)
        : Code.callStatic(IntVector.class, IntVector.class, "broadcast", INTS, scalar);
  }

  private Floats invariant(Code scalar) {
    return new Floats(this, loop.each(spread(loop.once(scalar))));
  }

  private Code noiseAt(Code index) {
    Code step = Code.of(Operands.NOISE_STRIDE);
    Code start = Loop.START.toInt().with(step, CodeBuilder::imul);
    Code base = loop.once(OPERANDS.field("noise").with(start, CodeBuilder::iadd));
    return index.with(step, CodeBuilder::imul).with(base, CodeBuilder::iadd);
  }

  private Ints laneNoise(String table) {
    Code offsets = Code.staticField(Species.class, table);
    Class<?> type = IntVector.class;
    return new Ints(
        this, loop.each(Code.callStatic(type, type, "fromArray", INTS, offsets, Code.of(0))));
  }

  private void storeShared(int base, int sharedBy, Code value) {
    loop.run(EVERYTHING.call(void.class, "set", Cell.ONE_INT, shared(base, sharedBy), value));
  }

  private Code iterationInScratch(int base) {
    Code first = scratch(base, INDEX);
    return paired ? Code.ofParts(List.of(first, scratch(base + Species.LANES, INDEX))) : first;
  }

  private Floats vectorAt(Code address) {
    Class<?> type = FloatVector.class;
    return new Floats(
        this,
        loop.each(
            Code.callStatic(type, type, "fromMemorySegment", FLOATS, EVERYTHING, address, ORDER)));
  }

  private static Code scalarAt(Code address) {
    return EVERYTHING.call(float.class, "get", Cell.ONE_FLOAT, address);
  }

  private static Code store(Code vector, Code address) {
    return vector.call(void.class, "intoMemorySegment", EVERYTHING, address, ORDER);
  }

  private static Code shared(int base, int sharedBy) {
    Code shift = Code.of(Integer.numberOfTrailingZeros(sharedBy));
    return scratch(base, INDEX.with(shift, CodeBuilder::iushr));
  }

  /** Returns the address of {@code scratch[base + index]}. */
  private static Code scratch(int base, Code index) {
    Code bytes = index.toLong().with(Code.of((long) Float.BYTES), CodeBuilder::lmul);
    return Cell.bounded(Loop.SCRATCH)
        .with(bytes, CodeBuilder::ladd)
        .with(Code.of(Scratch.at(0, base)), CodeBuilder::ladd);
  }
}
