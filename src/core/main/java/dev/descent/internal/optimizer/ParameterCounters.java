package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.Parameter;
import dev.descent.ParameterReport;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.plan.Squares;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The numbers that the device keeps for each parameter, in one table of 8-byte words. Reads wait.
 */
final class ParameterCounters implements AutoCloseable {
  /** The step count, whether its gradient caused a skip, and its sums of {@link Squares}. */
  enum Column {
    STEPS(DType.I64, 1),
    SKIP_CAUSES(DType.F64, 1),
    SQUARES(DType.F64, Squares.WORDS);

    private final DType type;
    private final int words;

    Column(DType type, int words) {
      this.words = words;
      this.type = type;
    }
  }

  private final Allocations memory;
  private final Map<Column, DeviceTensor> columns = new EnumMap<>(Column.class);

  /** Starts at zero. */
  ParameterCounters(BackendDevice device, int parameters) {
    memory = new Allocations(device);
    long words = Arrays.stream(Column.values()).mapToLong(column -> column.words).sum();
    DeviceTensor all = memory.allocate(DType.I64, words * parameters);
    long offset = 0;
    for (Column column : Column.values()) {
      long size = (long) column.words * parameters;
      columns.put(column, all.reinterpret(offset * Long.BYTES, column.type, size));
      offset += size;
    }
  }

  DeviceTensor get(Column column) {
    return Objects.requireNonNull(columns.get(column));
  }

  /** Returns a column's words, which for a floating-point one are its bits. */
  long[] read(Column column) {
    long[] words = new long[(int) get(column).size()];
    get(column).copyTo(0, MemorySegment.ofArray(words));
    return words;
  }

  /** Gives each parameter the numbers at its old index in another table, unless that is -1. */
  void copyFrom(ParameterCounters old, int[] oldIndices) {
    for (Column column : Column.values()) {
      long[] words = old.read(column);
      long[] moved = new long[oldIndices.length * column.words];
      for (int i = 0; i < oldIndices.length; i++) {
        if (oldIndices[i] >= 0) {
          System.arraycopy(
              words, oldIndices[i] * column.words, moved, i * column.words, column.words);
        }
      }
      get(column).copyFrom(0, MemorySegment.ofArray(moved));
    }
  }

  /** Returns the norms of those parameters that the latest step updated. */
  List<ParameterReport> reports(List<Parameter> parameters) {
    double[] sums =
        Arrays.stream(read(Column.SQUARES)).mapToDouble(Double::longBitsToDouble).toArray();
    List<ParameterReport> reports = new ArrayList<>();
    for (int i = 0, at = 0; i < parameters.size(); i++, at += Squares.WORDS) {
      if (sums[at + Squares.UPDATED] != 0) {
        reports.add(
            new ParameterReport(
                parameters.get(i).name(),
                Math.sqrt(sums[at + Squares.GRADIENT]),
                Math.sqrt(sums[at + Squares.WEIGHT]),
                Math.sqrt(sums[at + Squares.CHANGE])));
      }
    }
    return List.copyOf(reports);
  }

  @Override
  public void close() {
    memory.close();
  }
}
