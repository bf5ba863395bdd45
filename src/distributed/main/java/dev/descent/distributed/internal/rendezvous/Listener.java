package dev.descent.distributed.internal.rendezvous;

import dev.descent.distributed.internal.rendezvous.Handshake.Hello;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.distributed.internal.transport.TcpTransport;
import dev.descent.distributed.transport.Transport;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Accepts the connections of the workers of higher rank, and drops all others. Each handshake has a
 * thread of its own, so a silent client holds up nobody.
 */
final class Listener implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(Listener.class.getName());
  private static final int MIN_BACKLOG = 128;
  private static final long RETRY_NANOS = 10_000_000;

  record Arrival(Hello hello, SocketChannel connection) {}

  private final RankInfo info;
  private final Handshake handshake;
  private final Deadline deadline;
  private final Set<List<Integer>> admitted = ConcurrentHashMap.newKeySet();
  private final BlockingQueue<Arrival> arrivals = new LinkedBlockingQueue<>();

  /** The connections that {@link #next} has not handed over. */
  private final Set<SocketChannel> own = ConcurrentHashMap.newKeySet();

  private final ServerSocketChannel socket;
  private final Thread acceptor =
      Thread.ofPlatform().daemon().name("descent-rendezvous").unstarted(this::accept);

  Listener(InetSocketAddress address, RankInfo info, Handshake handshake, Deadline deadline)
      throws IOException {
    this.info = info;
    this.handshake = handshake;
    this.deadline = deadline;
    socket = ServerSocketChannel.open();
    try {
      socket.bind(address, Math.max(MIN_BACKLOG, Transport.TAGS * info.worldSize()));
    } catch (IOException e) {
      socket.close();
      throw e;
    }
    acceptor.start();
  }

  int port() {
    return socket.socket().getLocalPort();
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
    TcpTransport.closeQuietly(socket);
    try {
      acceptor.join(); // The port is free only once no thread is in accept.
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
    }
    own.forEach(TcpTransport::closeQuietly);
  }

  private void accept() {
    while (socket.isOpen()) {
      try {
        SocketChannel client = socket.accept();
        own.add(client);
        Thread.startVirtualThread(() -> greet(client));
      } catch (ClosedChannelException _) {
        return;
      } catch (IOException e) { // As when the process has too many open files, which may pass.
        LOG.log(System.Logger.Level.DEBUG, "Cannot accept a connection", e);
        LockSupport.parkNanos(RETRY_NANOS);
      }
    }
  }

  private void greet(SocketChannel client) {
    try {
      client.setOption(StandardSocketOptions.TCP_NODELAY, true);
      Hello hello = handshake.accept(client, this::judge, deadline);
      if (hello != null) {
        arrivals.add(new Arrival(hello, client));
        return;
      }
      LOG.log(
          System.Logger.Level.WARNING,
          "Dropped a connection from {0}, which is no worker of this job",
          client.getRemoteAddress());
    } catch (IOException | InterruptedException e) {
      LOG.log(System.Logger.Level.DEBUG, "Dropped a connection during its handshake", e);
    }
    own.remove(client);
    TcpTransport.closeQuietly(client);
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
