package dev.descent.internal.checkpoint;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.StringJoiner;

/** A safetensors file as another program writes it. Its tensors need not be aligned. */
public final class ForeignFile {
  private final StringJoiner json = new StringJoiner(",", "{", "}");
  private final ByteArrayOutputStream data = new ByteArrayOutputStream();

  /** Returns the tensors of a file, each converted to fp32, by name and type: "w F32". */
  public static Map<String, float[]> read(Path path) {
    Map<String, float[]> tensors = new LinkedHashMap<>();
    try (SafetensorsFile file = SafetensorsFile.open(path, 0);
        BlockReader reader = new BlockReader(false)) {
      for (TensorEntry entry : file.entries()) {
        float[] values = new float[(int) entry.size()];
        reader
            .fetch(new FileRange(file, entry))
            .convertTo(new Span(MemorySegment.ofArray(values), DType.F32));
        tensors.put(entry.key() + " " + entry.dtype(), values);
      }
    }
    return tensors;
  }

  /** Returns values as they are after rounding to a type. */
  public static float[] rounded(float[] values, DType type) {
    float[] rounded = new float[values.length];
    new Span(MemorySegment.ofArray(encode(values, type)), type)
        .convertTo(new Span(MemorySegment.ofArray(rounded), DType.F32));
    return rounded;
  }

  /** Adds a vector, or with a shape a tensor of that shape. */
  public ForeignFile add(String name, DType type, float[] values, long... shape) {
    long[] extents = shape.length == 0 ? new long[] {values.length} : shape;
    return add(name, type.name(), encode(values, type), extents);
  }

  public ForeignFile add(String name, String dtype, byte[] bytes, long... shape) {
    json.add(
        "\"%s\":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%d,%d]}"
            .formatted(
                name, dtype, Arrays.toString(shape), data.size(), data.size() + bytes.length));
    data.writeBytes(bytes);
    return this;
  }

  public ForeignFile metadata(String key, String value) {
    json.add("\"__metadata__\":{\"%s\":\"%s\"}".formatted(key, value));
    return this;
  }

  public Path write(Path file) {
    byte[] text = json.toString().getBytes(UTF_8);
    ByteBuffer all = ByteBuffer.allocate(Long.BYTES + text.length + data.size());
    all.order(LITTLE_ENDIAN).putLong(text.length).put(text).put(data.toByteArray());
    try {
      return Files.write(file, all.array());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static byte[] encode(float[] values, DType type) {
    byte[] bytes = new byte[values.length * type.bytes()];
    new Span(MemorySegment.ofArray(values), DType.F32)
        .convertTo(new Span(MemorySegment.ofArray(bytes), type));
    return bytes;
  }
}
