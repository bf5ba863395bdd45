package dev.descent.distributed.internal.nccl;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class NodesTest {
  /** Each letter is a worker's host, and each worker owns one bf16 element. */
  @ParameterizedTest
  @CsvSource({
    "aaaa, false, 0, 12",
    "abcd, false, 24, 48",
    "aab, true, 8, 16",
    "aaaabbbb, true, 64, 56",
    "abababababababab, true, 256, 120"
  })
  void countsTheBytesBetweenHosts(String hosts, boolean canCombine, long direct, long ring) {
    Nodes nodes = new Nodes(List.of(hosts.split("", hosts.length())));
    assertThat(nodes.canCombine()).isEqualTo(canCombine);
    assertThat(nodes.directBytes(_ -> 2)).isEqualTo(direct);
    assertThat(nodes.ringBytes(Float.BYTES)).isEqualTo(ring);
  }
}
