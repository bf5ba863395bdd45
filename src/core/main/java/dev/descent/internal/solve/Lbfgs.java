package dev.descent.internal.solve;

import dev.descent.OutOfDeviceMemoryException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * Limited-memory BFGS in two sweeps over the history. The first takes the dot products of every
 * stored vector with the new y and g. The two-loop recursion (Nocedal, 1980) then runs on those
 * numbers alone, and gives the weights with which the second sweep adds up the direction.
 */
final class Lbfgs<V> implements HessianModel<V> {
  private static final int HISTORY = 10;

  private static final int CHEAP_ELEMENTS = 4_096;

  /** The limits of {@link #grow}: the pairs, and their elements, which are 64 MiB in float64. */
  private static final int LONGEST_HISTORY = 1_000;

  private static final long MAX_ELEMENTS = 1 << 23;

  private final Space<V> space;

  /** The first {@link #count} are in use, oldest first. */
  private final List<Point<V>> pairs = new ArrayList<>();

  /** s₀, y₀, s₁, y₁ and so on, with their dot products and their weights in the direction. */
  private final List<V> basis = new ArrayList<>();

  private double[] sums = {};
  private double[] weights = {};

  /** sy[i][j] = sᵢᵀyⱼ and yy[i][j] = yᵢᵀyⱼ, for i ≤ j. */
  private double[][] sy = {};

  private double[][] yy = {};
  private int count;
  private boolean outOfMemory;

  /** By default it keeps 10 pairs, and up to 2n where they cost nothing beside an evaluation. */
  Lbfgs(Space<V> space, OptionalInt history) {
    this.space = space;
    long n = space.size();
    reserve(history.orElse((int) Math.max(HISTORY, Math.min(2 * n, CHEAP_ELEMENTS / n))));
  }

  @Override
  public boolean propose(Point<V> at, V gradient, @Nullable Step<V> last, V out) {
    listBasis();
    if (last != null) {
      learn(last, gradient);
    } else if (count > 0) {
      space.dots(basis, gradient, gradient, sums);
    }
    if (count == 0) {
      return false;
    }
    recurse();
    listBasis();
    basis.add(gradient);
    space.combine(out, weights, basis);
    return true;
  }

  @Override
  public void restart() {
    count = 0;
  }

  @Override
  public boolean needsUnits() {
    return space.size() * HISTORY > CHEAP_ELEMENTS;
  }

  /**
   * Makes room for the next pair, up to 2n of them and within the limits. Only the verifier's
   * history grows. Returns whether there is room for n pairs.
   */
  boolean grow() {
    long n = space.size();
    long longest = Math.min(Math.min(2 * n, LONGEST_HISTORY), MAX_ELEMENTS / (2 * n));
    if (count == pairs.size() && count < longest && !outOfMemory) {
      try {
        reserve(count + 1);
      } catch (OutOfMemoryError | OutOfDeviceMemoryException e) {
        outOfMemory = true; // The user never asked for this memory, so the run goes on without it.
      }
    }
    return pairs.size() >= n;
  }

  /** Keeps the pairs that there are, also if the memory runs out. */
  private void reserve(int history) {
    if (history > yy.length) {
      int room = Math.max(history, Math.min(2 * yy.length, LONGEST_HISTORY));
      sums = new double[4 * (room + 1)];
      weights = new double[2 * room + 1];
      sy = enlarged(sy, room);
      yy = enlarged(yy, room);
    }
    while (pairs.size() < history) {
      pairs.add(new Point<>(space));
    }
  }

  private static double[][] enlarged(double[][] table, int size) {
    double[][] copy = new double[size][];
    Arrays.setAll(copy, i -> i < table.length ? Arrays.copyOf(table[i], size) : new double[size]);
    return copy;
  }

  private void listBasis() {
    basis.clear();
    for (int i = 0; i < count; i++) {
      basis.add(pairs.get(i).x);
      basis.add(pairs.get(i).gradient);
    }
  }

  /** Leaves sᵢᵀg, sᵢᵀy, yᵢᵀg and yᵢᵀy at {@code sums[4i]} and after it. */
  private void learn(Step<V> step, V gradient) {
    Point<V> change = step.change();
    basis.add(change.x);
    basis.add(change.gradient);
    space.dots(basis, gradient, change.gradient, sums);
    double newSy = sums[4 * count + 1];
    double gamma = newSy / sums[4 * count + 3];
    if (!step.isUsable(newSy, space) || gamma == 0 || !Double.isFinite(gamma)) {
      return;
    }
    if (count == pairs.size()) {
      dropOldest();
    }
    pairs.get(count).swap(change);
    for (int i = 0; i <= count; i++) {
      sy[i][count] = sums[4 * i + 1];
      yy[i][count] = sums[4 * i + 3];
    }
    count++;
  }

  private void dropOldest() {
    pairs.add(pairs.removeFirst());
    System.arraycopy(sums, 4, sums, 0, 4 * count);
    count--;
    for (int i = 0; i < count; i++) {
      System.arraycopy(sy[i + 1], 1, sy[i], 0, count);
      System.arraycopy(yy[i + 1], 1, yy[i], 0, count);
    }
  }

  /** Fills the weights of d = -γ(g - Σ αᵢyᵢ) - Σ (αᵢ - βᵢ)sᵢ. */
  private void recurse() {
    double gamma = sy[count - 1][count - 1] / yy[count - 1][count - 1];
    for (int i = count - 1; i >= 0; i--) {
      double sq = sums[4 * i];
      for (int j = i + 1; j < count; j++) {
        sq -= weights[2 * j] * sy[i][j];
      }
      weights[2 * i] = sq / sy[i][i]; // αᵢ, until the second loop
      weights[2 * i + 1] = gamma * weights[2 * i];
    }
    for (int i = 0; i < count; i++) {
      double yd = -gamma * sums[4 * i + 2];
      for (int j = 0; j < count; j++) {
        yd += weights[2 * j + 1] * (j < i ? yy[j][i] : yy[i][j]);
      }
      for (int j = 0; j < i; j++) {
        yd += weights[2 * j] * sy[j][i];
      }
      weights[2 * i] = -yd / sy[i][i] - weights[2 * i];
    }
    weights[2 * count] = -gamma;
  }
}
