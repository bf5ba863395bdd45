package dev.descent.cli.data;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.descent.cli.Run;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DatasetTest {
  private static final String IMAGES = "train-images-idx3-ubyte";
  private static final String LABELS = "train-labels-idx1-ubyte";
  private static final byte[] FIVE_IMAGES = idx(30, 5, 2, 3);

  @TempDir Path folder;

  @BeforeEach
  void writeGoodFiles() throws IOException {
    write(IMAGES, FIVE_IMAGES);
    write(LABELS, idx(5, 5));
    write("t10k-images-idx3-ubyte", idx(42, 7, 2, 3));
    write("t10k-labels-idx1-ubyte", idx(7, 7));
  }

  @Test
  void theDigitsAreBuiltIn() {
    Dataset digits = Dataset.digits();
    assertThat(digits.train().count()).isEqualTo(1437);
    assertThat(digits.test().count()).isEqualTo(360);
    assertThat(digits.width()).isEqualTo(64);
    assertThat(digits.classes()).isEqualTo(10);
  }

  @ParameterizedTest
  @CsvSource({
    "train-images-idx3-ubyte, 0",
    "train-images-idx3-ubyte, 1",
    "train-images-idx3-ubyte.gz, 0",
    "train-images-idx3-ubyte.gz, 1",
    "train-images-idx3-ubyte.gz, 2",
    "train-images.idx3-ubyte, 0"
  })
  void theContentsSayWhetherAFileIsGzipped(String name, int gzips) throws IOException {
    Files.delete(folder.resolve(IMAGES));
    byte[] file = FIVE_IMAGES;
    for (int i = 0; i < gzips; i++) {
      file = gzip(file);
    }
    write(name, file);
    Dataset data = Dataset.read(folder);
    assertThat(data.train().pixels().toArray(JAVA_BYTE)).isEqualTo(counting(30));
    assertThat(data.width()).isEqualTo(6);
    assertThat(data.classes()).as("a label that only the test has").isEqualTo(7);
  }

  @Test
  void aFileCutAnywhereIsRefused() throws IOException {
    for (byte[] whole : new byte[][] {FIVE_IMAGES, gzip(FIVE_IMAGES)}) {
      for (int length = 0; length < whole.length; length++) {
        write(IMAGES, Arrays.copyOf(whole, length));
        refusedWith(IMAGES, "truncated");
      }
    }
  }

  @Test
  void aWrongChecksumIsRefused() throws IOException {
    byte[] file = gzip(FIVE_IMAGES);
    file[file.length - 6] ^= 1;
    write(IMAGES, file);
    refusedWith(IMAGES, "damaged");
  }

  @Test
  void aHeaderIsNotTrusted() throws IOException {
    write(IMAGES, idx(30, -1, -1, -1));
    refusedWith(IMAGES, "promises 7.92e+28 values");
    write(IMAGES, idx(30, 2_000_000, 30, 30));
    refusedWith(IMAGES, "truncated", "holds 30");
    write(IMAGES, idx(0, 0, 2, 3));
    refusedWith(IMAGES, "it is empty");
    write(IMAGES, idx(31, 5, 2, 3));
    refusedWith(IMAGES, "more than the 30 values");
  }

  @Test
  void anotherKindOfFileIsRefused() throws IOException {
    write(IMAGES, "<html>Not found</html>".getBytes(UTF_8));
    refusedWith(IMAGES, "not an IDX file");
    write(IMAGES, idx(5, 5));
    refusedWith(IMAGES, "as a file of labels does");
    write(LABELS, FIVE_IMAGES);
    refusedWith(LABELS, "6 values for each label");
  }

  @Test
  void filesThatDoNotBelongTogetherAreRefused() throws IOException {
    write(IMAGES, idx(24, 4, 2, 3));
    refusedWith("4 images", "5 labels");
    write(IMAGES, idx(20, 5, 2, 2));
    refusedWith("4 pixels", "have 6");
    write(IMAGES, idx(30, 5, 3, 2));
    refusedWith("shape [3, 2]", "have [2, 3]");
  }

  @Test
  void whatIsMissingIsNamed() throws IOException {
    Run.of("train --data", folder.resolve(IMAGES)).failsWith(1, "is not a folder");
    Files.delete(folder.resolve(LABELS));
    refusedWith("has no " + LABELS);
  }

  @Test
  void shardsAreEqualAndDisjoint() throws IOException {
    Examples train = Dataset.read(folder).train();
    assertThat(train.shard(0, 2).labels().toArray(JAVA_BYTE)).containsExactly(0, 1);
    assertThat(train.shard(1, 2).labels().toArray(JAVA_BYTE)).containsExactly(2, 3);
    assertThat(train.shard(1, 2).pixels().toArray(JAVA_BYTE)).hasSize(12).startsWith(12);
    assertThatIllegalArgumentException().isThrownBy(() -> train.shard(2, 2));
  }

  @Test
  void aCheckpointKnowsItsData() throws IOException {
    String train = "train --device cpu --epochs 1 --hidden 3 --data";
    Path file = folder.resolve("run.safetensors");
    assertThat(Run.of(train, folder, "--checkpoint", file).lines())
        .anyMatch(l -> l.contains("6-3-7"));
    byte[] changed = FIVE_IMAGES.clone();
    changed[20]++;
    write(IMAGES, changed);
    Run.of(train, folder, "--checkpoint", file).failsWith(1, "trained with --data (5 images");
  }

  private void refusedWith(String... phrases) {
    Run.of("train --device cpu --data", folder).failsWith(1, phrases);
  }

  private void write(String name, byte[] contents) throws IOException {
    Files.write(folder.resolve(name), contents);
  }

  private static byte[] idx(int values, int... extents) {
    ByteBuffer file = ByteBuffer.allocate(4 + 4 * extents.length + values);
    file.putInt(0x800 + extents.length);
    Arrays.stream(extents).forEach(file::putInt);
    return file.put(counting(values)).array();
  }

  private static byte[] counting(int size) {
    byte[] values = new byte[size];
    for (int i = 0; i < size; i++) {
      values[i] = (byte) i;
    }
    return values;
  }

  private static byte[] gzip(byte[] contents) throws IOException {
    ByteArrayOutputStream file = new ByteArrayOutputStream();
    try (OutputStream out = new GZIPOutputStream(file)) {
      out.write(contents);
    }
    return file.toByteArray();
  }
}
