package dev.descent.internal.cpu.solve;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static jdk.incubator.vector.DoubleVector.fromMemorySegment;

import dev.descent.internal.memory.Span;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Operation;
import jdk.incubator.vector.DoubleVector;

/** The Vector API on native float64. */
final class DoubleLoops extends SpanLoops {
  private static final long STRIDE = DOUBLES.vectorByteSize();

  DoubleLoops(Allocator<Span> allocator) {
    super(allocator, DOUBLES.length(), STRIDE);
  }

  @Override
  void addLanes(long out, double a, long u, double b, long v, long from, long to) {
    for (long i = from; i < to; i += STRIDE) {
      fromMemorySegment(DOUBLES, ALL, u + i, ORDER)
          .mul(a)
          .add(fromMemorySegment(DOUBLES, ALL, v + i, ORDER).mul(b))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
  }

  @Override
  void addGroupLanes(long out, double[] weights, int first, Group in, long from, long to) {
    double a = weights[first],
        b = weights[first + 1],
        c = weights[first + 2],
        d = weights[first + 3];
    for (long i = from; i < to; i += STRIDE) {
      DoubleVector left =
          fromMemorySegment(DOUBLES, ALL, in.p() + i, ORDER)
              .mul(a)
              .add(fromMemorySegment(DOUBLES, ALL, in.q() + i, ORDER).mul(b));
      DoubleVector right =
          fromMemorySegment(DOUBLES, ALL, in.r() + i, ORDER)
              .mul(c)
              .add(fromMemorySegment(DOUBLES, ALL, in.s() + i, ORDER).mul(d));
      fromMemorySegment(DOUBLES, ALL, out + i, ORDER)
          .add(left.add(right))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
  }

  @Override
  void multiplyLanes(long out, long u, long v, boolean divide, long from, long to) {
    for (long i = from; divide && i < to; i += STRIDE) {
      DoubleVector left = fromMemorySegment(DOUBLES, ALL, u + i, ORDER);
      left.div(fromMemorySegment(DOUBLES, ALL, v + i, ORDER))
          .blend(0, left.eq(0))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
    for (long i = from; !divide && i < to; i += STRIDE) {
      fromMemorySegment(DOUBLES, ALL, u + i, ORDER)
          .mul(fromMemorySegment(DOUBLES, ALL, v + i, ORDER))
          .intoMemorySegment(ALL, out + i, ORDER);
    }
  }

  @Override
  void mapElements(Operation operation, long out, double a, Group in, long from, long to) {
    for (long i = from; i < to; i++) {
      long at = i * Double.BYTES;
      double u = ALL.get(JAVA_DOUBLE_UNALIGNED, in.p() + at),
          v = ALL.get(JAVA_DOUBLE_UNALIGNED, in.q() + at);
      double w = ALL.get(JAVA_DOUBLE_UNALIGNED, in.r() + at),
          z = ALL.get(JAVA_DOUBLE_UNALIGNED, in.s() + at);
      ALL.set(JAVA_DOUBLE_UNALIGNED, out + at, operation.apply(a, u, v, w, z, i));
    }
  }

  @Override
  double dotLanes(long u, long v, long from, long to) {
    DoubleVector sum = DoubleVector.zero(DOUBLES);
    for (long i = from; i < to; i += STRIDE) {
      sum =
          sum.add(
              fromMemorySegment(DOUBLES, ALL, u + i, ORDER)
                  .mul(fromMemorySegment(DOUBLES, ALL, v + i, ORDER)));
    }
    return total(sum);
  }

  @Override
  void dotsLanes(long p, long q, long a, long b, double[] sums, int at, long from, long to) {
    DoubleVector pa = DoubleVector.zero(DOUBLES), pb = pa, qa = pa, qb = pa;
    for (long i = from; i < to; i += dotsStride) {
      DoubleVector pi = fromMemorySegment(DOUBLES, ALL, p + i, ORDER);
      DoubleVector qi = fromMemorySegment(DOUBLES, ALL, q + i, ORDER);
      DoubleVector ai = fromMemorySegment(DOUBLES, ALL, a + i, ORDER);
      DoubleVector bi = fromMemorySegment(DOUBLES, ALL, b + i, ORDER);
      pa = pa.add(pi.mul(ai));
      pb = pb.add(pi.mul(bi));
      qa = qa.add(qi.mul(ai));
      qb = qb.add(qi.mul(bi));
    }
    addTotals(sums, at, pa, pb, qa, qb);
  }
}
