package dev.descent.distributed.internal.rendezvous;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.SocketChannel;
import java.util.Arrays;

/**
 * A client of PyTorch's {@code TCPStore}, for one key. torchrun's agent serves that store on {@code
 * MASTER_PORT}, so worker 0 listens on another port and leaves its number there.
 *
 * <p>The store outlives a restart, and each attempt overwrites the key. A worker that reads an old
 * number finds nobody at that port, and reads again.
 */
final class TorchStore {
  // c10d's QueryType. A string or a value follows its length, which takes 8 bytes.
  private static final byte VALIDATE = 0;
  private static final byte SET = 1;
  private static final byte GET = 3;
  private static final byte CHECK = 5;
  private static final byte READY = 0;
  private static final int VALIDATION_NUMBER = 0x3C85F7CE;
  private static final byte[] KEY = "/descent/port".getBytes(US_ASCII);

  private TorchStore() {}

  static void setPort(InetSocketAddress store, int port, Deadline deadline)
      throws IOException, InterruptedException {
    try (SocketChannel connection = connect(store, deadline)) {
      send(connection, withKey(query(SET)).putLong(Integer.BYTES).putInt(port), deadline);
      requireKey(connection, deadline); // SET has no answer of its own.
    }
  }

  static int getPort(InetSocketAddress store, Deadline deadline)
      throws IOException, InterruptedException {
    try (SocketChannel connection = connect(store, deadline)) {
      requireKey(connection, deadline);
      send(connection, withKey(query(GET)), deadline);
      ByteBuffer answer = ByteBuffer.wrap(deadline.read(connection, Long.BYTES + Integer.BYTES));
      return answer.order(ByteOrder.LITTLE_ENDIAN).getInt(Long.BYTES) & 0xffff;
    }
  }

  private static SocketChannel connect(InetSocketAddress store, Deadline deadline)
      throws IOException, InterruptedException {
    SocketChannel connection = deadline.connect(store);
    try {
      send(connection, query(VALIDATE).putInt(VALIDATION_NUMBER), deadline);
      return connection;
    } catch (IOException | InterruptedException e) {
      connection.close();
      throw e;
    }
  }

  private static void requireKey(SocketChannel connection, Deadline deadline)
      throws IOException, InterruptedException {
    send(connection, withKey(query(CHECK).putLong(1)), deadline);
    if (deadline.read(connection, 1)[0] != READY) {
      throw new IOException("torchrun's store has no port of worker 0's");
    }
  }

  private static ByteBuffer query(byte type) {
    return ByteBuffer.allocate(64).order(ByteOrder.LITTLE_ENDIAN).put(type);
  }

  private static ByteBuffer withKey(ByteBuffer query) {
    return query.putLong(KEY.length).put(KEY);
  }

  @SuppressWarnings("ByteBufferBackingArray") // From query(), so the array is the whole buffer.
  private static void send(SocketChannel connection, ByteBuffer query, Deadline deadline)
      throws IOException, InterruptedException {
    deadline.write(connection, Arrays.copyOf(query.array(), query.position()));
  }
}
