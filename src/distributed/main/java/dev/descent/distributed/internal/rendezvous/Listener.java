package dev.descent.distributed.internal.rendezvous;

import dev.descent.distributed.internal.rendezvous.Handshake.Hello;
import dev.descent.distributed.internal.transport.Connection;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.distributed.transport.Transport;
import io.netty.channel.Channel;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Accepts the connections of the workers of higher rank, and drops all others. Each handshake has a
 * thread of its own, so a silent client holds up nobody.
 */
final class Listener implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(Listener.class.getName());

  record Arrival(Hello hello, Connection connection) {}

  private final RankInfo info;
  private final Handshake handshake;
  private final Deadline deadline;
  private final Set<List<Integer>> admitted = ConcurrentHashMap.newKeySet();
  private final BlockingQueue<Arrival> arrivals = new LinkedBlockingQueue<>();

  /** The connections that {@link #next} has not handed over. */
  private final Set<Connection> own = ConcurrentHashMap.newKeySet();

  private final Channel socket;
  private volatile boolean closed;

  Listener(InetSocketAddress address, RankInfo info, Handshake handshake, Deadline deadline)
      throws IOException {
    this.info = info;
    this.handshake = handshake;
    this.deadline = deadline;
    socket = Connection.listen(address, client -> Thread.startVirtualThread(() -> greet(client)));
  }

  int port() {
    return ((InetSocketAddress) socket.localAddress()).getPort();
  }

  /** Hands over the next worker's connection, or returns null at the deadline. */
  @Nullable Arrival next() throws InterruptedException {
    Arrival arrival = arrivals.poll(deadline.millisLeft(), TimeUnit.MILLISECONDS);
    if (arrival != null) {
      own.remove(arrival.connection());
    }
    return arrival;
  }

  @Override
  public void close() {
    closed = true;
    var _ = socket.close().awaitUninterruptibly();
    // The JDK frees the port only when its selector next runs, which is before any timer fires.
    var _ = socket.eventLoop().schedule(() -> {}, 1, TimeUnit.MILLISECONDS).awaitUninterruptibly();
    own.forEach(Connection::close);
  }

  private void greet(Connection client) {
    own.add(client);
    try {
      Hello hello = closed ? null : handshake.accept(client, this::judge, deadline);
      if (hello != null) {
        arrivals.add(new Arrival(hello, client));
        return;
      }
      LOG.log(
          System.Logger.Level.WARNING,
          "Dropped a connection from {0}, which is no worker of this job",
          client.remoteAddress());
    } catch (IOException | InterruptedException e) {
      LOG.log(System.Logger.Level.DEBUG, "Dropped a connection during its handshake", e);
    }
    own.remove(client);
    client.close();
  }

  private String judge(Hello hello) {
    if (hello.worldSize() != info.worldSize()) {
      return "The world size is %d for worker %d, but %d for worker %d"
          .formatted(hello.worldSize(), hello.rank(), info.worldSize(), info.rank());
    }
    if (hello.rank() <= info.rank()
        || hello.rank() >= info.worldSize()
        || hello.tag() < 0
        || hello.tag() >= Transport.TAGS) {
      return "Worker %d expects no connection from worker %d".formatted(info.rank(), hello.rank());
    }
    return admitted.add(List.of(hello.rank(), hello.tag()))
        ? ""
        : "Two workers have rank %d; each needs its own".formatted(hello.rank());
  }
}
