package dev.descent.internal.cpu.frame;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.memory.Span;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Loops from {@link Operand#GRADIENT} to {@link Operand#WEIGHT}, among F32, BF16 and F16. */
public final class CopyLoops {
  private enum CopyKind {
    ASSIGN,
    ADD,
    ADD_SCALED
  }

  private record Key(
      DType from, MemoryKind fromKind, DType to, MemoryKind toKind, CopyKind operation) {}

  private static final Map<Key, Program> PROGRAMS = new ConcurrentHashMap<>();

  private CopyLoops() {}

  /** Returns the loop target = source. */
  public static Program assign(Span source, Span target) {
    return program(source, target, CopyKind.ASSIGN);
  }

  /** Returns the loop target += source. */
  public static Program add(Span source, Span target) {
    return program(source, target, CopyKind.ADD);
  }

  /** Returns the loop target += factor × source, with the factor of its operands. */
  public static Program addScaled(Span source, Span target) {
    return program(source, target, CopyKind.ADD_SCALED);
  }

  private static Program program(Span source, Span target, CopyKind operation) {
    MemoryKind fromKind = MemoryKind.of(source);
    MemoryKind toKind = MemoryKind.of(target);
    return PROGRAMS.computeIfAbsent(
        new Key(source.type(), fromKind, target.type(), toKind, operation), CopyLoops::trace);
  }

  private static Program trace(Key key) {
    Trace trace = new Trace(1);
    Cell target = trace.cell(Operand.WEIGHT, key.to(), key.toKind());
    Floats value = HalfPrecision.load(trace.cell(Operand.GRADIENT, key.from(), key.fromKind()), 0);
    HalfPrecision.store(
        target,
        switch (key.operation()) {
          case ASSIGN -> value;
          case ADD -> HalfPrecision.load(target, 0).add(value);
          case ADD_SCALED -> HalfPrecision.load(target, 0).add(trace.factor().mul(value));
        });
    return Program.of(trace, "Copy");
  }
}
