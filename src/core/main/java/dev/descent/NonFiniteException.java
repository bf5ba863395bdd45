package dev.descent;

import java.util.List;

/**
 * A step met NaN or infinity. None reached a weight or the state, and the optimizer stays usable.
 */
public final class NonFiniteException extends ArithmeticException {
  private final List<String> parameters;

  /**
   * Creates an exception that names these parameters. An empty list means a long run of skipped
   * steps.
   */
  public NonFiniteException(String message, List<String> parameters) {
    super(message);
    this.parameters = List.copyOf(parameters);
  }

  /**
   * Returns the names of the parameters in which some elements were left as they were. It is empty
   * when the cause is a long run of skipped steps.
   */
  public List<String> parameters() {
    return parameters;
  }
}
