package dev.descent.internal.checkpoint;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.descent.DType;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import tools.jackson.core.JsonGenerator;

/**
 * The start of a safetensors file: a length, and that much JSON.
 *
 * @param entries in the order of their data, which they cover exactly
 */
record Header(Map<String, String> metadata, List<TensorEntry> entries) {
  /** The format's limit on the JSON. */
  static final int MAX_BYTES = 100_000_000;

  static final String METADATA = "__metadata__";

  private static final Map<String, DType> TYPES =
      Arrays.stream(DType.values()).collect(Collectors.toMap(DType::name, type -> type));

  /** Checks the length that a file starts with, and returns it. */
  static int checkLength(long length, long fileBytes) {
    refuseOtherFormats(length);
    if (length < 0 || length > MAX_BYTES) {
      throw new BadCheckpointException(
          "it is not a safetensors file, or is corrupted: it starts with a header length of "
              + Long.toUnsignedString(length)
              + ", and the limit is "
              + MAX_BYTES);
    }
    if (length > fileBytes - Long.BYTES) {
      throw new BadCheckpointException(
          "it is truncated: it ends inside its header, at byte " + fileBytes);
    }
    return (int) length;
  }

  /** Parses the JSON of a file that has {@code dataBytes} after it. */
  static Header parse(ByteBuffer json, long dataBytes) {
    Header header = Json.read(json, Header::read);
    long covered = 0;
    for (TensorEntry entry : header.entries()) {
      if (entry.start() != covered) {
        String fault = entry.start() < covered ? " overlaps another" : " follows a hole";
        throw Json.malformed("the tensor " + BadCheckpointException.quote(entry.key()) + fault);
      }
      covered = entry.end();
    }
    if (covered > dataBytes) {
      throw new BadCheckpointException(
          "it is truncated: its last " + (covered - dataBytes) + " bytes are missing");
    }
    if (covered < dataBytes) {
      throw new BadCheckpointException(
          "it is corrupted: " + (dataBytes - covered) + " bytes follow its data");
    }
    return header;
  }

  /** Returns the length and the JSON, padded with spaces to a multiple of {@code alignment}. */
  byte[] encode(int alignment) {
    byte[] json = Json.write(this::write);
    long length = Math.ceilDiv((long) Long.BYTES + json.length, alignment) * alignment - Long.BYTES;
    if (length > MAX_BYTES) {
      throw new BadCheckpointException(
          "its names and metadata take %d bytes, and safetensors allows %d"
              .formatted(length, MAX_BYTES));
    }
    ByteBuffer bytes = ByteBuffer.allocate(Long.BYTES + (int) length).order(LITTLE_ENDIAN);
    bytes.putLong(length).put(json);
    while (bytes.hasRemaining()) {
      bytes.put((byte) ' ');
    }
    return bytes.array();
  }

  private void write(JsonGenerator out) {
    out.writeStartObject();
    out.writeObjectPropertyStart(METADATA);
    metadata.forEach(out::writeStringProperty);
    out.writeEndObject();
    for (TensorEntry entry : entries) {
      out.writeObjectPropertyStart(entry.key());
      out.writeStringProperty("dtype", entry.type().name());
      Json.writeCounts(out, "shape", entry.shape());
      Json.writeCounts(out, "data_offsets", List.of(entry.start(), entry.end()));
      out.writeEndObject();
    }
    out.writeEndObject();
  }

  private static Header read(Json json) {
    Map<String, String> metadata = new LinkedHashMap<>();
    List<TensorEntry> entries = new ArrayList<>();
    for (String key = json.firstField(); key != null; key = json.nextField()) {
      if (!key.equals(METADATA)) {
        entries.add(readEntry(key, json));
      } else if (!json.isNull()) {
        for (String name = json.firstField(); name != null; name = json.nextField()) {
          metadata.put(name, json.text());
        }
      }
    }
    entries.sort(Comparator.comparingLong(TensorEntry::start).thenComparingLong(TensorEntry::end));
    return new Header(metadata, entries);
  }

  private static TensorEntry readEntry(String key, Json json) {
    String dtype = null;
    List<Long> shape = null;
    List<Long> offsets = List.of();
    for (String field = json.firstField(); field != null; field = json.nextField()) {
      switch (field) {
        case "dtype" -> dtype = json.text();
        case "shape" -> shape = json.counts(TensorEntry.MAX_RANK);
        case "data_offsets" -> offsets = json.counts(2);
        default -> throw Json.unknown(field);
      }
    }
    if (offsets.size() != 2) {
      throw Json.malformed(
          "the tensor " + BadCheckpointException.quote(key) + " needs two data_offsets");
    }
    String name = Json.required(dtype, "dtype");
    return new TensorEntry(
        key,
        name,
        TYPES.getOrDefault(name, DType.U8),
        Json.required(shape, "shape"),
        offsets.getFirst(),
        offsets.getLast());
  }

  /** Names the files that users most often mistake for safetensors, by their first 8 bytes. */
  private static void refuseOtherFormats(long start) {
    String magic =
        new String(
            ByteBuffer.allocate(Long.BYTES).order(LITTLE_ENDIAN).putLong(start).array(),
            ISO_8859_1);
    boolean isLength = start >= 0 && start <= MAX_BYTES;
    if (magic.startsWith("PK\3\4") || (!isLength && magic.matches("(?s)\\x80[\\x02-\\x05].*"))) {
      throw new BadCheckpointException(
          "it is a pickle or a zip archive, as torch.save writes, and not a safetensors file."
              + " Convert it in Python with safetensors.torch.save_file or save_pretrained");
    }
    if (!isLength && magic.matches("(?s)\\{\\s*\".*")) {
      throw new BadCheckpointException(
          "it is JSON, and not a safetensors file. loadWeights takes an index whose name ends in .json");
    }
    if (magic.startsWith("GGUF")) {
      throw new BadCheckpointException("it is a GGUF file, and not a safetensors file");
    }
    if (magic.equals("version ")) {
      throw new BadCheckpointException(
          "it is a Git LFS pointer, and not the file itself. Run git lfs pull");
    }
  }
}
