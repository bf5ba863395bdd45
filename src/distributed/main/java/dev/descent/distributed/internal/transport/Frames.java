package dev.descent.distributed.internal.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;

/** Puts several byte arrays into one message, each after its length. */
public final class Frames {
  private Frames() {}

  public static byte[] join(List<byte[]> parts) {
    ByteBuffer message =
        ByteBuffer.allocate(parts.stream().mapToInt(part -> Integer.BYTES + part.length).sum());
    parts.forEach(part -> message.putInt(part.length).put(part));
    return message.array();
  }

  public static List<byte[]> split(byte[] bytes) {
    List<byte[]> parts = new ArrayList<>();
    ByteBuffer message = ByteBuffer.wrap(bytes);
    while (message.hasRemaining()) {
      parts.add(new byte[message.getInt()]);
      message.get(parts.getLast());
    }
    return parts;
  }

  public static byte[] joinText(Collection<String> parts) {
    return join(parts.stream().map(part -> part.getBytes(UTF_8)).toList());
  }

  public static List<String> splitText(byte[] bytes) {
    return split(bytes).stream().map(part -> new String(part, UTF_8)).toList();
  }

  public static byte[] joinInts(int... values) {
    ByteBuffer message = ByteBuffer.allocate(Integer.BYTES * values.length);
    message.asIntBuffer().put(values);
    return message.array();
  }

  public static int[] splitInts(byte[] bytes) {
    int[] values = new int[bytes.length / Integer.BYTES];
    ByteBuffer.wrap(bytes).asIntBuffer().get(values);
    return values;
  }
}
