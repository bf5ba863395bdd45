package dev.descent.cli.data;

import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;

/** Images of unsigned bytes, each with a label. Immutable. */
public final class Examples {
  private final byte[] pixels;
  private final byte[] labels;

  Examples(byte[] pixels, byte[] labels) {
    this.pixels = pixels;
    this.labels = labels;
  }

  /** Returns the number of images. */
  public int count() {
    return labels.length;
  }

  /** Returns the number of pixels in one image. */
  public int width() {
    return pixels.length / count();
  }

  /** Returns one more than the greatest label. */
  public int classes() {
    return IntStream.range(0, count()).map(i -> Byte.toUnsignedInt(labels[i])).max().orElse(0) + 1;
  }

  /** Returns the images, one after another, read-only. */
  public MemorySegment pixels() {
    return MemorySegment.ofArray(pixels).asReadOnly();
  }

  /** Returns one unsigned byte for each image, read-only. */
  public MemorySegment labels() {
    return MemorySegment.ofArray(labels).asReadOnly();
  }

  /**
   * Returns one worker's share. The remainder is left out, so that all workers take as many steps.
   */
  public Examples shard(int worker, int workers) {
    if (worker < 0 || worker >= workers || workers > count()) {
      throw new IllegalArgumentException(
          "%d examples have no share for worker %d of %d".formatted(count(), worker, workers));
    }
    int from = worker * (count() / workers);
    int to = from + count() / workers;
    return new Examples(
        Arrays.copyOfRange(pixels, from * width(), to * width()),
        Arrays.copyOfRange(labels, from, to));
  }

  /** Returns a checksum, which lets a resumed run verify that it has the same data. */
  public long checksum() {
    CRC32C sum = new CRC32C();
    sum.update(pixels);
    sum.update(labels);
    return sum.getValue();
  }
}
