package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.Map;
import java.util.Objects;

/**
 * The numbers that the device keeps for each parameter, in one table of 8-byte words. Reads wait.
 */
final class ParameterCounters implements AutoCloseable {
  /** As {@link dev.descent.internal.plan.Plan} describes them. */
  enum Column {
    STEPS(DType.I64),
    SKIP_CAUSES(DType.F64);

    private final DType type;

    Column(DType type) {
      this.type = type;
    }
  }

  private final Allocations memory;
  private final Map<Column, DeviceTensor> columns = new EnumMap<>(Column.class);

  /** Starts at zero. */
  ParameterCounters(BackendDevice device, int parameters) {
    memory = new Allocations(device);
    DeviceTensor all = memory.allocate(DType.I64, (long) Column.values().length * parameters);
    long offset = 0;
    for (Column column : Column.values()) {
      columns.put(column, all.reinterpret(offset * Long.BYTES, column.type, parameters));
      offset += parameters;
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
      get(column)
          .copyFrom(
              0,
              MemorySegment.ofArray(
                  Arrays.stream(oldIndices).mapToLong(i -> i < 0 ? 0 : words[i]).toArray()));
    }
  }

  @Override
  public void close() {
    memory.close();
  }
}
