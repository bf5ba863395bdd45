package dev.descent.contract;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static org.assertj.core.api.Assertions.fail;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.StateCodec;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.zip.CRC32C;

/** Small pieces that the optimizer's tests share. */
public final class Fixtures {
  private Fixtures() {}

  public static float[] gaussian(long seed, int size) {
    Random random = new Random(seed * 0x9e3779b97f4a7c15L);
    float[] values = new float[size];
    for (int i = 0; i < size; i++) {
      values[i] = (float) random.nextGaussian();
    }
    return values;
  }

  public static float[] filled(int size, float value) {
    float[] values = new float[size];
    Arrays.fill(values, value);
    return values;
  }

  /** Returns a vector that holds the values, or with a shape a tensor of that shape. */
  public static Tensor tensor(Device device, DType type, float[] values, long... shape) {
    Tensor tensor = device.allocate(type, shape.length == 0 ? new long[] {values.length} : shape);
    tensor.copyFrom(values);
    return tensor;
  }

  /** Returns a parameter with a zero gradient of the weight's type. */
  public static Parameter parameter(
      Device device, String name, DType type, float[] weights, long... shape) {
    Tensor weight = tensor(device, type, weights, shape);
    return new Parameter(name, weight, device.allocate(type, weight.shape()));
  }

  public static Optimizer.Builder builderOf(Rule rule, Parameter... parameters) {
    return Optimizer.builder(parameters[0].weight().device()).add(rule, List.of(parameters));
  }

  /** Fills the gradient, and takes a step. */
  public static void step(Optimizer optimizer, Parameter parameter, float... gradient) {
    parameter.gradient().copyFrom(gradient);
    optimizer.step();
  }

  public static float[] weights(Parameter parameter) {
    return parameter.weight().toFloatArray();
  }

  public static byte[] bytes(Tensor tensor) {
    byte[] bytes = new byte[(int) tensor.byteSize()];
    tensor.copyTo(0, MemorySegment.ofArray(bytes));
    return bytes;
  }

  /** Returns the values of one state, whatever its storage. */
  public static float[] state(Optimizer optimizer, String parameter, String name) {
    Tensor stored = optimizer.state(parameter).get(name);
    Tensor scales = optimizer.state(parameter).get(name + "Scale");
    return StateCodec.decode(
        new Span(MemorySegment.ofArray(bytes(stored)), stored.type()),
        scales == null ? null : MemorySegment.ofArray(bytes(scales)).toArray(JAVA_INT_UNALIGNED));
  }

  /** Returns a digest of every weight, state and step count, by name. */
  public static Map<String, String> snapshot(Optimizer optimizer) {
    Map<String, String> all = new TreeMap<>();
    for (Parameter parameter : optimizer.parameters()) {
      String name = parameter.name();
      all.put(name, digest(parameter.weight()) + " after " + optimizer.stepCount(name));
      optimizer.state(name).forEach((key, state) -> all.put(name + "/" + key, digest(state)));
    }
    return all;
  }

  /** Checks |actual − expected| ≤ tolerance × max(1, |expected|) for each element. */
  public static void assertClose(float[] actual, double[] expected, double tolerance) {
    if (actual.length != expected.length) {
      fail("%d values where %d were expected", actual.length, expected.length);
    }
    for (int i = 0; i < actual.length; i++) {
      double error = Math.abs(actual[i] - expected[i]) / Math.max(1, Math.abs(expected[i]));
      if (!(error <= tolerance)) {
        fail("Element %d is %s, not %s: off by %.2g", i, actual[i], expected[i], error);
      }
    }
  }

  public static double[] widen(float[] values) {
    double[] wide = new double[values.length];
    Arrays.setAll(wide, i -> values[i]);
    return wide;
  }

  public static double mean(float[] values) {
    return Arrays.stream(widen(values)).average().orElseThrow();
  }

  private static String digest(Tensor tensor) {
    CRC32C crc = new CRC32C();
    crc.update(bytes(tensor));
    return tensor.type() + " " + Long.toHexString(crc.getValue());
  }
}
