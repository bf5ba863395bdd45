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

/** Records one turn of a vector loop, and compiles it. */
public final class Trace {
  static final Code FLOATS = Code.staticField(Species.class, "FLOATS");
  static final Code INTS = Code.staticField(Species.class, "INTS");

  final Loop loop = new Loop();
  final int stretches;
  private final int stride;
  private final List<Cell> cells = new ArrayList<>();
  private final Map<Float, Floats> floats = new HashMap<>();
  private final Map<Integer, Ints> ints = new HashMap<>();

  /** Starts a loop that covers {@code vectors} vectors in each turn. */
  public Trace(int vectors) {
    this(vectors, 1);
  }

  /**
   * Starts a loop that cuts its elements into equal stretches, a power of two of them, and takes a
   * turn's vectors from each in turn.
   */
  public Trace(int vectors, int stretches) {
    this.stride = vectors * Species.LANES;
    this.stretches = stretches;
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

  /** Returns each element's noise counter. */
  public Ints noiseCounters() {
    Code step = Code.of(Operands.NOISE_STRIDE);
    Code first = Loop.START.toInt().with(INDEX, CodeBuilder::iadd).with(step, CodeBuilder::imul);
    Code base = loop.once(OPERANDS.field("noise"));
    Code offsets = Code.staticField(Species.class, "LANE_NOISE");
    Code lanes =
        Code.callStatic(IntVector.class, IntVector.class, "fromArray", INTS, offsets, Code.of(0));
    return new Ints(this, loop.each(spread(first.with(base, CodeBuilder::iadd))))
        .add(new Ints(this, loop.each(lanes)));
  }

  /** Returns the elements of an operand that this turn covers. */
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
  public Floats scratchShared(int base, int sharedBy) {
    return new Floats(this, loop.each(spread(scalarAt(shared(base, sharedBy)))));
  }

  /** Sets what {@link #scratchShared} reads to a value that is the same in every lane. */
  public void storeScratchShared(int base, int sharedBy, Floats value) {
    Code at = shared(base, sharedBy);
    loop.run(EVERYTHING.call(void.class, "set", Cell.ONE_FLOAT, at, value.firstLane()));
  }

  /** Returns the vector at {@code scratch[base + i]}. */
  public Floats loadScratch(int base) {
    return vectorAt(scratch(base, INDEX));
  }

  public void storeScratch(int base, Floats value) {
    loop.run(store(value.code(), scratch(base, INDEX)));
  }

  /** Sums a value over the turns, and leaves each lane's sum from {@code scratch[base]} on. */
  public void sum(int base, Floats value) {
    Code at = scratch(base, Code.of(0));
    loop.runOnce(store(spread(Code.of(0f)), at));
    loop.run(store(vectorAt(at).add(value).code(), at));
  }

  /** Adds the number of set lanes to the kernel's result. */
  public void tally(Mask mask) {
    loop.tally(mask.forFloats().call(int.class, "trueCount"));
  }

  /** Ends the loop at the first turn in which a lane is set. The result is the elements left. */
  public void stopIf(Mask mask) {
    loop.stopIf(mask.forFloats().call(boolean.class, "anyTrue"));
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
