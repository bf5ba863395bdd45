package dev.descent.internal.solve;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.ejml.data.DMatrixRMaj;
import org.ejml.dense.row.decomposition.qr.QRDecompositionHouseholderColumn_DDRM;
import org.ejml.dense.row.factory.DecompositionFactory_DDRM;
import org.ejml.interfaces.decomposition.SingularValueDecomposition_F64;

/**
 * The linear model ‖r + Jd‖² of a sum of squares. One QR factorization of J, with its columns
 * scaled to length 1, reduces it to n equations. JᵀJ is never formed, since that squares the
 * condition number. The singular values of the small factor then give the step for any radius.
 */
final class ScaledJacobian {
  private final int rows;
  private final int size;

  private final double[] elements;
  private final double[] columnNorms;

  /** The scaled J, with r as a last column and at least as many rows as columns. */
  private final DMatrixRMaj augmented;

  private final QRDecompositionHouseholderColumn_DDRM qr =
      new QRDecompositionHouseholderColumn_DDRM();
  private final SingularValueDecomposition_F64<DMatrixRMaj> svd;

  /** R, with Qᵀr as a last column. */
  private final DMatrixRMaj triangle;

  private final DMatrixRMaj square;
  private final DMatrixRMaj left;
  private final DMatrixRMaj right;
  private final double[] singular;

  /** Qᵀr along each left singular vector. */
  private final double[] projection;

  private double[] scales;
  private double gaussNewtonDecrease;
  private double damping;
  private int rank;

  ScaledJacobian(int rows, int size) {
    this.rows = rows;
    this.size = size;

    elements = new double[rows * size];
    columnNorms = new double[size];
    scales = columnNorms;
    augmented = new DMatrixRMaj(Math.max(rows, size + 1), size + 1);
    svd = DecompositionFactory_DDRM.svd(size, size, true, true, true);
    triangle = new DMatrixRMaj(size + 1, size + 1);
    square = new DMatrixRMaj(size, size);
    left = new DMatrixRMaj(size, size);
    right = new DMatrixRMaj(size, size);
    singular = new double[size];
    projection = new double[size];
  }

  /** Returns J, row by row, for the caller to fill. */
  double[] elements() {
    return elements;
  }

  /**
   * Returns false if J is not finite.
   *
   * @param precision the relative error of J's columns
   */
  boolean factor(double[] residuals, double precision) {
    if (!Differences.isFinite(elements)) {
      return false;
    }
    Arrays.setAll(columnNorms, j -> norm(elements, j, size));
    for (int i = 0; i < rows; i++) {
      for (int j = 0; j < size; j++) {
        augmented.unsafe_set(
            i, j, columnNorms[j] == 0 ? 0 : elements[i * size + j] / columnNorms[j]);
      }
      augmented.unsafe_set(i, size, residuals[i]);
    }
    qr.decompose(augmented); // It returns false for a column of zeros, but the factor is right.
    qr.getR(triangle, true);
    decompose(columnNorms);
    // A singular value within the error of J counts as 0. An exact J has only the factorization's
    // error, which grows with the rows.
    double tolerance = precision * Math.max(8, Math.min(Math.sqrt(rows), 1e-14 / precision));
    double least = tolerance * largestSingularValue();
    gaussNewtonDecrease = 0;
    rank = 0;
    for (int k = 0; k < size; k++) {
      gaussNewtonDecrease += singular[k] > least ? projection[k] * projection[k] : 0;
      rank += singular[k] > least ? 1 : 0;
    }
    dropBeyondRank();
    return true;
  }

  double columnNorm(int j) {
    return columnNorms[j];
  }

  int rank() {
    return rank;
  }

  /** Returns by how much the best step would lower the model. */
  double gaussNewtonDecrease() {
    return gaussNewtonDecrease;
  }

  /** Returns element j of the gradient of the sum of squares, 2Jᵀr. */
  double gradient(int j) {
    double sum = 0;
    for (int i = 0; i <= j; i++) {
      sum += triangle.unsafe_get(i, j) * triangle.unsafe_get(i, size);
    }
    return 2 * sum * columnNorms[j];
  }

  double gradientNorm() {
    double norm = 0;
    for (int j = 0; j < size; j++) {
      norm = Math.hypot(norm, gradient(j));
    }
    return norm;
  }

  /** Makes {@link #step} measure each variable's change times its scale. */
  void prepareSteps(double[] variableScales) {
    decompose(variableScales);
    dropBeyondRank();
  }

  /**
   * Fills the step that minimizes the model within a radius, give or take a tenth. Returns by how
   * much it lowers the model.
   */
  double step(double radius, double[] out) {
    damping = 0;
    // Newton's method on 1 / length, which is nearly linear in the damping (Hebden, 1973).
    for (int iteration = 0; iteration < 100; iteration++) {
      double length = 0;
      for (int k = 0; k < size; k++) {
        length = Math.hypot(length, component(k));
      }
      if (!(length > 1.1 * radius)) {
        break;
      }
      double slope = 0;
      for (int k = 0; k < size; k++) {
        double share = component(k) / length;
        slope += share == 0 ? 0 : share * share / (singular[k] * singular[k] + damping);
      }
      damping += (length / radius - 1) / slope;
    }
    double decrease = 0;
    Arrays.fill(out, 0);
    for (int k = 0; k < size; k++) {
      double component = component(k);
      decrease += singular[k] * component * (2 * projection[k] - singular[k] * component);
      subtractAlong(k, component, out);
    }
    return decrease;
  }

  /**
   * Fills the step that best cancels what the linear model missed over the last step, at the same
   * damping.
   *
   * @param before the residuals where J was taken
   * @param after those at the end of the step
   */
  void correction(double[] step, double[] before, double[] after, double[] out) {
    double[] projected = new double[size];
    for (int i = 0; i < rows; i++) {
      double missed = after[i] - before[i] - rowTimes(i, step);
      for (int j = 0; j < size; j++) {
        projected[j] += scales[j] == 0 ? 0 : elements[i * size + j] / scales[j] * missed;
      }
    }
    Arrays.fill(out, 0);
    for (int k = 0; k < size; k++) {
      double component = 0;
      for (int j = 0; singular[k] > 0 && j < size; j++) {
        component += right.unsafe_get(j, k) * projected[j] / (singular[k] * singular[k] + damping);
      }
      subtractAlong(k, component, out);
    }
  }

  /** Returns (JᵀJ)⁻¹, row by row, for a J of full rank that has just been factored. */
  double[] inverseGram() {
    double[] inverse = new double[size * size];
    for (int i = 0; i < size; i++) {
      for (int j = 0; j < size; j++) {
        double sum = 0;
        for (int k = 0; k < size; k++) {
          sum += (right.unsafe_get(i, k) / singular[k]) * (right.unsafe_get(j, k) / singular[k]);
        }
        inverse[i * size + j] = sum / (columnNorms[i] * columnNorms[j]);
      }
    }
    return inverse;
  }

  /**
   * Returns the steps d of scaled length 1 along the singular values below a share of the largest,
   * for a J that has just been factored. It leaves out those along columns of zeros.
   */
  List<double[]> weakDirections(double share) {
    double limit = share * largestSingularValue();
    List<double[]> directions = new ArrayList<>();
    for (int k = 0; k < size; k++) {
      if (singular[k] < limit) {
        double[] direction = new double[size];
        subtractAlong(k, 1, direction);
        if (scaledSquare(direction) > 0.25) {
          directions.add(direction);
        }
      }
    }
    return directions;
  }

  /** Makes Jd equal the slopes by the least change of the scaled J, as Broyden's update does. */
  void setSlopes(double[] direction, double[] slopes) {
    double square = scaledSquare(direction);
    for (int i = 0; i < rows; i++) {
      double missed = (slopes[i] - rowTimes(i, direction)) / square;
      for (int j = 0; j < size; j++) {
        elements[i * size + j] += missed * (direction[j] * columnNorms[j]) * columnNorms[j];
      }
    }
  }

  /** Returns the variable that has the largest part in a direction which J does not see. */
  int leastDetermined() {
    int variable = 0;
    double largest = 0;
    for (int k = 0; k < size; k++) {
      for (int j = 0; singular[k] == 0 && j < size; j++) {
        if (Math.abs(right.unsafe_get(j, k)) > largest) {
          largest = Math.abs(right.unsafe_get(j, k));
          variable = j;
        }
      }
    }
    return variable;
  }

  private double largestSingularValue() {
    return Arrays.stream(singular).max().orElseThrow();
  }

  private double rowTimes(int i, double[] step) {
    double sum = 0;
    for (int j = 0; j < size; j++) {
      sum += elements[i * size + j] * step[j];
    }
    return sum;
  }

  private double scaledSquare(double[] step) {
    return IntStream.range(0, size).mapToDouble(j -> Math.pow(step[j] * columnNorms[j], 2)).sum();
  }

  private void subtractAlong(int k, double component, double[] out) {
    for (int j = 0; j < size; j++) {
      out[j] -= scales[j] == 0 ? 0 : component * right.unsafe_get(j, k) / scales[j];
    }
  }

  private double component(int k) {
    return singular[k] == 0 ? 0 : projection[k] / (singular[k] + damping / singular[k]);
  }

  private void decompose(double[] variableScales) {
    scales = variableScales;
    for (int i = 0; i < size; i++) {
      for (int j = 0; j < size; j++) {
        double factor = scales[j] == 0 ? 0 : columnNorms[j] / scales[j];
        square.unsafe_set(i, j, triangle.unsafe_get(i, j) * factor);
      }
    }
    if (!svd.decompose(square)) {
      throw new ArithmeticException("The Jacobian's singular values did not converge");
    }
    svd.getU(left, false);
    svd.getV(right, false);
    System.arraycopy(svd.getSingularValues(), 0, singular, 0, size);
    for (int k = 0; k < size; k++) {
      projection[k] = 0;
      for (int i = 0; i < size; i++) {
        projection[k] += left.unsafe_get(i, k) * triangle.unsafe_get(i, size);
      }
    }
  }

  private void dropBeyondRank() {
    double[] sorted = Arrays.stream(singular).sorted().toArray();
    Arrays.setAll(singular, k -> rank > 0 && singular[k] >= sorted[size - rank] ? singular[k] : 0);
  }

  /** Returns the length of every {@code stride}-th element, without overflow or underflow. */
  private static double norm(double[] values, int first, int stride) {
    double largest = 0;
    for (int i = first; i < values.length; i += stride) {
      largest = Math.max(largest, Math.abs(values[i]));
    }
    double sum = 0;
    for (int i = first; largest > 0 && i < values.length; i += stride) {
      sum += (values[i] / largest) * (values[i] / largest);
    }
    return largest * Math.sqrt(sum);
  }
}
