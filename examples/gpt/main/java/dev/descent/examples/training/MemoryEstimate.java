package dev.descent.examples.training;

import dev.descent.pytorch.Modules;
import java.util.HashSet;
import java.util.Locale;
import java.util.Set;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;

/** A model's size, and the bytes that one worker needs to train it, apart from the activations. */
record MemoryEstimate(
    long parameters, long trainable, long weightBytes, long gradientBytes, long stateBytes) {

  /**
   * Counts a model's parameters.
   *
   * @param gradientSize the bytes of one element's gradient, or 0 if backward frees the gradients
   */
  static MemoryEstimate of(Module model, long gradientSize, long stateBytes) {
    long parameters = 0;
    long trainable = 0;
    long weightBytes = 0;
    Set<Long> addresses = new HashSet<>(); // A tied weight is listed twice.
    for (Tensor weight : Modules.namedParameters(model).values()) {
      if (addresses.add(weight.data_ptr().address())) {
        parameters += weight.numel();
        trainable += weight.requires_grad() ? weight.numel() : 0;
        weightBytes += weight.nbytes();
      }
    }
    long gradientBytes = trainable * gradientSize;
    return new MemoryEstimate(parameters, trainable, weightBytes, gradientBytes, stateBytes);
  }

  void print(ProcessContext process) {
    boolean sharded = process.worker() != null;
    process.print(
        "%,d parameters on %s%s%s",
        parameters,
        process.device().str().getString(),
        sharded ? ", sharded over " + process.worldSize() + " workers" : "",
        trainable < parameters ? String.format(Locale.ROOT, "; %,d are trained", trainable) : "");
    process.print(
        "Memory%s: weights %s + gradients %s + optimizer %s = %s, and the activations",
        sharded ? " of each worker" : "",
        size(weightBytes),
        gradientBytes == 0 ? "freed during backward" : size(gradientBytes),
        size(stateBytes),
        size(weightBytes + gradientBytes + stateBytes));
  }

  private static String size(long bytes) {
    return bytes < 10_000_000
        ? String.format(Locale.ROOT, "%,.0f kB", (double) bytes / 1e3)
        : String.format(Locale.ROOT, "%,.0f MB", (double) bytes / 1e6);
  }
}
