package dev.descent.internal.plan;

import dev.descent.Muon;

/**
 * The Newton-Schulz iteration in its Gram form, for both back ends.
 *
 * <p>A step is X = ZX, with Z = aI + bR + cR² and R = XXᵀ. The next R is ZRZ, so a run of steps
 * needs only products of small square matrices. It collects the Zs in Q, and ends with X = QX. Each
 * step multiplies R's rounding errors by a², so a long iteration starts again from the new X. Runs
 * of one step are the usual form. For a tall X, read XᵀX and XQ.
 */
public final class GramIteration {
  /** The number of square work matrices. The methods refer to them by index. */
  public static final int SQUARES = 4;

  /** The products of one back end. A result never shares memory with its factors. */
  public interface Products {
    /** result = XXᵀ. */
    void gram(int result);

    /** result = aI + bR + cR². */
    void polynomial(float a, float b, float c, int r, int result);

    /** result = left × right, which is symmetric because the two commute. */
    void multiply(int left, int right, int result);

    /** X = QX. */
    void apply(int q);
  }

  private GramIteration() {}

  /** Takes all steps, in runs of at most the given lengths. */
  public static void run(Muon.NewtonSchulz settings, int firstRun, int laterRuns, Products on) {
    for (int step = 0; step < settings.steps(); ) {
      int end = Math.min(settings.steps(), step + (step == 0 ? firstRun : laterRuns));
      takeSteps(settings, step, end, on);
      step = end;
    }
  }

  private static void takeSteps(Muon.NewtonSchulz settings, int first, int end, Products on) {
    int r = 0;
    int q = 1;
    int spare = 2;
    on.gram(r);
    for (int step = first; step < end; step++) {
      int z = step == first ? q : 3;
      on.polynomial(
          (float) settings.a(step), (float) settings.b(step), (float) settings.c(step), r, z);
      if (step > first) {
        on.multiply(q, z, spare);
        int old = q;
        q = spare;
        spare = old;
      }
      if (step < end - 1) {
        on.multiply(z, r, spare);
        on.multiply(spare, z, r);
      }
    }
    on.apply(q);
  }
}
