package dev.descent.internal.checkpoint;

import dev.descent.DType;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.zip.CRC32C;

/**
 * A checkpoint ends with a tensor that holds a CRC-32C of the header, and one for each block of the
 * data before it. So any range can be verified alone, and small tensors cost no more than large
 * ones.
 */
final class BlockChecksums {
  /** Part of the format. A block stays in the cache while it is copied, summed and scanned. */
  static final int BYTES = 1 << 18;

  static final String KEY = "checksums";

  private BlockChecksums() {}

  /** Returns the entry of the checksums, which follows {@code dataBytes} of other tensors. */
  static TensorEntry table(long dataBytes) {
    long sums = 1 + Math.ceilDiv(dataBytes, BYTES);
    List<Long> shape = List.of(sums, (long) Integer.BYTES);
    return new TensorEntry(KEY, DType.U8, shape, dataBytes, dataBytes + sums * Integer.BYTES);
  }

  static int checksum(MemorySegment block) {
    CRC32C crc = new CRC32C();
    crc.update(block.asByteBuffer());
    return (int) crc.getValue();
  }
}
