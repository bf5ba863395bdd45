package dev.descent.internal.memory;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FreeMemoryTest {
  @TempDir Path root;

  @BeforeEach
  void describeTheHost() throws IOException {
    write("proc/meminfo", "MemTotal:   100 kB\nMemAvailable:   7 kB\nSwapFree: 3 kB\n");
  }

  @Test
  void withoutALimitItIsTheHosts() throws IOException {
    assertThat(FreeMemory.bytes(root)).isEqualTo(10_240);
    write("proc/self/cgroup", "0::/\n");
    write("sys/fs/cgroup/memory.max", "max\n");
    write("sys/fs/cgroup/memory.current", "9000\n");
    assertThat(FreeMemory.bytes(root)).isEqualTo(10_240);
  }

  @Test
  void anAncestorsLimitCountsAndItsPageCacheIsFree() throws IOException {
    write("proc/self/cgroup", "0::/job/task\n");
    write("sys/fs/cgroup/job/memory.max", "5000\n");
    write("sys/fs/cgroup/job/memory.current", "4500\n");
    write("sys/fs/cgroup/job/memory.stat", "anon 1500\ninactive_file 2000\nactive_file 1000\n");
    assertThat(FreeMemory.bytes(root)).isEqualTo(3500);
  }

  @Test
  void aContainerOnCgroupsV1SeesItsLimitAtTheTop() throws IOException {
    write("proc/self/cgroup", "3:cpu,cpuacct:/docker/abc\n2:memory:/docker/abc\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "4500\n");
    write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 100\n");
    assertThat(FreeMemory.bytes(root)).isEqualTo(600);
  }

  @Test
  void whatIsHiddenLimitsNothing() throws IOException {
    write("proc/meminfo", "MemTotal:   100 kB\nSwapFree: 0 kB\n");
    assertThat(FreeMemory.bytes(root)).isEqualTo(Long.MAX_VALUE);
    Files.delete(root.resolve("proc/meminfo"));
    assertThat(FreeMemory.bytes(root)).isEqualTo(Long.MAX_VALUE);
    write("proc/self/cgroup", "0::/\n");
    write("sys/fs/cgroup/memory.max", "5000\n");
    write("sys/fs/cgroup/memory.current", "4990\n"); // Without memory.stat, it may all be cache.
    assertThat(FreeMemory.bytes(root)).isEqualTo(5000);
  }

  @Test
  void reclaimableSlabIsFree() throws IOException {
    write("proc/self/cgroup", "0::/\n");
    write("sys/fs/cgroup/memory.max", "5000\n");
    write("sys/fs/cgroup/memory.current", "4990\n");
    write("sys/fs/cgroup/memory.stat", "slab_reclaimable 4000\nslab_unreclaimable 90\n");
    assertThat(FreeMemory.bytes(root)).isEqualTo(4010);
    write("proc/self/cgroup", "2:memory:/\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "4990\n");
    write("sys/fs/cgroup/memory/memory.kmem.usage_in_bytes", "3000\n");
    write("sys/fs/cgroup/memory/memory.stat", "total_inactive_file 0\n");
    assertThat(FreeMemory.bytes(root)).isEqualTo(3010);
  }

  private void write(String file, String text) throws IOException {
    Files.createDirectories(root.resolve(file).getParent());
    Files.writeString(root.resolve(file), text);
  }
}
