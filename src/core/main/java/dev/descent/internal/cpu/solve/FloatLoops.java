package dev.descent.internal.cpu.solve;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static jdk.incubator.vector.FloatVector.fromMemorySegment;
import static jdk.incubator.vector.VectorOperators.F2D;

import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Operation;
import jdk.incubator.vector.DoubleVector;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorShape;
import jdk.incubator.vector.VectorSpecies;

/** The Vector API on native fp32. Dot products are widened first, so that no square overflows. */
final class FloatLoops extends SpanLoops {
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;

  /** As many floats as one vector holds doubles. */
  private static final VectorSpecies<Float> HALF =
      FLOATS.withShape(VectorShape.forBitSize(DOUBLES.length() * Float.SIZE));

  private static final long STRIDE = FLOATS.vectorByteSize();
  private static final long HALF_STRIDE = HALF.vectorByteSize();

  FloatLoops(Allocator<Span> allocator) {
    super(allocator, FLOATS.length(), HALF_STRIDE);
  }

  @Override
  void addLanes(long out, double a, long u, double b, long v, long from, long to) {
    for (long i = from; i < to; i += STRIDE) {
      fromMemorySegment(FLOATS, ALL, u + i, ORDER)
          .mul((float) a)
          .add(fromMemorySegment(FLOATS, ALL, v + i, ORDER).mul((float) b))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
  }

  @Override
  void addGroupLanes(long out, double[] weights, int first, Group in, long from, long to) {
    float a = (float) weights[first], b = (float) weights[first + 1];
    float c = (float) weights[first + 2], d = (float) weights[first + 3];
    for (long i = from; i < to; i += STRIDE) {
      FloatVector left =
          fromMemorySegment(FLOATS, ALL, in.p() + i, ORDER)
              .mul(a)
              .add(fromMemorySegment(FLOATS, ALL, in.q() + i, ORDER).mul(b));
      FloatVector right =
          fromMemorySegment(FLOATS, ALL, in.r() + i, ORDER)
              .mul(c)
              .add(fromMemorySegment(FLOATS, ALL, in.s() + i, ORDER).mul(d));
      fromMemorySegment(FLOATS, ALL, out + i, ORDER)
          .add(left.add(right))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
  }

  @Override
  void multiplyLanes(long out, long u, long v, boolean divide, long from, long to) {
    for (long i = from; divide && i < to; i += STRIDE) {
      FloatVector left = fromMemorySegment(FLOATS, ALL, u + i, ORDER);
      left.div(fromMemorySegment(FLOATS, ALL, v + i, ORDER))
          .blend(0, left.eq(0))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
    for (long i = from; !divide && i < to; i += STRIDE) {
      fromMemorySegment(FLOATS, ALL, u + i, ORDER)
          .mul(fromMemorySegment(FLOATS, ALL, v + i, ORDER))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
  }

  @Override
  void mapElements(Operation operation, long out, double a, Group in, long from, long to) {
    for (long i = from; i < to; i++) {
      long at = i * Float.BYTES;
      double u = ALL.get(JAVA_FLOAT_UNALIGNED, in.p() + at),
          v = ALL.get(JAVA_FLOAT_UNALIGNED, in.q() + at);
      double w = ALL.get(JAVA_FLOAT_UNALIGNED, in.r() + at),
          z = ALL.get(JAVA_FLOAT_UNALIGNED, in.s() + at);
      ALL.set(JAVA_FLOAT_UNALIGNED, out + at, (float) operation.apply(a, u, v, w, z, i));
    }
  }

  @Override
  double dotLanes(long u, long v, long from, long to) {
    DoubleVector low = DoubleVector.zero(DOUBLES), high = low;
    for (long i = from; i < to; i += STRIDE) {
      low =
          low.add(
              ((DoubleVector)
                      fromMemorySegment(HALF, ALL, u + i, ORDER).convertShape(F2D, DOUBLES, 0))
                  .mul(
                      ((DoubleVector)
                          fromMemorySegment(HALF, ALL, v + i, ORDER)
                              .convertShape(F2D, DOUBLES, 0))));
      high =
          high.add(
              ((DoubleVector)
                      fromMemorySegment(HALF, ALL, u + i + HALF_STRIDE, ORDER)
                          .convertShape(F2D, DOUBLES, 0))
                  .mul(
                      ((DoubleVector)
                          fromMemorySegment(HALF, ALL, v + i + HALF_STRIDE, ORDER)
                              .convertShape(F2D, DOUBLES, 0))));
    }
    return total(low.add(high));
  }

  @Override
  void dotsLanes(long p, long q, long a, long b, double[] sums, int at, long from, long to) {
    DoubleVector pa = DoubleVector.zero(DOUBLES), pb = pa, qa = pa, qb = pa;
    for (long i = from; i < to; i += dotsStride) {
      DoubleVector pi =
          (DoubleVector) fromMemorySegment(HALF, ALL, p + i, ORDER).convertShape(F2D, DOUBLES, 0);
      DoubleVector qi =
          (DoubleVector) fromMemorySegment(HALF, ALL, q + i, ORDER).convertShape(F2D, DOUBLES, 0);
      DoubleVector ai =
          (DoubleVector) fromMemorySegment(HALF, ALL, a + i, ORDER).convertShape(F2D, DOUBLES, 0);
      DoubleVector bi =
          (DoubleVector) fromMemorySegment(HALF, ALL, b + i, ORDER).convertShape(F2D, DOUBLES, 0);
      pa = pa.add(pi.mul(ai));
      pb = pb.add(pi.mul(bi));
      qa = qa.add(qi.mul(ai));
      qb = qb.add(qi.mul(bi));
    }
    addTotals(sums, at, pa, pb, qa, qb);
  }
}
