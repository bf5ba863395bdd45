package dev.descent;

import static dev.descent.internal.settings.Require.invalidParameter;

import java.util.Arrays;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A weight to train, with the place where the caller puts its gradient.
 *
 * @param name unique within an optimizer; the key in checkpoints and error messages
 * @param weight an F32, BF16 or F16 tensor (or F64, for a solver), updated in place
 * @param gradient of the weight's shape, in its type or in F32. Null means that there is none yet:
 *     see {@link Optimizer#setGradient(String, Tensor)}
 * @param rows null, except for a {@link #sparse} parameter
 * @param state empty, unless some of the state lies in the caller's memory: see {@link #withState}
 */
public record Parameter(
    String name,
    Tensor weight,
    @Nullable Tensor gradient,
    @Nullable Tensor rows,
    Map<String, Tensor> state) {
  /** Checks that the tensors fit each other. */
  public Parameter {
    Objects.requireNonNull(name, "name");
    Objects.requireNonNull(weight, "weight");
    if (name.isEmpty()) {
      throw new IllegalArgumentException("A parameter's name must not be empty");
    }
    if (!weight.type().isFloating()) {
      throw invalidParameter(
          name, "its weight is " + weight.type() + "; it must be a floating-point type");
    }
    if (gradient != null) {
      checkGradient(name, weight, gradient, rows);
    } else if (rows != null) {
      throw invalidParameter(name, "it has row indices but no values for them");
    }
    state = Map.copyOf(state);
  }

  /** Describes a parameter whose state the optimizer allocates. */
  public Parameter(String name, Tensor weight, @Nullable Tensor gradient, @Nullable Tensor rows) {
    this(name, weight, gradient, rows, Map.of());
  }

  /** Describes a parameter with a dense gradient. */
  public Parameter(String name, Tensor weight, @Nullable Tensor gradient) {
    this(name, weight, gradient, null);
  }

  /**
   * Describes a table whose gradient touches only some rows. The other rows, and their state, are
   * left alone. Repeated indices are summed in the order given.
   *
   * @param table a matrix
   * @param rows a vector of k row indices, I32 or I64
   * @param values k rows as wide as the table's
   */
  public static Parameter sparse(String name, Tensor table, Tensor rows, Tensor values) {
    return new Parameter(name, table, values, Objects.requireNonNull(rows, "rows"));
  }

  /**
   * Returns this parameter with state in the caller's memory, as for a framework that saves the
   * state itself. The optimizer continues from the values that it finds there, and does not free
   * it.
   *
   * @param state tensors with the names, types and sizes that {@link Optimizer#state} would give.
   *     The optimizer allocates any that are left out
   */
  public Parameter withState(Map<String, Tensor> state) {
    return new Parameter(name, weight, gradient, rows, state);
  }

  private static void checkGradient(
      String name, Tensor weight, Tensor gradient, @Nullable Tensor rows) {
    checkDevice(name, weight, gradient, "gradient is");
    if (gradient.type() != weight.type() && gradient.type() != DType.F32) {
      throw invalidParameter(
          name,
          "its gradient is %s; it must be F32 or the weight's type, %s"
              .formatted(gradient.type(), weight.type()));
    }
    long[] expected = rows == null ? weight.shape() : shapeOfValues(name, weight, rows);
    if (!Arrays.equals(gradient.shape(), expected)) {
      throw invalidParameter(
          name,
          "its gradient has the shape %s; it must be %s"
              .formatted(Arrays.toString(gradient.shape()), Arrays.toString(expected)));
    }
  }

  private static long[] shapeOfValues(String name, Tensor table, Tensor rows) {
    checkDevice(name, table, rows, "row indices are");
    long[] shape = table.shape();
    if (shape.length != 2 || shape[0] > Integer.MAX_VALUE || shape[1] > Integer.MAX_VALUE / 2) {
      throw invalidParameter(
          name,
          "sparse rows need a matrix of under 2^31 rows and 2^30 columns, but the shape is "
              + Arrays.toString(shape));
    }
    if (rows.type() != DType.I32 && rows.type() != DType.I64) {
      throw invalidParameter(
          name, "its row indices are " + rows.type() + "; they must be I32 or I64");
    }
    if (rows.shape().length != 1 || rows.size() > 1 << 28) {
      throw invalidParameter(
          name,
          "its row indices must be a vector of at most 2^28, but the shape is "
              + Arrays.toString(rows.shape()));
    }
    return new long[] {rows.size(), shape[1]};
  }

  private static void checkDevice(String name, Tensor weight, Tensor other, String subject) {
    if (!other.device().equals(weight.device())) {
      throw invalidParameter(
          name,
          "its %s on %s, which is not its weight's Device, %s"
              .formatted(subject, other.device(), weight.device()));
    }
  }
}
