package dev.descent.internal.cuda;

import dev.descent.DeviceException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;

/** What {@code kernels/Makefile} recorded about the compiled kernels. */
public final class Build {
  private Build() {}

  /** Returns a constant of {@code tuning.cuh}. */
  public static int tuning(String name) {
    return Integer.parseInt(property(name));
  }

  /** Returns one entry, or throws if the jar has no kernels. */
  static String property(String name) {
    Properties properties = new Properties();
    try {
      properties.load(
          new ByteArrayInputStream(Natives.resource("toolkit.properties").orElse(new byte[0])));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    String value = properties.getProperty(name);
    if (value == null) {
      throw new DeviceException(
          "CUDA is not available: this descent-cuda jar is CPU-only. Build it on Linux x86-64 with"
              + " make and nvcc 12.0 or later on the PATH");
    }
    return value;
  }
}
