package dev.descent;

import java.nio.file.Path;
import java.util.List;
import java.util.ServiceLoader;
import org.jspecify.annotations.Nullable;

/**
 * The service through which the API finds its implementation. {@code descent-core} supplies it, and
 * a program has no reason to use it.
 */
public abstract class Provider {
  private static @Nullable Provider instance;

  /** For the implementation. */
  protected Provider() {}

  /** Implements {@link Device#cpu(int)}. */
  protected abstract Device cpu(int threads);

  /** Implements {@link Device#cuda}. */
  protected abstract Device cuda(int ordinal);

  /** Implements {@link Device#cudaCount}. */
  protected abstract int cudaCount();

  /** Returns whether the host has an NVIDIA GPU, usable or not. */
  protected abstract boolean hasGpu();

  /** Implements {@link OptimizerSpec#stateBytes}. */
  protected abstract long stateBytes(OptimizerSpec spec);

  /** Implements {@link OptimizerSpec#build}. */
  protected abstract Optimizer build(OptimizerSpec spec);

  /** Implements {@link Optimizer#savedParameters}. */
  protected abstract List<String> savedParameters(Path file);

  /** Implements {@link Rule#all}. */
  protected abstract List<Rule> rules();

  /** Implements {@link Rule#descriptor}. */
  protected abstract RuleDescriptor describe(Rule rule);

  static synchronized Provider get() {
    if (instance == null) {
      instance =
          ServiceLoader.load(Provider.class, Provider.class.getClassLoader())
              .findFirst()
              .orElseThrow(
                  () ->
                      new DeviceException(
                          "META-INF/services/dev.descent.Provider is missing. When you merge"
                              + " descent-core into another jar, keep META-INF/services"));
    }
    return instance;
  }
}
