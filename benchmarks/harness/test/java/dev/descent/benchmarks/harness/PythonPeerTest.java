package dev.descent.benchmarks.harness;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class PythonPeerTest {
  /** Speaks as {@code server.py} does, and names its process as its one path. */
  static final class Server {
    private Server() {}

    static void main() throws IOException {
      Remote.serve(
          "a peer",
          request ->
              request.has("spoils") && (request.has("always") || !request.has("restarted"))
                  ? Map.of("restart", "a capture failed")
                  : List.of(String.valueOf(ProcessHandle.current().pid())));
    }
  }

  @Test
  void aCaseThatSpoilsItsProcessIsPreparedOnceMoreInAFreshOne() throws IOException {
    try (PythonPeer peer = new PythonPeer(Remote.java(Server.class))) {
      peer.start();
      long first = process(peer.prepare(Map.of()));
      assertThat(process(peer.prepare(Map.of()))).isEqualTo(first);
      long second = process(peer.prepare(Map.of("spoils", true)));
      assertThat(ProcessHandle.of(first)).isEmpty();
      assertThat(process(peer.prepare(Map.of()))).isEqualTo(second).isNotEqualTo(first);
      assertThat(peer.prepare(Map.of("spoils", true, "always", true))).isEmpty();
    }
  }

  private static long process(List<Side> sides) {
    assertThat(sides).hasSize(1);
    return Long.parseLong(sides.getFirst().name());
  }
}
