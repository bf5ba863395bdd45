package dev.descent.internal.cuda.step;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import java.util.BitSet;

/** Sends words that the host has changed to the device's tables, in stream order. See patch.cu. */
final class Patches {
  private static final int PER_LAUNCH = 255;

  /** One word in each row of a table, with the values that the device should have. */
  static final class Column {
    private final long address;
    private final int rowWords;
    private final long[] words;
    private final BitSet changed = new BitSet();

    Column(long address, int rowWords, long[] words) {
      this.address = address;
      this.rowWords = rowWords;
      this.words = words;
    }

    void set(int row, long word) {
      if (words[row] != word) {
        words[row] = word;
        changed.set(row);
      }
    }

    void changeAll() {
      changed.set(0, words.length);
    }

    boolean hasChanges() {
      return !changed.isEmpty();
    }
  }

  private final Launch launch;
  private int count;

  Patches(CudaBackend cuda) {
    launch = cuda.kernel("patch", "patch").newLaunch(Long.BYTES * (1 + 2L * PER_LAUNCH));
  }

  /** Sends the changes of some columns. If a launch fails, they are all still due. */
  void send(Column[] columns, long stream) {
    count = 0;
    for (Column column : columns) {
      BitSet changed = column.changed;
      for (int row = changed.nextSetBit(0); row >= 0; row = changed.nextSetBit(row + 1)) {
        add(column.address + (long) row * column.rowWords * Long.BYTES, column.words[row], stream);
      }
    }
    flush(stream);
    for (Column column : columns) {
      column.changed.clear();
    }
  }

  private void add(long address, long word, long stream) {
    launch.arguments().setAtIndex(JAVA_LONG, 1 + 2L * count, address);
    launch.arguments().setAtIndex(JAVA_LONG, 2 + 2L * count, word);
    if (++count == PER_LAUNCH) {
      flush(stream);
    }
  }

  private void flush(long stream) {
    if (count > 0) {
      launch.arguments().set(JAVA_LONG, 0, count);
      launch.run(1, PER_LAUNCH, stream);
      count = 0;
    }
  }
}
