package dev.descent.internal.checkpoint;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonGenerator;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.core.ObjectReadContext;
import tools.jackson.core.ObjectWriteContext;
import tools.jackson.core.PrettyPrinter;
import tools.jackson.core.StreamReadConstraints;
import tools.jackson.core.StreamReadFeature;
import tools.jackson.core.TokenStreamFactory;
import tools.jackson.core.json.JsonFactory;
import tools.jackson.core.util.DefaultPrettyPrinter;

/**
 * A cursor over JSON whose form is known. It builds no tree, so text of another form is refused at
 * its first wrong token.
 */
final class Json {
  private static final JsonFactory FACTORY =
      JsonFactory.builder()
          .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
          .disable(TokenStreamFactory.Feature.CANONICALIZE_PROPERTY_NAMES)
          .disable(TokenStreamFactory.Feature.CHARSET_DETECTION)
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxNameLength(Header.MAX_BYTES)
                  .maxStringLength(Header.MAX_BYTES)
                  .build())
          .build();

  private final JsonParser parser;

  private Json(JsonParser parser) {
    this.parser = parser;
  }

  /** Reads one value, and refuses anything but white space after it. */
  static <T> T read(ByteBuffer utf8, Function<Json, T> reader) {
    try (JsonParser parser =
        FACTORY.createParser(
            ObjectReadContext.empty(),
            utf8.array(),
            utf8.arrayOffset() + utf8.position(),
            utf8.remaining())) {
      parser.nextToken();
      T value = reader.apply(new Json(parser));
      if (parser.nextToken() != null) {
        throw malformed("more text follows the JSON");
      }
      return value;
    } catch (JacksonException e) {
      throw malformed(BadCheckpointException.quote(e.getOriginalMessage()));
    }
  }

  static byte[] write(Consumer<JsonGenerator> writer) {
    return write(ObjectWriteContext.empty(), writer);
  }

  /** Writes a field on each line, for a file that people read. */
  static byte[] writeIndented(Consumer<JsonGenerator> writer) {
    return write(
        new ObjectWriteContext.Base() {
          @Override
          public PrettyPrinter getPrettyPrinter() {
            return new DefaultPrettyPrinter();
          }
        },
        writer);
  }

  private static byte[] write(ObjectWriteContext context, Consumer<JsonGenerator> writer) {
    ByteArrayOutputStream utf8 = new ByteArrayOutputStream();
    try (JsonGenerator generator = FACTORY.createGenerator(context, utf8)) {
      writer.accept(generator);
    }
    return utf8.toByteArray();
  }

  /** Returns a JSON array. */
  static String writeTexts(List<String> texts) {
    String[] array = texts.toArray(String[]::new);
    return new String(write(out -> out.writeArray(array, 0, array.length)), UTF_8);
  }

  static void writeCounts(JsonGenerator out, String name, List<Long> counts) {
    out.writeArrayPropertyStart(name);
    for (long count : counts) {
      out.writeNumber(count);
    }
    out.writeEndArray();
  }

  static BadCheckpointException malformed(String detail) {
    return new BadCheckpointException("its header is corrupted: " + detail);
  }

  /** Returns the value that a field had, or refuses its absence. */
  static <T> T required(@Nullable T value, String field) {
    if (value == null) {
      throw malformed("the field '" + field + "' is missing");
    }
    return value;
  }

  static BadCheckpointException unknown(String field) {
    return malformed("the field " + BadCheckpointException.quote(field) + " is unknown");
  }

  /** Returns the name of an object's first field and moves to its value; null if it has none. */
  @Nullable String firstField() {
    expect(JsonToken.START_OBJECT, "an object");
    return nextField();
  }

  /** As {@link #firstField}, once the value of the field before has been read. */
  @Nullable String nextField() {
    String name = parser.nextName();
    if (name != null) {
      parser.nextToken();
    }
    return name;
  }

  boolean isNull() {
    return parser.currentToken() == JsonToken.VALUE_NULL;
  }

  String text() {
    expect(JsonToken.VALUE_STRING, "text");
    return parser.getString();
  }

  long integer() {
    expect(JsonToken.VALUE_NUMBER_INT, "an integer");
    return parser.getLongValue();
  }

  /** Reads a non-negative integer that is small enough to keep incrementing without overflow. */
  long count() {
    long count = integer();
    if (count < 0 || count > Long.MAX_VALUE / 2 + (1L << 60)) {
      throw malformed("the count " + count + " is out of range");
    }
    return count;
  }

  List<Long> counts(int most) {
    expect(JsonToken.START_ARRAY, "an array");
    List<Long> counts = new ArrayList<>(2);
    while (parser.nextToken() != JsonToken.END_ARRAY) {
      if (counts.size() == most) {
        throw malformed("an array has more than " + most + " elements");
      }
      counts.add(count());
    }
    return counts;
  }

  Set<String> texts() {
    expect(JsonToken.START_ARRAY, "an array");
    Set<String> texts = new HashSet<>();
    while (parser.nextToken() != JsonToken.END_ARRAY) {
      texts.add(text());
    }
    return texts;
  }

  float real() {
    if (parser.currentToken() != JsonToken.VALUE_NUMBER_INT) {
      expect(JsonToken.VALUE_NUMBER_FLOAT, "a number");
    }
    return parser.getFloatValue();
  }

  private void expect(JsonToken token, String description) {
    if (parser.currentToken() != token) {
      String place = parser.streamReadContext().pathAsPointer().toString();
      throw malformed("expected " + description + " at " + BadCheckpointException.quote(place));
    }
  }
}
