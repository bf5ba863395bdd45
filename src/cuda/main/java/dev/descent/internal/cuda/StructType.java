package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemoryLayout;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** The layout of a C struct: its named fields in order, each aligned as C aligns it. */
public final class StructType {
  /** An array of {@code length} elements. A scalar has the length 1. */
  record Field(long offset, MemoryLayout element, int length) {}

  private final String file;
  private final String name;
  private final Map<String, Field> fields;
  private final long end;
  private final long alignment;

  private StructType(
      String file, String name, Map<String, Field> fields, long end, long alignment) {
    this.file = file;
    this.name = name;
    this.fields = fields;
    this.end = end;
    this.alignment = alignment;
  }

  /** Returns a struct with no fields yet, given its kernel file and its name there. */
  public static StructType in(String file, String name) {
    return new StructType(file, name, Map.of(), 0, 1);
  }

  public StructType pointer(String... names) {
    return scalars(ADDRESS, names);
  }

  public StructType int64(String... names) {
    return scalars(JAVA_LONG, names);
  }

  public StructType int32(String... names) {
    return scalars(JAVA_INT, names);
  }

  public StructType float64(String... names) {
    return scalars(JAVA_DOUBLE, names);
  }

  public StructType float32(String... names) {
    return scalars(JAVA_FLOAT, names);
  }

  public StructType struct(String field, StructType type) {
    return array(field, type.asOneElement(), 1);
  }

  public StructType array(String field, MemoryLayout element, int length) {
    long offset = roundUp(end, element.byteAlignment());
    Map<String, Field> longer = new LinkedHashMap<>(fields);
    longer.put(field, new Field(offset, element, length));
    return new StructType(
        file,
        name,
        longer,
        offset + length * element.byteSize(),
        Math.max(alignment, element.byteAlignment()));
  }

  /** Returns C's {@code sizeof}. */
  public long byteSize() {
    return roundUp(end, alignment);
  }

  /** Returns C's {@code offsetof}. */
  public long offsetOf(String field) {
    return field(field).offset();
  }

  public int lengthOf(String field) {
    return field(field).length();
  }

  @Override
  public String toString() {
    return name;
  }

  String file() {
    return file;
  }

  Map<String, Field> fields() {
    return Collections.unmodifiableMap(fields);
  }

  Field field(String field) {
    Field found = fields.get(field);
    if (found == null) {
      throw new IllegalArgumentException(
          "%s has no field %s; it has %s".formatted(name, field, fields.keySet()));
    }
    return found;
  }

  private MemoryLayout asOneElement() {
    return MemoryLayout.paddingLayout(byteSize()).withByteAlignment(alignment).withName(name);
  }

  private StructType scalars(MemoryLayout element, String... names) {
    StructType type = this;
    for (String field : names) {
      type = type.array(field, element, 1);
    }
    return type;
  }

  private static long roundUp(long bytes, long multiple) {
    return Math.ceilDiv(bytes, multiple) * multiple;
  }
}
