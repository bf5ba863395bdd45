package dev.descent.internal.solve;

/**
 * Says when to test the units between verifications. A test costs evaluations, so it runs at
 * growing intervals, and early only when a line search shows that the model's step was far off.
 */
final class RescalingSchedule {
  private static final int FIRST_PERIOD = 50;
  private static final int MAX_PERIOD = 200;

  /** A step that is this many times longer or shorter than proposed hints at bad units. */
  private static final double MISJUDGED = 1e4;

  private final boolean quasiNewton;
  private int last;
  private int next;
  private boolean misjudged;

  RescalingSchedule(long size, Method method) {
    quasiNewton = method.isQuasiNewton();
    // With few variables, a quasi-Newton model soon either learns the units or stalls.
    next = quasiNewton && size <= Equilibration.SMALL ? MAX_PERIOD : FIRST_PERIOD;
  }

  /** Notes the accepted step, as a multiple of the one that the model proposed. */
  void stepped(double multiple) {
    misjudged = multiple > MISJUDGED || multiple * MISJUDGED < 1;
  }

  /**
   * Returns whether a Newton method is due for a whole verification, and if so schedules the next.
   * A shifted or inexact Hessian can crawl along a narrow valley that a verification resolves.
   */
  boolean takeVerification(int iteration) {
    if (quasiNewton || iteration < next) {
      return false;
    }
    next = iteration + FIRST_PERIOD;
    return true;
  }

  /** Returns whether a test of the units is due, and if so schedules the next. */
  boolean takeRescaling(int iteration) {
    if (iteration < next && !(misjudged && iteration > 2 * last)) {
      return false;
    }
    last = iteration;
    next = Math.max(next, iteration + Math.min(iteration, MAX_PERIOD));
    return true;
  }
}
