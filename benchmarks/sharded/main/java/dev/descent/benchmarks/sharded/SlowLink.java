package dev.descent.benchmarks.sharded;

import dev.descent.benchmarks.harness.Remote;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The loopback of a new network namespace, whose rate can be limited without privileges. */
final class SlowLink implements AutoCloseable {
  /** The namespace lasts as long as this process. */
  private final Remote owner;

  private final String pid;

  SlowLink() throws IOException {
    String script = "ip link set lo up; echo $$; exec cat";
    owner =
        new Remote(List.of("unshare", "--net", "--map-root-user", "sh", "-ec", script), Map.of());
    pid = owner.receive(String.class, Remote.TIMEOUT_SECONDS);
  }

  /** Returns a command that runs another inside the namespace. */
  List<String> inside(List<String> command) {
    Stream<String> enter =
        Stream.of("nsenter", "--target", pid, "--user", "--net", "--preserve-credentials");
    return Stream.concat(enter, command.stream()).toList();
  }

  void limit(long bitsPerSecond) throws IOException {
    String script =
        "tc qdisc replace dev lo root tbf rate " + bitsPerSecond + " burst 1mb latency 1s";
    try (Remote tc = new Remote(inside(List.of("sh", "-ec", script)), Map.of())) {
      String _ = tc.output();
    }
  }

  @Override
  public void close() {
    owner.close();
  }
}
