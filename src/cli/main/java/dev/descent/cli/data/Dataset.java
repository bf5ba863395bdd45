package dev.descent.cli.data;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.stream.Stream;

/** Examples to train on, and others to test on. */
public record Dataset(Examples train, Examples test) {
  private static final String IMAGES = "-images-idx3-ubyte";

  private interface IdxSource {
    Idx read(String name) throws IOException;
  }

  /** Checks that the two parts fit one model. */
  public Dataset {
    if (train.width() != test.width()) {
      throw new IllegalArgumentException(
          "The training images have %d pixels each, but the test images have %d"
              .formatted(train.width(), test.width()));
    }
  }

  /**
   * Returns the built-in 8 x 8 handwritten digits, which E. Alpaydin and C. Kaynak collected and
   * labelled (UCI Machine Learning Repository).
   */
  public static Dataset digits() {
    try {
      return read(
          name -> {
            try (InputStream in = Dataset.class.getResourceAsStream("digits/" + name + ".gz")) {
              return Idx.read(Objects.requireNonNull(in, name));
            }
          });
    } catch (IOException e) {
      throw new UncheckedIOException("The built-in digits cannot be read", e);
    }
  }

  /**
   * Reads the four IDX files in a folder, under MNIST's names, gzipped or not.
   *
   * @throws IOException with a message that names the file and what is wrong with it
   */
  public static Dataset read(Path folder) throws IOException {
    if (!Files.isDirectory(folder)) {
      throw new IOException(folder + " is not a folder; name the one that holds the IDX files");
    }
    return read(name -> readFile(find(folder, name)));
  }

  /** Returns the number of pixels in one image. */
  public int width() {
    return train.width();
  }

  /** Returns one more than the greatest label. */
  public int classes() {
    return Math.max(train.classes(), test.classes());
  }

  private static Dataset read(IdxSource source) throws IOException {
    Idx train = source.read("train" + IMAGES);
    Idx test = source.read("t10k" + IMAGES);
    Dataset dataset = new Dataset(examples(source, "train", train), examples(source, "t10k", test));
    if (!train.shape().equals(test.shape())) {
      throw new IOException(
          "The training images have the shape %s, but the test images have %s"
              .formatted(train.shape(), test.shape()));
    }
    return dataset;
  }

  private static Examples examples(IdxSource source, String part, Idx images) throws IOException {
    String labelFile = part + "-labels-idx1-ubyte";
    String imageFile = part + IMAGES;
    Idx labels = source.read(labelFile);
    if (labels.width() != 1) {
      throw new IOException(
          "%s has %d values for each label; it must have 1".formatted(labelFile, labels.width()));
    }
    if (images.width() == 1) {
      throw new IOException(imageFile + " has one value for each image, as a file of labels does");
    }
    if (images.count() != labels.count()) {
      throw new IOException(
          "%s has %,d images, but %s has %,d labels"
              .formatted(imageFile, images.count(), labelFile, labels.count()));
    }
    return new Examples(images.values(), labels.values());
  }

  /** MNIST's archives store the name with a dot before "idx", and some tools unpack it so. */
  private static Path find(Path folder, String name) throws IOException {
    return Stream.of(name, name.replace("-idx", ".idx"))
        .flatMap(spelling -> Stream.of(spelling, spelling + ".gz"))
        .map(folder::resolve)
        .filter(Files::isRegularFile)
        .findFirst()
        .orElseThrow(() -> new IOException("%s has no %2$s or %2$s.gz".formatted(folder, name)));
  }

  private static Idx readFile(Path file) throws IOException {
    try (InputStream in = new FileInputStream(file.toFile())) {
      return Idx.read(in);
    } catch (IOException e) {
      throw new IOException("Cannot read " + file + ": " + e.getMessage(), e);
    }
  }
}
