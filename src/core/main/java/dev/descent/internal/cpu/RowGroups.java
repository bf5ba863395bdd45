package dev.descent.internal.cpu;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** Groups the positions in a vector of row indices by row, in linear time. */
final class RowGroups {
  static final int NONE = -1;

  /** An open hash table of group numbers, at most half full. */
  private final int[] table;

  private final int[] rows;
  private final int[] firstPositions;
  private final int[] lastPositions;
  private final int[] nextPositions;
  private int size;

  RowGroups(int capacity) {
    table = new int[tableSize(capacity)];
    rows = new int[capacity];
    firstPositions = new int[capacity];
    lastPositions = new int[capacity];
    nextPositions = new int[capacity];
  }

  /** Groups the indices, or returns false if one is not in 0 to {@code limit} − 1. */
  boolean group(Span indices, long limit) {
    int count = (int) indices.size();
    int mask = tableSize(count) - 1;
    int shift = Integer.numberOfLeadingZeros(mask);
    MemorySegment memory = indices.memory();
    boolean wide = indices.type() == DType.I64;
    Arrays.fill(table, 0, mask + 1, NONE);
    size = 0;
    for (int position = 0; position < count; position++) {
      long row =
          wide
              ? memory.getAtIndex(JAVA_LONG_UNALIGNED, position)
              : memory.getAtIndex(JAVA_INT_UNALIGNED, position);
      if (row < 0 || row >= limit) {
        return false;
      }
      int bucket = ((int) row * 0x9e3779b9) >>> shift;
      while (table[bucket] != NONE && rows[table[bucket]] != row) {
        bucket = (bucket + 1) & mask;
      }
      append(bucket, (int) row, position);
    }
    return true;
  }

  /** Returns the number of distinct rows. */
  int size() {
    return size;
  }

  /** Returns each group's row. */
  int[] rows() {
    return rows;
  }

  int firstPosition(int group) {
    return firstPositions[group];
  }

  /** Returns the next position with the same row, or {@link #NONE}. */
  int nextPosition(int position) {
    return nextPositions[position];
  }

  static long bytes(int capacity) {
    return Integer.BYTES * (tableSize(capacity) + 4L * capacity);
  }

  private void append(int bucket, int row, int position) {
    int group = table[bucket];
    if (group == NONE) {
      group = size++;
      table[bucket] = group;
      rows[group] = row;
      firstPositions[group] = position;
    } else {
      nextPositions[lastPositions[group]] = position;
    }
    lastPositions[group] = position;
    nextPositions[position] = NONE;
  }

  private static int tableSize(int count) {
    return 4 * Integer.highestOneBit(Math.max(count, 1));
  }
}
