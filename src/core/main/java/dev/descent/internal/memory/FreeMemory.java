package dev.descent.internal.memory;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** How much memory Linux can still give this process: the host's, within its cgroups' limits. */
public final class FreeMemory {
  /** From this size on, asking Linux what is free costs nothing beside the allocation. */
  private static final long WORTH_CHECKING = 64 << 20;

  /** The files of one version of cgroups, and the keys in memory.stat of what it can reclaim. */
  private record Controller(String mount, String limit, String usage, List<String> cache) {}

  private static final Controller V1 =
      new Controller(
          "sys/fs/cgroup/memory",
          "memory.limit_in_bytes",
          "memory.usage_in_bytes",
          List.of("total_inactive_file", "total_active_file"));
  private static final Controller V2 =
      new Controller(
          "sys/fs/cgroup",
          "memory.max",
          "memory.current",
          List.of("inactive_file", "active_file", "slab_reclaimable"));

  /** Version 1 does not say how much of its slab is reclaimable, so all of it counts as that. */
  private static final String KERNEL_USAGE = "memory.kmem.usage_in_bytes";

  private FreeMemory() {}

  /**
   * Ask before allocating: Linux grants more than it has, and kills the process that touches it.
   */
  public static boolean isShortOf(long bytes) {
    return bytes >= WORTH_CHECKING
        && System.getProperty("os.name").equals("Linux")
        && bytes > bytes(Path.of("/"));
  }

  /** Reads {@code proc} and {@code sys} under {@code root}. */
  static long bytes(Path root) {
    // A sandbox may hide this file, and a limit that is unknown refuses nothing.
    List<String> host = lines(root.resolve("proc/meminfo"));
    long free =
        host.stream().anyMatch(line -> line.startsWith("MemAvailable:"))
            ? 1024 * sum(host, List.of("MemAvailable:", "SwapFree:"))
            : Long.MAX_VALUE;
    for (String line : lines(root.resolve("proc/self/cgroup"))) {
      String[] fields = line.split(":", 3);
      if (fields[1].isEmpty() || List.of(fields[1].split(",", -1)).contains("memory")) {
        free = Math.min(free, within(root, fields[1].isEmpty() ? V2 : V1, fields[2]));
      }
    }
    return free;
  }

  /**
   * Checks the cgroup and all its ancestors. Slurm sets the limit on the job's cgroup, and in a
   * container it is on the root.
   */
  private static long within(Path root, Controller controller, String cgroup) {
    Path mount = root.resolve(controller.mount());
    long free = Long.MAX_VALUE;
    for (Path folder = mount.resolve("." + cgroup).normalize();
        folder != null && folder.startsWith(mount);
        folder = folder.getParent()) {
      List<String> limit = lines(folder.resolve(controller.limit()));
      if (!limit.isEmpty() && !limit.getFirst().equals("max")) {
        List<String> stat = lines(folder.resolve("memory.stat"));
        long held =
            stat.isEmpty()
                ? 0
                : number(folder.resolve(controller.usage()))
                    - sum(stat, controller.cache())
                    - number(folder.resolve(KERNEL_USAGE));
        free = Math.min(free, Long.parseLong(limit.getFirst()) - Math.max(0, held));
      }
    }
    return free;
  }

  /** Returns 0 for a file that is absent. */
  private static long number(Path file) {
    return lines(file).stream().mapToLong(Long::parseLong).sum();
  }

  private static long sum(List<String> lines, List<String> keys) {
    return lines.stream()
        .map(line -> line.split(" +", -1))
        .filter(words -> keys.contains(words[0]))
        .mapToLong(words -> Long.parseLong(words[1]))
        .sum();
  }

  private static List<String> lines(Path file) {
    try {
      return Files.isReadable(file) ? Files.readAllLines(file) : List.of();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
