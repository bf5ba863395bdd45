package dev.descent.distributed;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * JVMs that run the tests' lambdas, one for each rank. They serve all tests, since starting them is
 * the slow part; one that has died is replaced. Each ends when its input does.
 */
final class WorkerProcesses {
  private static final int SIZE = 3;
  private static final String REPLY = "reply ";
  private static final Process[] PROCESSES =
      new Process[SIZE + 1]; // For jobs that name their size.
  private static final int ENVIRONMENT_PORT = freeAddress().getPort();

  /** Work for one JVM. */
  interface Task extends Serializable {
    void run(int rank) throws Exception;
  }

  /** Work for one of some workers that have met. */
  interface Job extends Serializable {
    void run(Worker worker) throws Exception;
  }

  /** The outcome of a JVM that ended in the middle of a task. */
  static final class Died extends RuntimeException {
    Died(Process process) {
      super("Its status was " + process.exitValue() + "; see target/workers.log");
    }
  }

  private WorkerProcesses() {}

  /** Runs a job on so many workers, and fails if it does on any. */
  static void run(int workers, Job job) {
    requireSuccess(attempt(workers, job));
  }

  /** Returns what each worker threw, or null. */
  static List<Throwable> attempt(int workers, Job job) {
    InetSocketAddress address = freeAddress();
    return each(
        workers,
        rank -> {
          try (Worker worker =
              Worker.builder(rank, workers).meetAt(address).timeout(WorkerThreads.PATIENT).join()) {
            job.run(worker);
          }
        });
  }

  /** Runs a task in each of so many JVMs, whose environment describes three workers. */
  static List<Throwable> each(int count, Task task) {
    List<CompletableFuture<Throwable>> outcomes = new ArrayList<>();
    for (int rank = 0; rank < count; rank++) {
      if (PROCESSES[rank] == null || !PROCESSES[rank].isAlive()) {
        PROCESSES[rank] = start(rank);
      }
      Process process = PROCESSES[rank];
      outcomes.add(
          CompletableFuture.supplyAsync(
                  () -> ask(process, task), Thread.ofPlatform().daemon()::start)
              .orTimeout(2 * WorkerThreads.PATIENT.toSeconds(), TimeUnit.SECONDS)
              .whenComplete(
                  (_, stuck) -> {
                    if (stuck != null) {
                      process.destroyForcibly();
                    }
                  }));
    }
    return outcomes.stream().map(CompletableFuture::join).toList();
  }

  static void requireSuccess(List<Throwable> outcomes) {
    AssertionError error = new AssertionError("The workers' outcomes were " + outcomes);
    outcomes.stream().filter(outcome -> outcome != null).forEach(error::addSuppressed);
    if (error.getSuppressed().length > 0) {
      throw error;
    }
  }

  static InetSocketAddress freeAddress() {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return new InetSocketAddress(InetAddress.getLoopbackAddress(), socket.getLocalPort());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Ends this JVM with no clean-up, as a kill does. */
  static void die() {
    Runtime.getRuntime().halt(137);
  }

  public static void main(String[] arguments) throws Exception {
    BufferedReader tasks = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = tasks.readLine(); line != null; line = tasks.readLine()) {
      Throwable outcome = null;
      try {
        ((Task) decode(line)).run(Integer.parseInt(System.getenv("RANK")));
      } catch (Throwable e) {
        outcome = e;
      }
      System.out.println("\n" + REPLY + encode(outcome));
    }
  }

  private static Process start(int rank) {
    ProcessBuilder builder =
        new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "--add-modules=jdk.incubator.vector",
            "--enable-native-access=ALL-UNNAMED",
            "-Xmx64m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            System.getProperty("java.class.path"),
            WorkerProcesses.class.getName());
    builder.environment().put("RANK", Integer.toString(rank));
    builder.environment().put("WORLD_SIZE", Integer.toString(SIZE));
    builder.environment().put("MASTER_ADDR", "127.0.0.1");
    builder.environment().put("DESCENT_SECRET", "of the tests");
    builder.environment().put("MASTER_PORT", Integer.toString(ENVIRONMENT_PORT));
    try {
      return builder.redirectError(Redirect.appendTo(new File("target/workers.log"))).start();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static Throwable ask(Process process, Task task) {
    try {
      process.outputWriter(UTF_8).append(encode(task)).append('\n').flush();
      BufferedReader output = process.inputReader(UTF_8);
      for (String line = output.readLine(); line != null; line = output.readLine()) {
        if (line.startsWith(REPLY)) {
          return (Throwable) decode(line.substring(REPLY.length()));
        }
      }
      return new Died(process.onExit().join());
    } catch (IOException | ClassNotFoundException e) {
      throw new IllegalStateException(e);
    }
  }

  private static String encode(Object value) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    }
    return Base64.getEncoder().encodeToString(bytes.toByteArray());
  }

  private static Object decode(String text) throws IOException, ClassNotFoundException {
    try (var in =
        new ObjectInputStream(new ByteArrayInputStream(Base64.getDecoder().decode(text)))) {
      return in.readObject();
    }
  }
}
