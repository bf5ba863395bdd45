package dev.descent.distributed.internal.transport;

import dev.descent.distributed.transport.Transport;
import java.io.Closeable;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * One TCP connection for each other worker and each tag. As in MPI, the thread that waits for a
 * message moves all messages of its tag, so no message has to wake another thread.
 */
public final class TcpTransport implements Transport {
  private static final System.Logger LOG = System.getLogger(TcpTransport.class.getName());

  /** Names one of a worker's connections. */
  public record Link(int peer, int tag) {}

  private final List<SocketChannel> sockets;
  private final List<Selector> selectors = new ArrayList<>();
  private final Map<Link, Connection> connections = new HashMap<>();
  private final boolean loopback;

  /** Has no connection, which is all that a lone worker needs. */
  public TcpTransport() {
    sockets = List.of();
    loopback = true;
  }

  /** Takes over connected sockets. */
  public TcpTransport(Map<Link, SocketChannel> links) throws IOException {
    sockets = List.copyOf(links.values());
    loopback = sockets.stream().allMatch(one -> one.socket().getInetAddress().isLoopbackAddress());
    try {
      while (selectors.size() < TAGS) {
        selectors.add(Selector.open());
      }
      for (Map.Entry<Link, SocketChannel> link : links.entrySet()) {
        Selector selector = selectors.get(link.getKey().tag());
        connections.put(link.getKey(), new Connection(link.getValue(), selector));
      }
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  /** Closes a socket or a selector. A failure to do so loses nothing. */
  public static void closeQuietly(Closeable resource) {
    try {
      resource.close();
    } catch (IOException e) {
      LOG.log(System.Logger.Level.DEBUG, "Cannot close a connection", e);
    }
  }

  /** Returns whether every connection stays on this host's loopback interface. */
  public boolean isLoopback() {
    return loopback;
  }

  @Override
  public Request send(int peer, int tag, MemorySegment message) {
    Connection connection = get(peer, tag);
    ByteBuffer bytes = connection.send(message);
    return time -> await(connection, bytes, tag, time);
  }

  @Override
  public Request receive(int peer, int tag, MemorySegment message) {
    Connection connection = get(peer, tag);
    ByteBuffer bytes = connection.receive(message);
    return time -> await(connection, bytes, tag, time);
  }

  /** Closing a socket waits for a read or a write in progress, and a selector wakes its thread. */
  @Override
  public void close() {
    sockets.forEach(TcpTransport::closeQuietly);
    selectors.forEach(TcpTransport::closeQuietly);
  }

  private Connection get(int peer, int tag) {
    return Objects.requireNonNull(connections.get(new Link(peer, tag)));
  }

  private boolean await(Connection connection, ByteBuffer message, int tag, Duration time)
      throws IOException {
    long deadline = System.nanoTime() + time.toNanos();
    boolean interrupted = false;
    try {
      for (boolean first = true; message.hasRemaining(); first = false) {
        connection.check();
        long millis = Math.ceilDiv(deadline - System.nanoTime(), 1_000_000);
        if (millis <= 0 && !first) {
          return false;
        }
        interrupted |= Thread.interrupted(); // It would end every select at once.
        selectors.get(tag).select(TcpTransport::advance, Math.max(1, millis));
      }
      return true;
    } catch (ClosedSelectorException | CancelledKeyException e) {
      throw new IOException("the connection is closed", e);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static void advance(SelectionKey key) {
    ((Connection) key.attachment()).advance(key.readyOps());
  }
}
