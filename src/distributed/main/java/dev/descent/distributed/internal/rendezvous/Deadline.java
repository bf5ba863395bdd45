package dev.descent.distributed.internal.rendezvous;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.descent.distributed.internal.transport.Connection;
import io.netty.util.concurrent.Future;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.time.Duration;

/** A moment on the clock of {@link System#nanoTime}, with reads and writes that end by then. */
record Deadline(long nanos) {
  static Deadline after(Duration time) {
    return new Deadline(System.nanoTime() + time.toNanos());
  }

  /** Returns this deadline or the end of a time from now, whichever comes first. */
  Deadline within(Duration time) {
    return time.toMillis() < millisLeft() ? after(time) : this;
  }

  int millisLeft() {
    return Math.clamp(Math.ceilDiv(nanos - System.nanoTime(), 1_000_000), 0, Integer.MAX_VALUE);
  }

  byte[] read(Connection connection, int bytes) throws IOException, InterruptedException {
    MemorySegment message = Arena.ofAuto().allocate(bytes);
    if (bytes > 0) {
      await(connection.receive(message));
    }
    return message.toArray(JAVA_BYTE);
  }

  /** Reads one part of {@code Frames.join}, unless it claims to be longer than a limit. */
  byte[] readFrame(Connection connection, int limit) throws IOException, InterruptedException {
    int length = ByteBuffer.wrap(read(connection, Integer.BYTES)).getInt();
    if (length < 0 || length > limit) {
      throw new IOException("it sent a message of " + length + " bytes");
    }
    return read(connection, length);
  }

  void write(Connection connection, byte[] bytes) throws IOException, InterruptedException {
    await(connection.send(Arena.ofAuto().allocateFrom(JAVA_BYTE, bytes)));
  }

  private void await(Future<Void> transfer) throws IOException, InterruptedException {
    if (!transfer.await(millisLeft())) {
      throw new SocketTimeoutException("it accepted the connection, but did not answer");
    }
    Connection.requireSuccess(transfer);
  }
}
