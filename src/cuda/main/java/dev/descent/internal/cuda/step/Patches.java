package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.Structs;
import java.util.BitSet;

/** Sends words that the host has changed to the device's tables, in stream order. See patch.cu. */
final class Patches {
  private static final int PER_LAUNCH = Structs.PATCH_ARGS.lengthOf("words");

  /** One word in each row of a table, with the values that the device should have. */
  static final class WordColumn {
    private final long address;
    private final long rowBytes;
    private final long[] words;
    private final BitSet changed = new BitSet();

    WordColumn(long address, long rowBytes, long[] words) {
      this.address = address;
      this.rowBytes = rowBytes;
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
    launch = cuda.kernel("patch", "patch").newLaunch(Structs.PATCH_ARGS);
  }

  /** Sends the changes of some columns. If a launch fails, they are all still due. */
  void send(WordColumn[] columns, long stream) {
    count = 0;
    for (WordColumn column : columns) {
      BitSet changed = column.changed;
      for (int row = changed.nextSetBit(0); row >= 0; row = changed.nextSetBit(row + 1)) {
        add(column.address + row * column.rowBytes, column.words[row], stream);
      }
    }
    flush(stream);
    for (WordColumn column : columns) {
      column.changed.clear();
    }
  }

  private void add(long address, long word, long stream) {
    launch.arguments().set("addresses", count, address).set("words", count, word);
    if (++count == PER_LAUNCH) {
      flush(stream);
    }
  }

  private void flush(long stream) {
    if (count > 0) {
      launch.arguments().set("count", count);
      launch.run(1, PER_LAUNCH, stream);
      count = 0;
    }
  }
}
