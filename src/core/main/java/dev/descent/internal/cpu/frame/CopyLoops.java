package dev.descent.internal.cpu.frame;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.WeightFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** Loops from {@link Operand#GRADIENT} to {@link Operand#WEIGHT}, among F32, BF16 and F16. */
public final class CopyLoops {
  /**
   * What decides a loop.
   *
   * @param scalesOnto null, or the target's format if the source is scaled and added to its master
   */
  private record Key(
      DType from,
      MemoryKind fromKind,
      DType to,
      MemoryKind toKind,
      boolean adds,
      @Nullable WeightFormat scalesOnto) {}

  /** The types and the kinds of memory of a sum's two terms and its target. */
  private record SumKey(List<DType> types, List<MemoryKind> kinds) {}

  private static final Map<Key, Program> PROGRAMS = new ConcurrentHashMap<>();
  private static final Map<SumKey, Program> SUMS = new ConcurrentHashMap<>();

  private CopyLoops() {}

  /** Returns the loop target = source. */
  public static Program assign(Span source, Span target) {
    return program(source, target, false, null);
  }

  /** Returns the loop target += source. */
  public static Program add(Span source, Span target) {
    return program(source, target, true, null);
  }

  /** Returns the loop target = source + extra, which reads {@link Operand#EXTRA} too. */
  public static Program sum(Span source, Span extra, Span target) {
    return SUMS.computeIfAbsent(
        new SumKey(
            List.of(source.type(), extra.type(), target.type()),
            List.of(MemoryKind.of(source), MemoryKind.of(extra), MemoryKind.of(target))),
        CopyLoops::traceSum);
  }

  /** Returns the loop target = its master + factor × source, with the factor of its operands. */
  public static Program addToMaster(Span source, Span target, WeightFormat format) {
    return program(source, target, true, format);
  }

  private static Program program(
      Span source, Span target, boolean adds, @Nullable WeightFormat scalesOnto) {
    MemoryKind fromKind = MemoryKind.of(source);
    MemoryKind toKind = MemoryKind.of(target);
    return PROGRAMS.computeIfAbsent(
        new Key(source.type(), fromKind, target.type(), toKind, adds, scalesOnto),
        CopyLoops::trace);
  }

  private static Program traceSum(SumKey key) {
    Trace trace = new Trace(1);
    Cell source = trace.cell(Operand.GRADIENT, key.types().get(0), key.kinds().get(0));
    Cell extra = trace.cell(Operand.EXTRA, key.types().get(1), key.kinds().get(1));
    Cell target = trace.cell(Operand.WEIGHT, key.types().get(2), key.kinds().get(2));
    HalfPrecision.store(target, HalfPrecision.load(source, 0).add(HalfPrecision.load(extra, 0)));
    return Program.of(trace, "Sum");
  }

  private static Program trace(Key key) {
    Trace trace = new Trace(1);
    Cell target = trace.cell(Operand.WEIGHT, key.to(), key.toKind());
    Floats value = HalfPrecision.load(trace.cell(Operand.GRADIENT, key.from(), key.fromKind()), 0);
    if (key.scalesOnto() != null) {
      Floats master = Formats.ofWeight(key.scalesOnto(), target, new Noise(trace)).value();
      value = master.add(trace.factor().mul(value));
    } else if (key.adds()) {
      value = HalfPrecision.load(target, 0).add(value);
    }
    HalfPrecision.store(target, value);
    return Program.of(trace, "Copy");
  }
}
