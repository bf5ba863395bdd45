package dev.descent;

import static java.util.Objects.requireNonNull;

import dev.descent.ModelTensor.Role;
import java.util.function.BiPredicate;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * How {@link Optimizer#loadWeights} matches a file to a model. Start from {@link #DEFAULT}; each
 * {@code with} method returns a changed copy.
 */
public final class LoadOptions {
  /** Loads the weights under their own names, and requires every parameter. */
  public static final LoadOptions DEFAULT =
      new LoadOptions(name -> name, false, (_, _) -> false, _ -> false);

  private final Function<String, @Nullable String> rename;
  private final boolean average;
  private final BiPredicate<String, Role> missingAllowed;
  private final Predicate<String> skipped;

  private LoadOptions(
      Function<String, @Nullable String> rename,
      boolean average,
      BiPredicate<String, Role> missingAllowed,
      Predicate<String> skipped) {
    this.rename = requireNonNull(rename, "rename");
    this.average = average;
    this.missingAllowed = missingAllowed;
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

  /**
   * Lets the file lack any trainable parameter, which then keeps its weights. It must still have
   * the frozen ones, since training would never correct their initial values.
   */
  public LoadOptions withMissingAllowed() {
    return new LoadOptions(rename, average, (_, role) -> role == Role.TRAINABLE, skipped);
  }

  /**
   * Lets the file lack the tensors whose names in the model pass a test, such as LoRA's. They may
   * be trainable, frozen or buffers.
   */
  public LoadOptions withMissingAllowed(Predicate<String> names) {
    requireNonNull(names, "names");
    return new LoadOptions(rename, average, (name, _) -> names.test(name), skipped);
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

  /** Returns whether the file may lack the tensor with this name and role in the model. */
  public boolean allowsMissing(String name, Role role) {
    return missingAllowed.test(name, role);
  }

  /** Returns whether the tensor with this name in the model is left alone. */
  public boolean skips(String name) {
    return skipped.test(name);
  }
}
