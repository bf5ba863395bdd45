package dev.descent.internal.cpu.frame;

import static dev.descent.internal.cpu.trace.MemoryKind.NATIVE;
import static java.util.Objects.requireNonNull;

import dev.descent.internal.cpu.trace.Cell;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.cpu.trace.Mask;
import dev.descent.internal.plan.WeightFormat;

/** The formats of weights and of state, apart from compact blocks. Mirrors formats.cuh. */
final class Formats {
  private Formats() {}

  /** Reads a weight, together with {@link Operand#EXTRA} if its format has that. */
  static StoredValue ofWeight(WeightFormat format, Cell cell, Noise noise) {
    return switch (format) {
      case F32 -> new Fp32(cell);
      case BF16_RESIDUAL, BF16_CORRECTION -> new SplitBf16(cell, extraCell(format, cell), noise);
      case BF16_STOCHASTIC -> new StochasticBf16(cell, noise);
      case F16_MASTER -> new MasteredF16(cell, extraCell(format, cell));
    };
  }

  private static Cell extraCell(WeightFormat format, Cell weight) {
    return weight.trace().cell(Operand.EXTRA, requireNonNull(format.extra(0)).type(), NATIVE);
  }

  record Fp32(Cell cell, Floats value) implements StoredValue {
    Fp32(Cell cell) {
      this(cell, cell.loadFloats(0));
    }

    @Override
    public Write replace(Floats next, Guard guard) {
      guard.require(next);
      return selector -> cell.store(selector.of(next, value));
    }
  }

  /** bf16 with no master. Stochastic rounding adds random low bits, then truncates. */
  record StochasticBf16(Cell cell, Noise noise, Floats value) implements StoredValue {
    StochasticBf16(Cell cell, Noise noise) {
      this(cell, noise, cell.loadShifted(0).asFloats());
    }

    @Override
    public Write replace(Floats next, Guard guard) {
      Floats noisy = next.bits().add(noise.draw(16)).asFloats();
      guard.require(next);
      guard.require(noisy);
      return selector -> cell.storeShifted(selector.of(noisy, value).bits());
    }
  }

  /** {@link WeightFormat#BF16_RESIDUAL} and {@link WeightFormat#BF16_CORRECTION}. */
  static final class SplitBf16 implements StoredValue {
    private final Cell highCell;
    private final Cell lowCell;
    private final Noise noise;
    private final Ints low;
    private final Floats visible;
    private final Floats value;

    /** The master's lowest bits that the format lacks: 0 or 8. */
    private final int dropped;

    SplitBf16(Cell highCell, Cell lowCell, Noise noise) {
      this.highCell = highCell;
      this.lowCell = lowCell;
      this.noise = noise;
      dropped = 16 - Byte.SIZE * lowCell.type().bytes();
      visible = highCell.loadShifted(0).asFloats();
      low = dropped == 0 ? lowCell.loadInts(0) : lowCell.loadShifted(0);
      Floats joined = visible.bits().add(low).asFloats();
      // The caller may have set the weight to zero. Adding a stale negative residual would then
      // give NaN.
      value = joined.blend(visible, visible.eq(visible.constant(0)));
    }

    @Override
    public Floats value() {
      return value;
    }

    /**
     * Checks the bf16 weight itself, since adding a negative residual could make an infinity look
     * finite.
     */
    @Override
    public void requireOld(Guard guard) {
      guard.require(visible);
    }

    @Override
    public Write replace(Floats next, Guard guard) {
      Ints bits = dropped == 0 ? next.bits() : next.bits().add(noise.drawForBlock(dropped));
      Ints rounded = bits.add(0x8000);
      // Rounding can wrap a NaN round to zero, but such a NaN comes only from an input that is
      // already checked.
      guard.require(rounded.asFloats());
      return selector -> {
        highCell.storeShifted(selector.of(rounded, visible.bits()));
        if (dropped == 0) {
          lowCell.store(selector.of(bits, low));
        } else {
          lowCell.storeShifted(selector.of(bits, low));
        }
      };
    }
  }

  /** {@link WeightFormat#F16_MASTER}. */
  static final class MasteredF16 implements StoredValue {
    private final Cell halfCell;
    private final Fp32 master;
    private final Ints half;
    private final Floats value;

    MasteredF16(Cell halfCell, Cell masterCell) {
      this.halfCell = halfCell;
      master = new Fp32(masterCell);
      half = halfCell.loadInts(0);
      Mask current = HalfPrecision.toF16(master.value()).eq(half);
      value = HalfPrecision.fromF16(half).blend(master.value(), current);
    }

    @Override
    public Floats value() {
      return value;
    }

    @Override
    public Write replace(Floats next, Guard guard) {
      // 65,520 is the least value that rounds to infinity.
      Mask overflows = next.constant(Math.nextDown(65520f)).lt(next.abs());
      Write write = master.replace(next.blend(next.constant(Float.NaN), overflows), guard);
      return selector -> {
        write.commit(selector);
        halfCell.store(selector.of(HalfPrecision.toF16(next), half));
      };
    }
  }
}
