package dev.descent.benchmarks.sharded;

import dev.descent.benchmarks.harness.Remote;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Timing;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The processes of one side, each with one thread, which meet on loopback. */
final class WorkerGroup implements AutoCloseable {
  private final List<Remote> workers = new ArrayList<>();
  private final Path store = Files.createTempFile("descent-benchmark", ".store");

  WorkerGroup(List<String> command, int size, Map<String, String> variables) throws IOException {
    Map<String, String> environment = new HashMap<>(variables);
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      environment.put("MASTER_ADDR", "127.0.0.1");
      environment.put("MASTER_PORT", String.valueOf(free.getLocalPort()));
    }
    environment.put("WORLD_SIZE", String.valueOf(size));
    environment.put("GLOO_SOCKET_IFNAME", "lo");
    environment.put("STORE_FILE", store.toString());
    environment.put("OMP_NUM_THREADS", "1");
    environment.put("OPENBLAS_NUM_THREADS", "1");
    for (int rank = 0; rank < size; rank++) {
      environment.put("RANK", String.valueOf(rank));
      workers.add(new Remote(command, environment));
    }
  }

  /** Returns the next answer of each worker, by rank. */
  <T> List<T> receive(Class<T> type) throws IOException {
    List<T> answers = new ArrayList<>();
    for (Remote worker : workers) {
      answers.add(worker.receive(type, Remote.TIMEOUT_SECONDS));
    }
    return answers;
  }

  <T> List<T> ask(Object request, Class<T> type) throws IOException {
    for (Remote worker : workers) {
      worker.send(request);
    }
    return receive(type);
  }

  /** Asks for one call at a time, since all must make the same number. The slowest one counts. */
  Timer timer(String path) {
    return Timer.ofSamples(
        () -> {
          try {
            List<Timing> timings = ask(Remote.timeRequest(path, 0), Timing.class);
            return Collections.max(timings, Comparator.comparingDouble(Timing::millis));
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
  }

  /** Waits for workers that run to their own end, and returns what the first one printed. */
  String output() throws IOException {
    return workers.getFirst().output();
  }

  @Override
  public void close() throws IOException {
    workers.forEach(Remote::close);
    Files.deleteIfExists(store);
  }
}
