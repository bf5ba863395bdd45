package dev.descent.distributed.internal.sharding;

import dev.descent.Tensor;
import dev.descent.internal.device.DeviceTensor;
import java.lang.foreign.MemorySegment;
import java.util.zip.CRC32C;

/** Shows whether a gradient on the CPU has changed, whatever wrote it. */
final class GradientChecksum {
  private static final int BLOCK_BYTES = 1 << 16;

  private GradientChecksum() {}

  static int of(Tensor gradient) {
    MemorySegment memory = DeviceTensor.spanOf(gradient).memory();
    // A segment over an array of floats has no ByteBuffer, so its blocks are copied.
    MemorySegment copy = MemorySegment.ofArray(new byte[memory.isNative() ? 0 : BLOCK_BYTES]);
    CRC32C checksum = new CRC32C();
    for (long done = 0; done < memory.byteSize(); done += BLOCK_BYTES) {
      MemorySegment block = memory.asSlice(done, Math.min(BLOCK_BYTES, memory.byteSize() - done));
      if (!block.isNative()) {
        block = copy.asSlice(0, block.byteSize()).copyFrom(block);
      }
      checksum.update(block.asByteBuffer());
    }
    return (int) checksum.getValue();
  }
}
