package dev.descent.examples.training;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.SplittableRandom;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;
import org.bytedeco.pytorch.Tensor;

/**
 * A text's tokens. The last tenth is held out of training.
 *
 * <p>A batch has the shape [rows, context + 1]. A row without its last token is the model's input,
 * and without its first token the targets.
 */
public final class Corpus {
  private final IntUnaryOperator tokens;
  private final int length;
  private final int context;
  private final int heldOutStart;
  private final String fingerprint;

  /**
   * Takes the tokens that were made of a text.
   *
   * @param tokens gives the token at each position from 0 to {@code length}
   */
  public Corpus(byte[] text, IntUnaryOperator tokens, int length, int context) {
    if (context > longestContext(length)) {
      throw new IllegalArgumentException(
          "The text has %d tokens; a context of %d needs at least %d"
              .formatted(length, context, 10 * (context + 1L)));
    }
    this.tokens = tokens;
    this.length = length;
    this.context = context;
    heldOutStart = length - length / 10;
    CRC32C checksum = new CRC32C();
    checksum.update(text);
    fingerprint = "%d bytes with CRC %08x".formatted(text.length, checksum.getValue());
  }

  /** Reads a file of up to 1 GiB, whose bytes are the tokens. */
  public static Corpus ofBytes(Path file, int context) throws IOException {
    byte[] text = read(file, 1024);
    return new Corpus(text, i -> Byte.toUnsignedInt(text[i]), text.length, context);
  }

  /** Returns a file's bytes, or throws an exception that says why it cannot. */
  public static byte[] read(Path file, int maxMebibytes) throws IOException {
    if (!Files.isRegularFile(file) || !Files.isReadable(file)) {
      throw new IOException(file + " is not a file that can be read");
    }
    if (Files.size(file) > (long) maxMebibytes << 20) {
      throw new IOException("%s is over the limit of %d MiB".formatted(file, maxMebibytes));
    }
    return Files.readAllBytes(file);
  }

  /** Returns the longest context for which the held-out tenth of so many tokens fills a row. */
  public static int longestContext(int length) {
    return length / 10 - 1;
  }

  /** Returns the number of input tokens in a row. */
  public int context() {
    return context;
  }

  /** Returns random rows. They depend on the seed and the step alone, so a run can resume. */
  Tensor trainingBatch(int rows, int seed, int step) {
    SplittableRandom random = new SplittableRandom(((long) seed << 32) + step);
    return batch(random.ints(rows, 0, heldOutStart - context));
  }

  /** Returns rows spread evenly over the held-out part. */
  Tensor heldOutBatch(int rows) {
    long starts = (long) length - heldOutStart - context;
    return batch(IntStream.range(0, rows).map(row -> heldOutStart + (int) (starts * row / rows)));
  }

  /** Returns the rows that begin at these offsets. */
  public Tensor batch(IntStream starts) {
    IntStream positions = starts.flatMap(start -> IntStream.rangeClosed(start, start + context));
    return Tensor.create(positions.map(tokens).asLongStream().toArray()).view(-1, context + 1L);
  }

  /** Tells this text from another. */
  String fingerprint() {
    return fingerprint;
  }
}
