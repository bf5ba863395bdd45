package dev.descent.adapter;

import dev.descent.Device;
import dev.descent.DeviceException;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/**
 * Takes one test step on a framework's own memory and stream. Adapters rely on details that
 * frameworks do not promise, and an update that went to a copy would be lost silently.
 */
public final class StartUpCheck {
  private static final Set<Device> PASSED =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

  private StartUpCheck() {}

  /**
   * Runs the check, unless this {@link Device} object has passed it. {@link ModelOptimizer} calls
   * this itself; it is public for code that updates a framework's arrays without one.
   *
   * @param stream as {@link ParameterSource#stream}
   * @param probe as {@link ParameterSource#probe}
   * @throws DeviceException if the framework does not see the test step
   */
  public static void run(
      Device device, LongSupplier stream, BiFunction<float[], Consumer<Tensor>, float[]> probe) {
    if (PASSED.contains(device)) {
      return;
    }
    float[] expected = {1, -8, -17, 10, 20};
    float[] seen =
        probe.apply(new float[] {1, 2, 3, 10, 20}, view -> step(view, stream.getAsLong()));
    if (!Arrays.equals(seen, expected)) {
      throw new DeviceException(
          "This version of the framework cannot be updated in place on %s: a test step gave %s instead of %s"
              .formatted(device, Arrays.toString(seen), Arrays.toString(expected)));
    }
    PASSED.add(device);
  }

  private static void step(Tensor view, long stream) {
    Parameter probe = new Parameter("probe", view.slice(0, 2), view.slice(2, 2));
    try (Optimizer sgd =
        Optimizer.builder(view.device()).add(Rule.sgd(1), List.of(probe)).build()) {
      sgd.step(stream);
    }
  }
}
