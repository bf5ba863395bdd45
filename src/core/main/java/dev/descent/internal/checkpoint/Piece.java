package dev.descent.internal.checkpoint;

import dev.descent.DType;
import dev.descent.internal.plan.Layout;
import java.util.List;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JsonGenerator;

/**
 * A file's record of one parameter. A sharded checkpoint's file may hold only a flat range of it.
 *
 * @param group its group in the saved run, or null if the file does not say
 * @param shape of the whole weight
 * @param steps the parameter's own count
 * @param first the index in the whole weight of the first element held
 * @param size the elements held
 * @param weightChecksum the CRC-32C of the whole weight, when the file does not hold it
 */
record Piece(
    String name,
    String rule,
    @Nullable Integer group,
    String type,
    List<Long> shape,
    long steps,
    long first,
    long size,
    @Nullable Long weightChecksum) {
  /** The buffer name under which a parameter's weight is saved. */
  static final String WEIGHT = "weight";

  Piece {
    long whole = TensorEntry.elements(shape);
    boolean endsOnBlock = size % Layout.BLOCK == 0 || size == whole - first;
    if (size < 0
        || size > whole - first
        || (size > 0 && first % Layout.BLOCK != 0)
        || !endsOnBlock) {
      throw new BadCheckpointException(
          "parameter %s has %d elements, so %d from element %d on are not whole blocks of it"
              .formatted(BadCheckpointException.quote(name), whole, size, first));
    }
  }

  /** No buffer's name has a slash, so keys are distinct whatever the parameters are called. */
  static String key(String buffer, String parameter) {
    return buffer + "/" + parameter;
  }

  long end() {
    return first + size;
  }

  /** Returns one of this piece's tensors, unless it has another size or type than expected. */
  TensorEntry checked(String buffer, TensorEntry entry, long expected, DType... types) {
    if (!List.of(types).contains(entry.type()) || entry.size() != expected) {
      throw new BadCheckpointException(
          "parameter %s has a '%s' of %d %s elements; it must have %d, of a type in %s"
              .formatted(
                  BadCheckpointException.quote(name),
                  buffer,
                  entry.size(),
                  entry.type(),
                  expected,
                  List.of(types)));
    }
    return entry;
  }

  void write(JsonGenerator out) {
    out.writeObjectPropertyStart(name);
    out.writeStringProperty("rule", rule);
    if (group != null) {
      out.writeNumberProperty("group", group.intValue());
    }
    out.writeStringProperty("dtype", type);
    Json.writeCounts(out, "shape", shape);
    out.writeNumberProperty("steps", steps);
    if (size != TensorEntry.elements(shape)) {
      out.writeNumberProperty("first", first);
      out.writeNumberProperty("size", size);
    }
    if (weightChecksum != null) {
      out.writeNumberProperty("weightChecksum", weightChecksum.longValue());
    }
    out.writeEndObject();
  }

  static Piece read(String name, Json json) {
    String rule = null;
    Integer group = null;
    String type = null;
    List<Long> shape = null;
    Long steps = null;
    long first = 0;
    Long size = null;
    Long weightChecksum = null;
    for (String field = json.firstField(); field != null; field = json.nextField()) {
      switch (field) {
        case "rule" -> rule = json.text();
        case "group" -> group = (int) Math.min(json.count(), Integer.MAX_VALUE);
        case "dtype" -> type = json.text();
        case "shape" -> shape = json.counts(TensorEntry.MAX_RANK);
        case "steps" -> steps = json.count();
        case "first" -> first = json.count();
        case "size" -> size = json.count();
        case "weightChecksum" -> weightChecksum = json.count();
        default -> throw Json.unknown(field);
      }
    }
    List<Long> whole = Json.required(shape, "shape");
    return new Piece(
        name,
        Json.required(rule, "rule"),
        group,
        Json.required(type, "dtype"),
        whole,
        Json.required(steps, "steps"),
        first,
        size == null ? TensorEntry.elements(whole) : size,
        weightChecksum);
  }
}
