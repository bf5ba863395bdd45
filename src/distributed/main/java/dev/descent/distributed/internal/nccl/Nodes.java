package dev.descent.distributed.internal.nccl;

import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;

/** Which workers share a host, and so how many bytes a round sends over the network. */
final class Nodes {
  private final int count;

  /** For each worker, how many others are on another host. */
  private final int[] remotePeers;

  /** Takes each worker's host, by rank. */
  Nodes(List<String> hosts) {
    count = Set.copyOf(hosts).size();
    remotePeers =
        hosts.stream()
            .mapToInt(host -> hosts.size() - Collections.frequency(hosts, host))
            .toArray();
  }

  /** Returns whether a ring can ever save bytes: only where workers of one host add up first. */
  boolean canCombine() {
    return count > 1 && count < remotePeers.length;
  }

  /** Counts for a round in which every worker sends each owner's bucket straight to it. */
  long directBytes(IntToLongFunction bucketBytes) {
    return IntStream.range(0, remotePeers.length)
        .mapToLong(owner -> remotePeers[owner] * bucketBytes.applyAsLong(owner))
        .sum();
  }

  /** Counts for NCCL's ring, which leaves each host once, with the parts of all workers but one. */
  long ringBytes(long partBytes) {
    return count * (remotePeers.length - 1L) * partBytes;
  }
}
