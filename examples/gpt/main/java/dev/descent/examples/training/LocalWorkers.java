package dev.descent.examples.training;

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
import org.jspecify.annotations.Nullable;

/**
 * Makes this process worker 0, and starts the others on this host with the same command line. They
 * end by themselves if this one dies. Nothing restarts them; torchrun and Spark do that.
 */
final class LocalWorkers implements AutoCloseable {
  /** How long a process gets to end by itself. One that hangs is then killed. */
  private static final int EXIT_SECONDS = 3;

  private final List<Process> others = new ArrayList<>();
  private final Worker worker;

  /** The thread that is waiting for the others to join, or null once it has stopped waiting. */
  private @Nullable Thread waiting = Thread.currentThread();

  /** Says which worker has ended before all had joined, if one has. */
  private @Nullable String earlyExit;

  LocalWorkers(int count, Class<?> mainClass, String... args) throws IOException {
    String secret = UUID.randomUUID().toString();
    Worker.Builder builder =
        Worker.builder(0, count)
            .meetAt(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
            .secret(secret);
    try {
      worker =
          builder.join(
              address -> {
                for (int rank = 1; rank < count; rank++) {
                  watch(rank, start(rank, count, address, secret, mainClass, args));
                }
                return address;
              });
    } catch (RuntimeException e) {
      String cause = stopWaiting();
      others.forEach(Process::destroyForcibly);
      throw new IOException(cause == null ? e.getMessage() : cause, e);
    }
    stopWaiting(); // From here on, a worker's death shows as a broken connection.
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

  /** Without this, worker 0 would wait for a dead process until the time-out. */
  private void watch(int rank, Process process) {
    others.add(process);
    var _ = process.onExit().thenRun(() -> interruptWaiting(rank, process.exitValue()));
  }

  private synchronized void interruptWaiting(int rank, int status) {
    if (waiting != null && earlyExit == null) {
      earlyExit = "Worker %d ended with status %d before all had joined".formatted(rank, status);
      waiting.interrupt();
    }
  }

  private synchronized @Nullable String stopWaiting() {
    waiting = null;
    if (earlyExit != null) {
      Thread.interrupted(); // Clears the interrupt that reported it.
    }
    return earlyExit;
  }

  private static Process start(
      int rank,
      int count,
      InetSocketAddress master,
      String secret,
      Class<?> mainClass,
      String... args) {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), mainClass.getName()));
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
