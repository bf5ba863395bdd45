package dev.descent;

import static java.util.Objects.requireNonNull;

import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * How {@link Optimizer#loadWeights} matches a file to a model. Start from {@link #DEFAULT}; each
 * {@code with} method returns a changed copy.
 */
public final class LoadOptions {
  /** Loads the weights under their own names, and requires every trainable parameter. */
  public static final LoadOptions DEFAULT =
      new LoadOptions(name -> name, false, _ -> false, _ -> false);

  private final Function<String, @Nullable String> rename;
  private final boolean average;
  private final Predicate<String> missingAllowed;
  private final Predicate<String> skipped;

  private LoadOptions(
      Function<String, @Nullable String> rename,
      boolean average,
      Predicate<String> missingAllowed,
      Predicate<String> skipped) {
    this.rename = requireNonNull(rename, "rename");
    this.average = average;
    this.missingAllowed = requireNonNull(missingAllowed, "names");
    this.skipped = requireNonNull(skipped, "names");
  }

  /** Maps each name in the file to the model's name for it, or to null to leave it unused. */
  public LoadOptions withRename(Function<String, @Nullable String> rename) {
    return new LoadOptions(rename, average, missingAllowed, skipped);
  }

  /** Loads a checkpoint's averaged weights. A file that has no average is refused. */
  public LoadOptions withAverage() {
    return new LoadOptions(rename, true, missingAllowed, skipped);
  }

  /** Lets the file lack any trainable parameter, which then keeps its weights. */
  public LoadOptions withMissingAllowed() {
    return withMissingAllowed(_ -> true);
  }

  /** Lets the file lack the parameters whose names in the model pass a test, such as LoRA's. */
  public LoadOptions withMissingAllowed(Predicate<String> names) {
    return new LoadOptions(rename, average, names, skipped);
  }

  /**
   * Leaves alone the tensors whose names in the model pass a test, whether or not the file has
   * them. Use it for a new head that has the old one's name.
   */
  public LoadOptions withSkipped(Predicate<String> names) {
    return new LoadOptions(rename, average, missingAllowed, names);
  }

  /** Returns the model's name for a name in the file, or null if that tensor is to stay unused. */
  public @Nullable String modelName(String nameInFile) {
    return rename.apply(nameInFile);
  }

  /** Returns whether the averaged weights are loaded. */
  public boolean takesAverage() {
    return average;
  }

  /** Returns whether the file may lack the trainable parameter with this name in the model. */
  public boolean allowsMissing(String name) {
    return missingAllowed.test(name);
  }

  /** Returns whether the tensor with this name in the model is left alone. */
  public boolean skips(String name) {
    return skipped.test(name);
  }
}
