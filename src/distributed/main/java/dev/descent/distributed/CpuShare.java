package dev.descent.distributed;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.distributed.internal.transport.ControlChannel;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** Splits a host's processors among the workers that may run on the same ones. */
final class CpuShare {
  private CpuShare() {}

  /** Returns this worker's number of threads. Collective. */
  static int threads(ControlChannel control) {
    byte[] own = describeProcessors().getBytes(UTF_8);
    long sharing =
        control.gather("join", () -> own).stream().filter(one -> Arrays.equals(one, own)).count();
    return (int) Math.max(1, Runtime.getRuntime().availableProcessors() / sharing);
  }

  /** Names the running kernel, the container, and the processors that Slurm or taskset allows. */
  private static String describeProcessors() {
    try {
      return Files.readString(Path.of("/proc/sys/kernel/random/boot_id"))
          + Files.readString(Path.of("/proc/sys/kernel/hostname"))
          + Files.readAllLines(Path.of("/proc/self/status")).stream()
              .filter(line -> line.startsWith("Cpus_allowed_list"))
              .toList();
    } catch (IOException notLinux) {
      return "";
    }
  }
}
