package dev.descent.distributed.internal.transport;

import dev.descent.distributed.transport.Transport;
import io.netty.util.concurrent.Future;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** One TCP connection for each other worker and each tag. */
public final class TcpTransport implements Transport {
  private final @Nullable Connection[] connections;

  /** Starts with no connection, which is all that a lone worker needs. */
  public TcpTransport(int worldSize) {
    connections = new Connection[worldSize * TAGS];
  }

  /** Takes over a connection. */
  public void put(int peer, int tag, Connection connection) {
    connections[peer * TAGS + tag] = connection;
  }

  public boolean has(int peer, int tag) {
    return connections[peer * TAGS + tag] != null;
  }

  public Connection get(int peer, int tag) {
    return Objects.requireNonNull(connections[peer * TAGS + tag]);
  }

  /** Returns whether every connection stays on this host's loopback interface. */
  public boolean isLoopback() {
    return open().allMatch(one -> one.remoteAddress().getAddress().isLoopbackAddress());
  }

  @Override
  public Request send(int peer, int tag, MemorySegment message) {
    return requestOf(get(peer, tag).send(message));
  }

  @Override
  public Request receive(int peer, int tag, MemorySegment message) {
    return requestOf(get(peer, tag).receive(message));
  }

  @Override
  public void close() {
    open().forEach(Connection::close);
  }

  private Stream<Connection> open() {
    return Arrays.stream(connections).filter(Objects::nonNull);
  }

  private static Request requestOf(Future<Void> transfer) {
    return time -> {
      if (!transfer.awaitUninterruptibly(time.toNanos(), TimeUnit.NANOSECONDS)) {
        return false;
      }
      Connection.requireSuccess(transfer);
      return true;
    };
  }
}
