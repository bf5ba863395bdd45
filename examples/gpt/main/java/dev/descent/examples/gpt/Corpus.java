package dev.descent.examples.gpt;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;
import org.bytedeco.pytorch.Tensor;

/**
 * A file whose bytes are the tokens. Its last tenth is held out of training.
 *
 * <p>A batch has the shape [rows, context + 1]. A row without its last token is the model's input,
 * and without its first token the targets.
 */
final class Corpus {
  private static final long MAX_BYTES = 1L << 30;

  private final byte[] bytes;
  private final int context;
  private final int heldOutStart;

  Corpus(Path file, int context) throws IOException {
    if (!Files.isRegularFile(file) || !Files.isReadable(file)) {
      throw new IOException(file + " is not a file that can be read");
    }
    long size = Files.size(file);
    long minBytes = 10 * (context + 1L); // The held-out tenth must fill a row.
    if (size < minBytes) {
      throw new IOException(
          "%s has %d bytes; a context of %d needs at least %d"
              .formatted(file, size, context, minBytes));
    }
    if (size > MAX_BYTES) {
      throw new IOException(file + " is over the limit of 1 GiB");
    }
    this.context = context;
    bytes = Files.readAllBytes(file);
    heldOutStart = bytes.length - bytes.length / 10;
  }

  /** Returns random rows. They depend on the seed and the step alone, so a run can resume. */
  Tensor trainingBatch(int rows, int seed, int step) {
    SplittableRandom random = new SplittableRandom(((long) seed << 32) + step);
    return batch(random.ints(rows, 0, heldOutStart - context));
  }

  /** Returns rows spread evenly over the held-out part. */
  Tensor heldOutBatch(int rows) {
    long starts = (long) bytes.length - heldOutStart - context;
    return batch(IntStream.range(0, rows).map(row -> heldOutStart + (int) (starts * row / rows)));
  }

  /** Returns the rows that begin at these offsets. */
  Tensor batch(IntStream starts) {
    long[] tokens =
        starts
            .flatMap(start -> IntStream.rangeClosed(start, start + context))
            .mapToLong(i -> Byte.toUnsignedLong(bytes[i]))
            .toArray();
    return Tensor.create(tokens).view(-1, context + 1L);
  }

  /** Tells this text from another. */
  String fingerprint() {
    CRC32C checksum = new CRC32C();
    checksum.update(bytes);
    return "%d bytes with CRC %08x".formatted(bytes.length, checksum.getValue());
  }
}
