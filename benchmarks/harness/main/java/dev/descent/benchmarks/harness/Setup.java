package dev.descent.benchmarks.harness;

import dev.descent.Device;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import jdk.incubator.vector.FloatVector;

/** Where and how cases ran. Results share a table if their setups are equal. */
public record Setup(String description) {
  /** Describes this machine and JVM, with whatever else the times depend on. */
  public static Setup of(Device device, String circumstance) {
    return of(device.toString(), circumstance);
  }

  /** As {@link #of(Device, String)}, for devices in other processes. */
  public static Setup of(String devices, String circumstance) {
    String vectors = FloatVector.SPECIES_PREFERRED.vectorBitSize() + "-bit vectors";
    String java = "Java " + Runtime.version().feature();
    return new Setup(String.join(", ", devices, processor(), vectors, java, circumstance));
  }

  private static String processor() {
    String architecture = System.getProperty("os.arch");
    try (Stream<String> lines = Files.lines(Path.of("/proc/cpuinfo"))) {
      return lines
          .filter(line -> line.startsWith("model name"))
          .map(line -> line.substring(line.indexOf(':') + 1).strip())
          .findFirst()
          .orElse(architecture);
    } catch (IOException notLinux) {
      return architecture;
    }
  }
}
