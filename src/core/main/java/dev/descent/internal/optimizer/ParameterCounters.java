package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.ParameterReport;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.plan.ParameterSquares;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;

/**
 * The numbers that the device keeps for each parameter, in one table of 8-byte words. Reads wait.
 */
final class ParameterCounters implements AutoCloseable {
  /**
   * The step count, whether its gradient caused a skip, and its sums of {@link ParameterSquares}.
   */
  enum Counter {
    STEPS(DType.I64, 1),
    SKIP_CAUSES(DType.F64, 1),
    SQUARES(DType.F64, ParameterSquares.WORDS);

    private final DType type;
    private final int words;

    Counter(DType type, int words) {
      this.words = words;
      this.type = type;
    }
  }

  private final Allocations memory;
  private final Map<Counter, DeviceTensor> tensors = new EnumMap<>(Counter.class);

  /** Starts at zero. */
  ParameterCounters(BackendDevice device, int parameters) {
    memory = new Allocations(device);
    long words = Arrays.stream(Counter.values()).mapToLong(counter -> counter.words).sum();
    DeviceTensor all = memory.allocate(DType.I64, words * parameters);
    long offset = 0;
    for (Counter counter : Counter.values()) {
      long size = (long) counter.words * parameters;
      tensors.put(counter, all.reinterpret(offset * Long.BYTES, counter.type, size));
      offset += size;
    }
  }

  DeviceTensor get(Counter counter) {
    return Objects.requireNonNull(tensors.get(counter));
  }

  /** Returns a counter's words, which for a floating-point one are its bits. */
  long[] read(Counter counter) {
    long[] words = new long[(int) get(counter).size()];
    get(counter).copyTo(0, MemorySegment.ofArray(words));
    return words;
  }

  long stepCount(int parameter) {
    long[] count = new long[1];
    get(Counter.STEPS).copyTo(parameter, MemorySegment.ofArray(count));
    return count[0];
  }

  /** Sets the step counts of the parameters from some index on. */
  void setStepCounts(int first, long... counts) {
    get(Counter.STEPS).copyFrom(first, MemorySegment.ofArray(counts));
  }

  /** Sets every number to zero, and waits. */
  void clear(Backend backend) {
    tensors.values().forEach(tensor -> backend.clear(tensor.span(), 0));
    backend.synchronize();
  }

  /** Returns the names of the parameters whose gradients caused the latest skip. */
  List<String> skipCauses(Bindings parameters) {
    long[] flags = read(Counter.SKIP_CAUSES);
    return IntStream.range(0, flags.length)
        .filter(i -> flags[i] != 0)
        .mapToObj(i -> parameters.get(i).name())
        .toList();
  }

  /** Gives each parameter the numbers at its old index in another table, unless that is -1. */
  void copyFrom(ParameterCounters old, int[] oldIndices) {
    for (Counter counter : Counter.values()) {
      long[] words = old.read(counter);
      long[] moved = new long[oldIndices.length * counter.words];
      for (int i = 0; i < oldIndices.length; i++) {
        if (oldIndices[i] >= 0) {
          System.arraycopy(
              words, oldIndices[i] * counter.words, moved, i * counter.words, counter.words);
        }
      }
      get(counter).copyFrom(0, MemorySegment.ofArray(moved));
    }
  }

  /** Returns the norms of those dense parameters that the latest step updated. */
  List<ParameterReport> reports(Bindings parameters) {
    double[] sums =
        Arrays.stream(read(Counter.SQUARES)).mapToDouble(Double::longBitsToDouble).toArray();
    List<ParameterReport> reports = new ArrayList<>();
    for (int i = 0, at = 0; i < parameters.size(); i++, at += ParameterSquares.WORDS) {
      if (sums[at + ParameterSquares.UPDATED] != 0 && !parameters.isSparse(i)) {
        reports.add(
            new ParameterReport(
                parameters.get(i).name(),
                Math.sqrt(sums[at + ParameterSquares.GRADIENT]),
                Math.sqrt(sums[at + ParameterSquares.WEIGHT]),
                Math.sqrt(sums[at + ParameterSquares.CHANGE])));
      }
    }
    return List.copyOf(reports);
  }

  @Override
  public void close() {
    memory.close();
  }
}
