package dev.descent.internal.plan;

import static dev.descent.internal.settings.Require.invalidParameter;

import dev.descent.Muon;
import java.util.ArrayList;
import java.util.List;

/**
 * A run of a tensor's elements that Muon orthogonalizes as one row-major matrix.
 *
 * @param firstRow the number of rows in the tensor's earlier matrices
 */
public record MuonMatrix(long firstRow, int rows, int columns) {
  /** Returns the matrices of a shape that has passed {@link #check}, in order. */
  public static List<MuonMatrix> of(Muon rule, List<Long> shape) {
    List<MuonMatrix> matrices = new ArrayList<>();
    long allRows = rowsOf(rule).size(shape);
    for (long row = 0; row < allRows; row += matrices.getLast().rows) {
      List<Integer> split = rule.split();
      long rows = split.isEmpty() ? height(rule, shape) : split.get(matrices.size() % split.size());
      matrices.add(new MuonMatrix(row, (int) rows, (int) width(rule, shape)));
    }
    return matrices;
  }

  /** Returns the extent that has one value for each row of each matrix. */
  public static Extent rowsOf(Muon rule) {
    return rule.reshape() == Muon.Reshape.STACK ? Extent.ROWS : Extent.FIRST_AXIS;
  }

  /** Throws, naming the parameter, unless the rule can read its shape as matrices. */
  public static void check(String name, Muon rule, List<Long> shape) {
    if (shape.size() < 2) {
      throw invalidParameter(
          name, "Muon needs a matrix, but the shape is " + shape + "; give it to AdamW");
    }
    if (shape.size() == 3 && rule.reshape() == Muon.Reshape.AUTOMATIC) {
      throw invalidParameter(
          name,
          "the shape %s may be a filter or a stack of matrices; tell Muon which, with withReshape"
              .formatted(shape));
    }
    long height = height(rule, shape);
    long period = rule.split().stream().mapToLong(Integer::longValue).sum();
    if (period > 0 && height % period != 0) {
      throw invalidParameter(
          name, "Muon's split %s does not divide its %d rows".formatted(rule.split(), height));
    }
    long rows = rule.split().stream().mapToLong(Integer::longValue).max().orElse(height);
    long columns = width(rule, shape);
    if (Math.max(rows, columns) > 1L << 24 || rows * columns > 1L << 30) {
      throw invalidParameter(
          name,
          "a matrix of Muon has at most 2^30 elements and 2^24 on a side, but the shape is "
              + shape);
    }
  }

  public long firstElement() {
    return firstRow * columns;
  }

  public int size() {
    return rows * columns;
  }

  /** Returns the side of its Gram matrix. */
  public int shortSide() {
    return Math.min(rows, columns);
  }

  public int longSide() {
    return Math.max(rows, columns);
  }

  public boolean isTall() {
    return rows > columns;
  }

  private static long height(Muon rule, List<Long> shape) {
    return shape.get(rowAxis(rule, shape));
  }

  private static long width(Muon rule, List<Long> shape) {
    return Extent.ELEMENTS.size(shape.subList(rowAxis(rule, shape) + 1, shape.size()));
  }

  private static int rowAxis(Muon rule, List<Long> shape) {
    return rule.reshape() == Muon.Reshape.STACK ? shape.size() - 2 : 0;
  }
}
