package dev.descent.distributed.internal.rendezvous;

import java.io.EOFException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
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

  /** Opens a connection that sends small messages at once. */
  SocketChannel connect(InetSocketAddress address) throws IOException, InterruptedException {
    SocketChannel connection = SocketChannel.open();
    try {
      connection.setOption(StandardSocketOptions.TCP_NODELAY, true);
      connection.socket().connect(address, Math.max(1, millisLeft()));
      return connection;
    } catch (IOException e) {
      connection.close();
      throw unlessInterrupted(e);
    }
  }

  byte[] read(SocketChannel connection, int bytes) throws IOException, InterruptedException {
    byte[] message = new byte[bytes];
    try {
      for (int filled = 0; filled < bytes; ) {
        connection.socket().setSoTimeout(Math.max(1, millisLeft()));
        int count = connection.socket().getInputStream().read(message, filled, bytes - filled);
        if (count < 0) {
          throw new EOFException("the connection is closed");
        }
        filled += count;
      }
      return message;
    } catch (SocketTimeoutException _) {
      throw new SocketTimeoutException("it accepted the connection, but did not answer");
    } catch (IOException e) {
      throw unlessInterrupted(e);
    }
  }

  /** Reads one part of {@code Frames.join}, unless it claims to be longer than a limit. */
  byte[] readFrame(SocketChannel connection, int limit) throws IOException, InterruptedException {
    int length = ByteBuffer.wrap(read(connection, Integer.BYTES)).getInt();
    if (length < 0 || length > limit) {
      throw new IOException("it sent a message of " + length + " bytes");
    }
    return read(connection, length);
  }

  /** Needs no time-out, since the messages of a rendezvous fit into a socket's buffer. */
  void write(SocketChannel connection, byte[] bytes) throws IOException, InterruptedException {
    try {
      connection.socket().getOutputStream().write(bytes);
    } catch (IOException e) {
      throw unlessInterrupted(e);
    }
  }

  /** An interrupt reaches a socket's caller as an {@link IOException}. */
  private static IOException unlessInterrupted(IOException failure) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    return failure;
  }
}
