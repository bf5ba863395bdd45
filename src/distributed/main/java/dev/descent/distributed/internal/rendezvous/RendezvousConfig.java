package dev.descent.distributed.internal.rendezvous;

import java.net.InetSocketAddress;

/**
 * Where the workers meet.
 *
 * @param master an address of worker 0's host
 * @param secret empty if the job has none
 * @param torchStore whether torchrun's store holds the master's port, so that worker 0 cannot
 * @param oneHost whether the launcher says that all workers are on this host
 */
public record RendezvousConfig(
    InetSocketAddress master, String secret, boolean torchStore, boolean oneHost) {
  /**
   * Returns whether the master is named by a host name that only this host takes for loopback, as
   * Debian's hosts do with their own. Other hosts then come by an address that this one cannot
   * know.
   */
  public boolean needsEveryInterface() {
    String name = master.getHostString();
    return !oneHost
        && master.getAddress().isLoopbackAddress()
        && !name.equals(master.getAddress().getHostAddress())
        && !name.contains("localhost")
        && !name.contains("loopback");
  }

  @Override
  public String toString() {
    return master.toString(); // Never the secret.
  }
}
