package dev.descent.benchmarks.harness;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;

/** A child process that answers each line of JSON with one line. */
public final class Remote implements AutoCloseable {
  /** How long an ordinary answer may take. */
  public static final int TIMEOUT_SECONDS = 600;

  private final Process process;

  /** Starts a command, with further variables in its environment. */
  public Remote(List<String> command, Map<String, String> variables) throws IOException {
    ProcessBuilder builder = new ProcessBuilder(command);
    builder.environment().putAll(variables);
    process = builder.redirectError(ProcessBuilder.Redirect.INHERIT).start();
  }

  /** Returns the command for a JVM with this one's flags and class path. */
  public static List<String> java(Class<?> main, String... arguments) {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    command.addAll(List.of(arguments));
    return command;
  }

  /** The child's end, in Java: prints a first answer, and then answers each request. */
  public static void serve(Object first, Function<JsonNode, Object> answer) throws IOException {
    System.out.println(Report.JSON.writeValueAsString(first));
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      System.out.println(Report.JSON.writeValueAsString(answer.apply(Report.JSON.readTree(line))));
    }
  }

  /** Returns the request to time a path for so long, or for one call. */
  public static Object timeRequest(String path, double seconds) {
    return Map.of("call", "time", "path", path, "seconds", seconds);
  }

  /** Returns a timer that has the process time one of its paths. */
  public Timer timer(String path) {
    return seconds -> {
      try {
        send(timeRequest(path, seconds));
        return receive(Timing.class, TIMEOUT_SECONDS);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    };
  }

  /** Sends a request, and does not wait for the answer. */
  public void send(Object request) throws IOException {
    Writer requests = process.outputWriter(UTF_8);
    requests.write(Report.JSON.writeValueAsString(request) + "\n");
    requests.flush();
  }

  /** Returns the next answer. A process that gives none in time is ended. */
  public <T> T receive(Class<T> type, int seconds) throws IOException {
    FutureTask<String> reading = new FutureTask<>(process.inputReader(UTF_8)::readLine);
    Thread.ofPlatform().daemon().start(reading);
    String line;
    try {
      line = reading.get(seconds, SECONDS);
    } catch (TimeoutException | ExecutionException | InterruptedException e) {
      close();
      throw new IOException("no answer within " + seconds + " s", e);
    }
    if (line == null) {
      throw new IOException("its process ended with " + process.onExit().join().exitValue());
    }
    JsonNode answer = Report.JSON.readTree(line);
    if (answer.has("error")) {
      throw new IOException(answer.get("error").asText());
    }
    return Report.JSON.treeToValue(answer, type);
  }

  /** Waits for a process that runs to its own end, and returns what it printed. */
  public String output() throws IOException {
    String printed = process.inputReader(UTF_8).readAllAsString();
    if (process.onExit().join().exitValue() != 0) {
      throw new IOException("its process ended with " + process.exitValue());
    }
    return printed;
  }

  boolean isAlive() {
    return process.isAlive();
  }

  /** Ends the process, and any that it has started. */
  @Override
  public void close() {
    List<ProcessHandle> descendants = process.descendants().toList();
    process.destroyForcibly();
    descendants.forEach(ProcessHandle::destroyForcibly);
    process.onExit().join();
  }
}
