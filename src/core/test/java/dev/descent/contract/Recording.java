package dev.descent.contract;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Objects;
import java.util.Properties;

/** What the scripts in {@code test/python} saw PyTorch and optax do. */
final class Recording {
  private static final Properties LINES = new Properties();

  static {
    for (String file : List.of("trajectories.properties", "optax.properties")) {
      try (InputStream in = Recording.class.getResourceAsStream(file)) {
        LINES.load(in);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  private Recording() {}

  static float[] floats(String key) {
    String[] words = Objects.requireNonNull(LINES.getProperty(key), key).split(" ", -1);
    float[] values = new float[words.length];
    for (int i = 0; i < words.length; i++) {
      values[i] = Float.parseFloat(words[i]);
    }
    return values;
  }
}
