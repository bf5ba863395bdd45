package dev.descent.examples.gpt;

import static java.util.concurrent.TimeUnit.SECONDS;

import dev.descent.distributed.Worker;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/**
 * Makes this process worker 0, and starts the others on this host with the same command line. They
 * end by themselves if this one dies. Nothing restarts them; torchrun and Spark do that.
 */
final class LocalWorkers implements AutoCloseable {
  /** How long a process gets to end by itself. One that hangs is then killed. */
  private static final int EXIT_SECONDS = 3;

  private final List<Process> others = new ArrayList<>();
  private final Worker worker;

  LocalWorkers(int count, String... args) {
    String secret = UUID.randomUUID().toString();
    worker =
        Worker.builder(0, count)
            .meetAt(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .secret(secret)
            .join(
                address -> {
                  for (int rank = 1; rank < count; rank++) {
                    others.add(start(rank, count, address, secret, args));
                  }
                  return address;
                });
  }

  Worker worker() {
    return worker;
  }

  @Override
  public void close() {
    try {
      worker.close();
    } finally {
      for (Process process : others) {
        process.onExit().completeOnTimeout(process, EXIT_SECONDS, SECONDS).join().destroyForcibly();
      }
    }
  }

  private static Process start(
      int rank, int count, InetSocketAddress master, String secret, String... args) {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), Main.class.getName()));
    command.addAll(List.of(args));
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .redirectOutput(ProcessBuilder.Redirect.DISCARD)
            .redirectError(ProcessBuilder.Redirect.INHERIT);
    builder
        .environment()
        .putAll(
            Map.of(
                "RANK", Integer.toString(rank),
                "LOCAL_RANK", Integer.toString(rank),
                "WORLD_SIZE", Integer.toString(count),
                "MASTER_ADDR", master.getAddress().getHostAddress(),
                "MASTER_PORT", Integer.toString(master.getPort()),
                "DESCENT_SECRET", secret));
    try {
      return builder.start();
    } catch (IOException e) {
      throw new UncheckedIOException("Cannot start worker " + rank + ": " + e.getMessage(), e);
    }
  }
}
