package dev.descent.internal.solve;

import static dev.descent.internal.solve.Operation.CAN_DESCEND;
import static dev.descent.internal.solve.Operation.FILL;
import static dev.descent.internal.solve.Operation.SELECT;

import java.util.function.BiConsumer;

/**
 * Minimizes the quadratic model gᵀd + ½dᵀBd inside a box, by an active-set method. It holds each
 * variable that would leave the box at its bound, and minimizes again over the others.
 *
 * <p>It needs only products with B⁻¹. The solution is d = -B⁻¹(g + λ), where the multipliers λ are
 * zero except for the held variables, and conjugate gradients find them.
 */
final class BoxStep<V> {
  /** How often more variables may be held, and the steps that then find the multipliers. */
  private static final int MAX_ROUNDS = 8;

  private static final int MAX_CG_STEPS = 25;

  /** The held variables may miss their bounds by this share of the step's length. */
  private static final double TOLERANCE = 1e-4;

  /** How often a step that does not lower the model is made 4 times shorter. */
  private static final int MAX_CUTS = 12;

  private final Space<V> space;
  private final ActiveSet<V> box;
  private final Scaling<V> scaling;

  /** The end of the step, with each held variable exactly on its bound. */
  private final V target;

  /** 1 for each variable that is not held. */
  private final V free;

  /** g + λ. */
  private final V lagrangianGradient;

  private final V residual;
  private final V search;
  private final V product;

  BoxStep(Space<V> space, ActiveSet<V> box, Scaling<V> scaling) {
    this.space = space;
    this.box = box;
    this.scaling = scaling;
    target = space.allocate();
    free = space.allocate();
    lagrangianGradient = space.allocate();
    residual = space.allocate();
    search = space.allocate();
    product = space.allocate();
  }

  /** Returns the end of the last step. Adding the step to x could miss a bound by a rounding. */
  V target() {
    return target;
  }

  /**
   * Replaces the model's free step with one that stays in the box.
   *
   * @param step -B⁻¹g on entry
   * @param model fills its second argument with -B⁻¹ times its first
   */
  void solve(Point<V> at, V step, BiConsumer<V, V> model) {
    double share = 1;
    for (int cuts = 0; ; cuts++) {
      space.scale(lagrangianGradient, share, at.gradient);
      minimize(at, step, model);
      // Bd = -(g + λ), so this is the model's change. Holding many variables at once can raise it.
      double change =
          share * space.dot(at.gradient, step) - space.dot(lagrangianGradient, step) / 2;
      if (change < 0 || cuts == MAX_CUTS) {
        return;
      }
      share /= 4;
      model.accept(at.gradient, step);
      space.scale(step, share, step);
    }
  }

  /** Cuts a step off at the box, with no regard to a model. Returns false if that changed it. */
  boolean project(Point<V> at, V step) {
    begin(at);
    boolean cut = holdAtBounds(at, step);
    finish(at, step);
    return !cut;
  }

  private void minimize(Point<V> at, V step, BiConsumer<V, V> model) {
    begin(at);
    for (int round = 0; round < MAX_ROUNDS; round++) {
      findMultipliers(at, step, model);
      if (!holdAtBounds(at, step)) {
        break;
      }
    }
    finish(at, step);
  }

  private void begin(Point<V> at) {
    space.copy(free, box.free());
    space.copy(target, at.x);
  }

  /** Updates the target, and returns whether any more variables are now held. */
  private boolean holdAtBounds(Point<V> at, V step) {
    double before = space.dot(free, free);
    space.add(product, 1, at.x, 1, step);
    box.clamp(product);
    space.map(SELECT, target, 0, free, product, target);
    space.map(CAN_DESCEND, product, -1, step, product, box.lower(), box.upper());
    space.multiply(free, free, product);
    return space.dot(free, free) < before;
  }

  private void finish(Point<V> at, V step) {
    space.add(product, 1, target, -1, at.x);
    space.map(SELECT, step, 0, free, step, product);
  }

  /** Changes the multipliers of the held variables until the step takes them to the target. */
  private void findMultipliers(Point<V> at, V step, BiConsumer<V, V> model) {
    space.add(residual, 1, at.x, -1, target);
    space.add(residual, 1, residual, 1, step);
    keepHeld(residual);
    space.clear(search);
    double previous = 1;
    for (int steps = 0; steps < MAX_CG_STEPS; steps++) {
      scaling.toUnits(product, step);
      double enough = TOLERANCE * TOLERANCE * space.dot(product, product);
      scaling.toUnits(product, residual);
      double square = space.dot(product, product);
      if (!(square > enough)) {
        return;
      }
      scaling.toUnits(product, product);
      space.add(search, 1, product, square / previous, search);
      previous = square;
      model.accept(search, product);
      double length = square / -space.dot(search, product);
      if (!(length > 0 && Double.isFinite(length))) {
        return;
      }
      space.add(lagrangianGradient, 1, lagrangianGradient, length, search);
      space.add(step, 1, step, length, product);
      space.add(residual, 1, residual, length, product);
      keepHeld(residual);
    }
  }

  private void keepHeld(V vector) {
    space.map(FILL, product, 0, product);
    space.map(SELECT, vector, 0, free, product, vector);
  }
}
