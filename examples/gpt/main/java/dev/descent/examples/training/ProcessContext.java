package dev.descent.examples.training;

import dev.descent.distributed.Worker;
import java.io.PrintStream;
import java.util.Locale;
import org.bytedeco.openblas.global.openblas;
import org.bytedeco.pytorch.Device;
import org.bytedeco.pytorch.global.torch;
import org.jspecify.annotations.Nullable;

/**
 * This process's place in a run. A run that is not sharded counts as worker 0 of 1.
 *
 * @param worker null if the run is not sharded
 */
public record ProcessContext(@Nullable Worker worker, Device device, PrintStream out) {
  /** Sets PyTorch's threads, and chooses the GPU if there is one. */
  public static ProcessContext open(
      TrainingOptions options, @Nullable Worker worker, PrintStream out) {
    // JavaCPP limits the whole process to a multiple of the Java heap, but tensors are not on the
    // heap. This turns the limit off, and must come before the first use of PyTorch.
    System.setProperty("org.bytedeco.javacpp.maxPhysicalBytes", "0");
    if (options.threads != null) {
      useThreads(options.threads);
    } else if (worker != null) {
      useThreads(worker.threads());
    }
    int gpu = worker == null ? 0 : worker.gpu().orElse(0);
    return new ProcessContext(
        worker, new Device(torch.cuda_is_available() ? "cuda:" + gpu : "cpu"), out);
  }

  private static void useThreads(int threads) {
    torch.set_num_threads(threads); // The optimizer takes the same number.
    openblas.blas_set_num_threads(threads); // PyTorch multiplies matrices with it.
  }

  /** Returns this worker's number, counting from 0. */
  public int rank() {
    return worker == null ? 0 : worker.rank();
  }

  int worldSize() {
    return worker == null ? 1 : worker.worldSize();
  }

  /** Returns the sum of all workers' values. Every worker must call it. */
  double sum(double value) {
    return worker == null ? value : worker.sum(value);
  }

  /** Prints a line, on worker 0 alone. */
  @SuppressWarnings("AnnotateFormatMethod")
  public void print(String format, Object... values) {
    if (rank() == 0) {
      out.println(String.format(Locale.ROOT, format, values));
    }
  }
}
