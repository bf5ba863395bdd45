package dev.descent.distributed.internal.transport;

import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.ArrayDeque;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/**
 * A socket with its queues of messages, which go from and to the caller's memory with no copy. It
 * never blocks, and serves one thread at a time.
 */
final class Connection {
  private final SocketChannel socket;
  private final SelectionKey key;
  private final Queue<ByteBuffer> sends = new ArrayDeque<>();
  private final Queue<ByteBuffer> receives = new ArrayDeque<>();
  private @Nullable IOException failure;

  /** Takes over a socket. Whenever it can move more bytes, its key in the selector holds this. */
  Connection(SocketChannel socket, Selector selector) throws IOException {
    this.socket = socket;
    key = socket.configureBlocking(false).register(selector, 0, this);
  }

  /** Starts a message, which is complete once the result has no bytes remaining. */
  ByteBuffer send(MemorySegment message) {
    ByteBuffer bytes = message.asByteBuffer();
    sends.add(bytes);
    advance(sends.size() == 1 ? SelectionKey.OP_WRITE : 0);
    return bytes;
  }

  /** As {@link #send}, for the next bytes that arrive. */
  ByteBuffer receive(MemorySegment message) {
    ByteBuffer bytes = message.asByteBuffer();
    receives.add(bytes);
    advance(0);
    return bytes;
  }

  /** Moves as many bytes as the socket takes or has now, in the directions of some operations. */
  void advance(int operations) {
    try {
      while ((operations & SelectionKey.OP_WRITE) != 0 && !sends.isEmpty() && write()) {
        sends.remove();
      }
      while ((operations & SelectionKey.OP_READ) != 0 && !receives.isEmpty() && read()) {
        receives.remove();
      }
      key.interestOps(
          (sends.isEmpty() ? 0 : SelectionKey.OP_WRITE)
              | (receives.isEmpty() ? 0 : SelectionKey.OP_READ));
    } catch (IOException | CancelledKeyException e) {
      String reason = e.getMessage() == null ? "the connection is closed" : e.getMessage();
      failure = failure == null ? new IOException(reason, e) : failure;
      key.cancel();
    }
  }

  /** Throws if no more messages can complete. */
  void check() throws IOException {
    if (failure != null) {
      throw failure;
    }
  }

  private boolean write() throws IOException {
    socket.write(sends.element());
    return !sends.element().hasRemaining();
  }

  private boolean read() throws IOException {
    if (socket.read(receives.element()) < 0) {
      throw new EOFException();
    }
    return !receives.element().hasRemaining();
  }
}
