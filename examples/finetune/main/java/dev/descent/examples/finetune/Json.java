package dev.descent.examples.finetune;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Predicate;
import tools.jackson.core.JacksonException;
import tools.jackson.core.TokenStreamLocation;
import tools.jackson.core.json.JsonReadFeature;
import tools.jackson.core.json.JsonWriteFeature;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/**
 * A JSON object from a model's folder. A key whose value is null counts as absent, and a wrong
 * value gets an {@link IllegalArgumentException} that names the file and the key.
 */
record Json(Path file, ObjectNode node) {
  /** Accepts what an editor leaves. Jackson detects UTF-16 and a byte order mark by itself. */
  private static final JsonMapper MAPPER =
      JsonMapper.builder()
          .enable(JsonReadFeature.ALLOW_TRAILING_COMMA, JsonReadFeature.ALLOW_JAVA_COMMENTS)
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS) // Python writes NaN and Infinity.
          .disable(JsonWriteFeature.WRITE_NAN_AS_STRINGS)
          .build();

  static Json read(Path file) throws IOException {
    if (!Files.isRegularFile(file)) {
      throw new IOException(
          file + (Files.isSymbolicLink(file) ? " is a link to a missing file" : " is missing"));
    }
    try {
      if (MAPPER.readTree(Files.readAllBytes(file)) instanceof ObjectNode object) {
        return new Json(file, object);
      }
      throw new IOException(file + " does not hold a JSON object");
    } catch (JacksonException e) {
      TokenStreamLocation place = e.getLocation();
      String line = place == null ? "" : ", at line " + place.getLineNr();
      throw new IOException(file + " is not valid JSON" + line + ": " + e.getOriginalMessage(), e);
    }
  }

  /** Returns standard JSON, which Python and the tokenizer can read. */
  String format() {
    return MAPPER.writerWithDefaultPrettyPrinter().writeValueAsString(node) + "\n";
  }

  boolean has(String key) {
    return node.hasNonNull(key);
  }

  /** Returns a nested object, which is empty if the key is absent. */
  Json object(String key) {
    return new Json(
        file,
        has(key)
            ? (ObjectNode) get(key, JsonNode::isObject, "an object")
            : MAPPER.createObjectNode());
  }

  String text(String key, String fallback) {
    return has(key) ? get(key, JsonNode::isString, "a string").stringValue() : fallback;
  }

  boolean flag(String key, boolean fallback) {
    return has(key) ? get(key, JsonNode::isBoolean, "true or false").booleanValue() : fallback;
  }

  int count(String key) {
    return get(key, v -> v.canConvertToInt() && v.intValue() > 0, "a positive integer").intValue();
  }

  int count(String key, int fallback) {
    return has(key) ? count(key) : fallback;
  }

  double positive(String key) {
    return get(key, v -> v.isNumber() && isPositive(v.doubleValue()), "a positive number")
        .doubleValue();
  }

  double positive(String key, double fallback) {
    return has(key) ? positive(key) : fallback;
  }

  /** Returns a key's value if it passes a test, which {@code expected} puts into words. */
  JsonNode get(String key, Predicate<JsonNode> test, String expected) {
    if (!has(key) || !test.test(node.get(key))) {
      Object value = has(key) ? node.get(key) : "missing";
      throw refuse("%s is %s; it must be %s".formatted(key, value, expected));
    }
    return node.get(key);
  }

  IllegalArgumentException refuse(String reason) {
    return new IllegalArgumentException(file + ": " + reason);
  }

  private static boolean isPositive(double value) {
    return value > 0 && Double.isFinite(value);
  }
}
