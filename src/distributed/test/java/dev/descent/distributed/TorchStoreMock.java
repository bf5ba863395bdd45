package dev.descent.distributed;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Answers four queries as PyTorch's TCPStore does. {@code check-torchrun} runs the real one. */
final class TorchStoreMock implements AutoCloseable {
  private final ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
  private final Map<String, byte[]> values = new ConcurrentHashMap<>();

  TorchStoreMock() throws IOException {
    Thread.startVirtualThread(
        () -> {
          try {
            while (true) {
              Socket client = server.accept();
              Thread.startVirtualThread(() -> serve(client));
            }
          } catch (IOException _) {
            // The test has closed the store.
          }
        });
  }

  int port() {
    return server.getLocalPort();
  }

  @Override
  public void close() throws IOException {
    server.close();
  }

  private void serve(Socket client) {
    try (client) {
      DataInputStream in = new DataInputStream(client.getInputStream());
      OutputStream out = client.getOutputStream();
      while (true) {
        switch (in.readByte()) {
          case 0 -> assertThat(Integer.reverseBytes(in.readInt())).isEqualTo(0x3C85F7CE);
          case 1 -> values.put(key(in), value(in));
          case 3 -> {
            byte[] value = values.get(key(in));
            out.write(ByteBuffer.allocate(8).putLong(Long.reverseBytes(value.length)).array());
            out.write(value);
          }
          case 5 -> out.write(in.readLong() != 0 && values.containsKey(key(in)) ? 0 : 1);
          default -> throw new AssertionError("An unknown query");
        }
      }
    } catch (IOException _) {
      // The client has left.
    }
  }

  private static String key(DataInputStream in) throws IOException {
    return new String(value(in), US_ASCII);
  }

  private static byte[] value(DataInputStream in) throws IOException {
    return in.readNBytes((int) Long.reverseBytes(in.readLong()));
  }
}
