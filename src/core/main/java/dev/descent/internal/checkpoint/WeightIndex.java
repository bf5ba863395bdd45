package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.BadCheckpointException.quote;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.core.ObjectReadContext;
import tools.jackson.core.StreamReadFeature;
import tools.jackson.core.exc.JacksonIOException;
import tools.jackson.core.json.JsonFactory;
import tools.jackson.core.json.JsonReadFeature;

/** Hugging Face's {@code model.safetensors.index.json}, which names the shard of each tensor. */
final class WeightIndex {
  private static final String WEIGHT_MAP = "weight_map";

  /** People edit an index by hand. Jackson detects a byte-order mark and UTF-16 by default. */
  private static final JsonFactory FACTORY =
      JsonFactory.builder()
          .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
          .enable(JsonReadFeature.ALLOW_TRAILING_COMMA, JsonReadFeature.ALLOW_JAVA_COMMENTS)
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS) // Python writes NaN.
          .build();

  private WeightIndex() {}

  /** Returns each tensor's shard, which exists and lies in the index's folder. */
  static Map<String, Path> read(Path index) throws IOException {
    Map<String, Path> shards = new LinkedHashMap<>();
    Map<String, Path> resolved = new LinkedHashMap<>();
    parse(index)
        .forEach(
            (tensor, name) ->
                shards.put(tensor, resolved.computeIfAbsent(name, _ -> resolve(index, name))));
    if (shards.isEmpty()) {
      throw new BadCheckpointException(
          "it is not an index of safetensors files: it has no " + WEIGHT_MAP + " with a tensor");
    }
    return shards;
  }

  /**
   * Returns the text of an index.
   *
   * @param shards the name of each tensor's file
   */
  static byte[] encode(Map<String, String> shards, long totalBytes) {
    return Json.writeIndented(
        out -> {
          out.writeStartObject();
          out.writeObjectPropertyStart("metadata");
          out.writeNumberProperty("total_size", totalBytes);
          out.writeEndObject();
          out.writeObjectPropertyStart(WEIGHT_MAP);
          shards.forEach(out::writeStringProperty);
          out.writeEndObject();
          out.writeEndObject();
          out.writeRaw('\n');
        });
  }

  private static Map<String, String> parse(Path index) throws IOException {
    Map<String, String> names = new LinkedHashMap<>();
    try (InputStream in = Files.newInputStream(index);
        JsonParser json = FACTORY.createParser(ObjectReadContext.empty(), in)) {
      boolean isObject = json.nextToken() == JsonToken.START_OBJECT;
      while (isObject && json.nextName() != null) {
        if (json.nextToken() == JsonToken.START_OBJECT && json.currentName().equals(WEIGHT_MAP)) {
          for (String tensor = json.nextName(); tensor != null; tensor = json.nextName()) {
            if (json.nextToken() != JsonToken.VALUE_STRING) {
              throw new BadCheckpointException("it names no file for the tensor " + quote(tensor));
            }
            names.put(tensor, json.getString());
          }
        } else {
          json.skipChildren();
        }
      }
      if (isObject && json.nextToken() != null) {
        throw new BadCheckpointException("it is not valid JSON: more text follows its end");
      }
    } catch (JacksonIOException e) {
      throw e.getCause();
    } catch (JacksonException e) {
      throw new BadCheckpointException(
          "it is not valid JSON%s: %s"
              .formatted(
                  e.getLocation() == null ? "" : ", at line " + e.getLocation().getLineNr(),
                  quote(e.getOriginalMessage())));
    }
    return names;
  }

  /** Only the name must stay inside the folder: the hub's cache links each file to elsewhere. */
  private static Path resolve(Path index, String name) {
    Path relative;
    try {
      relative = index.getFileSystem().getPath(name.replace('\\', '/')).normalize();
    } catch (InvalidPathException _) {
      throw new BadCheckpointException("its shard " + quote(name) + " is not a valid file name");
    }
    if (relative.getRoot() != null || relative.startsWith("..")) {
      throw new BadCheckpointException("its shard " + quote(name) + " is outside its folder");
    }
    Path shard = index.resolveSibling(relative);
    if (!Files.exists(shard)) {
      throw new BadCheckpointException(
          "its shard %s is %s"
              .formatted(
                  quote(name), Files.isSymbolicLink(shard) ? "a broken symbolic link" : "missing"));
    }
    return shard;
  }
}
