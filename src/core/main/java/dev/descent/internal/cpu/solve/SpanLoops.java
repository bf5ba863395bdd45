package dev.descent.internal.cpu.solve;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.memory.ArenaKeepAlive;
import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Operation;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import jdk.incubator.vector.DoubleVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * What the Vector API loops share: allocation, and the last few elements that do not fill a vector.
 * The abstract methods take addresses, and offsets in bytes that are a whole number of vectors
 * apart. They call the API directly, since a method of ours that the JIT chose not to inline would
 * box every vector.
 */
abstract sealed class SpanLoops implements Loops<Span> permits DoubleLoops, FloatLoops {
  record Group(long p, long q, long r, long s) {}

  static final VectorSpecies<Double> DOUBLES = DoubleVector.SPECIES_PREFERRED;
  static final ByteOrder ORDER = ByteOrder.nativeOrder();

  /**
   * With a constant segment the JIT folds the checks of kind and owner. Otherwise it speculates on
   * them from the whole program's profile, and an objective that uses a confined arena keeps these
   * loops deoptimizing, 30 times slower.
   */
  static final MemorySegment ALL = MemoryKind.EVERYTHING;

  private final Allocator<Span> allocator;
  private final long lanes;

  /**
   * The bytes that {@link #dotsLanes} reads of each vector at a time. It is no constant, so that
   * the JIT does not unroll that loop, which makes it up to three times slower.
   */
  final long dotsStride;

  /** One segment of each arena that holds our vectors. */
  private MemorySegment[] arenas = {};

  SpanLoops(Allocator<Span> allocator, int lanes, long dotsStride) {
    this.allocator = allocator;
    this.lanes = lanes;
    this.dotsStride = dotsStride;
  }

  static Loops<Span> of(DType type, Allocator<Span> allocator) {
    return type == DType.F32 ? new FloatLoops(allocator) : new DoubleLoops(allocator);
  }

  @Override
  public final Span vector(long size) {
    return remember(allocator.allocate(1, size));
  }

  @Override
  public final List<Span> rows(long size) {
    Span matrix = square(size);
    return LongStream.range(0, size).mapToObj(row -> matrix.slice(row * size, size)).toList();
  }

  @Override
  public final Span square(long size) {
    return remember(allocator.allocate(size, size));
  }

  @Override
  public final void guard(Runnable work) {
    ArenaKeepAlive.whileAlive(arenas, work);
  }

  @Override
  public final double get(Span u, long index) {
    return u.get(index);
  }

  @Override
  public final void read(Span u, long from, double[] out) {
    if (u.type() == DType.F64) {
      MemorySegment.copy(
          u.memory(), JAVA_DOUBLE_UNALIGNED, from * Double.BYTES, out, 0, out.length);
    } else {
      Arrays.setAll(out, i -> u.get(from + i));
    }
  }

  @Override
  public final void set(Span out, long index, double value) {
    out.set(index, value);
  }

  @Override
  public final void clear(Span out, long from, long to) {
    out.slice(from, to - from).memory().fill((byte) 0);
  }

  @Override
  public final void add(Span out, double a, Span u, double b, Span v, long from, long to) {
    long tail = tail(from, to);
    int bytes = out.type().bytes();
    addLanes(out.address(), a, u.address(), b, v.address(), from * bytes, tail * bytes);
    for (long i = tail; i < to; i++) {
      out.set(i, a * u.get(i) + b * v.get(i));
    }
  }

  abstract void addLanes(long out, double a, long u, double b, long v, long from, long to);

  @Override
  public final void addGroup(
      Span out, double[] weights, List<Span> vectors, int first, long from, long to) {
    long tail = tail(from, to);
    int bytes = out.type().bytes();
    Group group =
        new Group(
            vectors.get(first).address(),
            vectors.get(first + 1).address(),
            vectors.get(first + 2).address(),
            vectors.get(first + 3).address());
    addGroupLanes(out.address(), weights, first, group, from * bytes, tail * bytes);
    for (int k = first; tail < to && k < first + GROUP; k++) {
      add(out, 1, out, weights[k], vectors.get(k), tail, to);
    }
  }

  abstract void addGroupLanes(long out, double[] weights, int first, Group in, long from, long to);

  @Override
  public final void map(
      Operation operation, Span out, double a, Span u, Span v, Span w, Span z, long from, long to) {
    Group in = new Group(u.address(), v.address(), w.address(), z.address());
    // A rescaled iteration converts to and from its units, so these two must keep up with memory.
    boolean divide = operation == Operation.DIVIDE;
    long tail = divide || operation == Operation.MULTIPLY ? tail(from, to) : from;
    int bytes = out.type().bytes();
    multiplyLanes(out.address(), u.address(), v.address(), divide, from * bytes, tail * bytes);
    mapElements(operation, out.address(), a, in, tail, to);
  }

  abstract void multiplyLanes(long out, long u, long v, boolean divide, long from, long to);

  /** Takes indices of elements, since {@link Operation#RANDOM} depends on them. */
  abstract void mapElements(Operation operation, long out, double a, Group in, long from, long to);

  @Override
  public final double dot(Span u, Span v, long from, long to) {
    long tail = tail(from, to);
    int bytes = u.type().bytes();
    return dotLanes(u.address(), v.address(), from * bytes, tail * bytes) + dotTail(u, v, tail, to);
  }

  abstract double dotLanes(long u, long v, long from, long to);

  @Override
  public final void dots(
      Span p, Span q, Span a, Span b, double[] sums, int at, long from, long to) {
    long tail = tail(from, to);
    int bytes = p.type().bytes();
    dotsLanes(
        p.address(), q.address(), a.address(), b.address(), sums, at, from * bytes, tail * bytes);
    for (int k = 0; tail < to && k < 4; k++) {
      sums[at + k] += dotTail(k < 2 ? p : q, k % 2 == 0 ? a : b, tail, to);
    }
  }

  abstract void dotsLanes(
      long p, long q, long a, long b, double[] sums, int at, long from, long to);

  /** Adds the lanes in order. The order of reduceLanes changes when the JIT compiles it. */
  static double total(DoubleVector vector) {
    double sum = 0;
    for (int lane = 0; lane < DOUBLES.length(); lane++) {
      sum += vector.lane(lane);
    }
    return sum;
  }

  static void addTotals(
      double[] sums, int at, DoubleVector a, DoubleVector b, DoubleVector c, DoubleVector d) {
    sums[at] += total(a);
    sums[at + 1] += total(b);
    sums[at + 2] += total(c);
    sums[at + 3] += total(d);
  }

  private Span remember(Span span) {
    if (arenas.length == 0 || !arenas[arenas.length - 1].scope().equals(span.memory().scope())) {
      arenas = Arrays.copyOf(arenas, arenas.length + 1);
      arenas[arenas.length - 1] = span.memory();
    }
    return span;
  }

  private long tail(long from, long to) {
    return to - (to - from) % lanes;
  }

  private static double dotTail(Span u, Span v, long from, long to) {
    double sum = 0;
    for (long i = from; i < to; i++) {
      sum += u.get(i) * v.get(i);
    }
    return sum;
  }
}
