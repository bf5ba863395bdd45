package dev.descent.benchmarks.harness;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Peers in one long-lived Python process, which runs {@code peers/server.py}. */
public final class PythonPeer implements AutoCloseable {
  /**
   * By default glibc maps each large temporary afresh, and its page faults cost more than its
   * arithmetic. These keep freed memory, on huge pages, as a tuned PyTorch host would.
   */
  private static final String MALLOC_SETTINGS =
      "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x4000000000:glibc.malloc.hugetlb=1";

  /** The environment that a peer runs in. */
  public static final Map<String, String> VARIABLES =
      Map.of(
          "GLIBC_TUNABLES",
          System.getenv().getOrDefault("GLIBC_TUNABLES", MALLOC_SETTINGS),
          "KMP_BLOCKTIME",
          System.getenv().getOrDefault("KMP_BLOCKTIME", "20"));

  /** The argument that tells a fresh process to leave out what spoiled the last one. */
  private static final String RESTARTED = "restarted";

  private final List<String> command;
  private String about = "no peer";
  private @Nullable Remote remote;

  /** Starts nothing: until {@link #start} succeeds, no case gets a side from this peer. */
  PythonPeer(List<String> command) {
    this.command = command;
  }

  /** Returns the command that runs a script of the benchmarks' folder. */
  public static List<String> command(String script, List<String> arguments) {
    String python = System.getenv().getOrDefault("PYTHON", "python3");
    Stream<String> start = Stream.of(python, Runner.FOLDER.resolve(script).toString());
    return Stream.concat(start, arguments.stream()).toList();
  }

  void start() throws IOException {
    Remote started = new Remote(command, VARIABLES);
    about = "beside " + started.receive(String.class, Remote.TIMEOUT_SECONDS);
    remote = started;
  }

  /** Names the libraries and their versions. */
  public String about() {
    return about;
  }

  /**
   * Frees the previous case, and starts the process again if that case ended it.
   *
   * @param trim whether the freed pages go back to the system, or stay for a similar case
   */
  public void release(boolean trim) throws IOException {
    if (remote != null && !remote.isAlive()) {
      start();
    }
    if (remote != null) {
      remote.send(Map.of("call", "release", "trim", trim));
      remote.receive(Object.class, Remote.TIMEOUT_SECONDS);
    }
  }

  /** Sets a case up, and returns a warm side for each of the peer's paths. */
  public List<Side> prepare(Map<String, ?> arguments) throws IOException {
    return prepare(arguments, Remote.TIMEOUT_SECONDS);
  }

  /**
   * As {@link #prepare(Map)}. A peer that fails, or takes longer than this, gives no sides. One
   * that asks for a restart gets a fresh process, and the case once more.
   */
  public List<Side> prepare(Map<String, ?> arguments, int seconds) throws IOException {
    release(false);
    Remote running = remote;
    if (running == null) {
      return List.of();
    }
    Map<String, Object> request = new HashMap<>(arguments);
    request.put("call", "prepare");
    try {
      running.send(request);
      JsonNode answer = running.receive(JsonNode.class, seconds);
      if (answer.has("restart") && !arguments.containsKey(RESTARTED)) {
        System.err.println("The peer starts afresh: " + answer.get("restart").asText());
        running.close();
        Map<String, Object> again = new HashMap<>(arguments);
        again.put(RESTARTED, true);
        return prepare(again, seconds);
      }
      return Stream.of(Report.JSON.treeToValue(answer, String[].class))
          .map(path -> new Side(Side.Role.PEER, path, running.timer(path)))
          .toList();
    } catch (IOException e) {
      System.err.println("A peer has no time for the next case: " + e.getMessage());
      return List.of();
    }
  }

  /** Returns an entry of one of the peer's dictionaries, once it has prepared a case. */
  public <T> T read(String dictionary, String key, Class<T> type) throws IOException {
    Remote running = Objects.requireNonNull(remote);
    running.send(Map.of("call", "entry", "name", dictionary, "key", key));
    return running.receive(type, Remote.TIMEOUT_SECONDS);
  }

  @Override
  public void close() {
    if (remote != null) {
      remote.close();
    }
  }
}
