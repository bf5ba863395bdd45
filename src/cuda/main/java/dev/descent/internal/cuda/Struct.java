package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.internal.memory.Span;
import java.lang.foreign.AddressLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A C struct in host memory, or an array of them, whose fields are set by name. Setting a number or
 * a pointer allocates nothing.
 */
public record Struct(StructType type, MemorySegment bytes) {
  /** Returns a struct of zeros. */
  public static Struct of(StructType type) {
    return array(type, 1);
  }

  /** Returns an array of structs of zeros. */
  public static Struct array(StructType type, int length) {
    long bytes = type.byteSize() * length;
    long[] words = new long[Math.toIntExact(Math.ceilDiv(bytes, Long.BYTES))];
    return new Struct(type, MemorySegment.ofArray(words).asSlice(0, bytes));
  }

  /** Returns a view of one element of an array. */
  public Struct element(int index) {
    return new Struct(type, bytes.asSlice(index * type.byteSize(), type.byteSize()));
  }

  /** Sets an integer or a pointer. */
  public Struct set(String field, long value) {
    return set(field, 0, value);
  }

  public Struct set(String field, double value) {
    return set(field, 0, value);
  }

  /** Sets an integer to 0 or 1. */
  public Struct set(String field, boolean flag) {
    return set(field, flag ? 1 : 0);
  }

  /** Sets a pointer, which is null if the span is. */
  public Struct set(String field, @Nullable Span span) {
    return set(field, 0, span);
  }

  /** Copies in a nested struct. */
  public Struct set(String field, Struct value) {
    if (!value.type.toString().equals(type.field(field).element().name().orElse(null))) {
      throw wrongType(field, "a " + value.type);
    }
    bytes.asSlice(type.offsetOf(field)).copyFrom(value.bytes);
    return this;
  }

  public Struct set(String array, int index, @Nullable Span span) {
    return set(array, index, span == null ? 0 : span.address());
  }

  public Struct set(String array, int index, long value) {
    StructType.Field field = type.field(array);
    long offset = offset(field, index);
    switch (field.element()) {
      case ValueLayout.OfLong _, AddressLayout _ -> bytes.set(JAVA_LONG, offset, value);
      case ValueLayout.OfInt _ -> bytes.set(JAVA_INT, offset, Math.toIntExact(value));
      default -> throw wrongType(array, "an integer");
    }
    return this;
  }

  public Struct set(String array, int index, double value) {
    StructType.Field field = type.field(array);
    long offset = offset(field, index);
    switch (field.element()) {
      case ValueLayout.OfDouble _ -> bytes.set(JAVA_DOUBLE, offset, value);
      case ValueLayout.OfFloat _ -> bytes.set(JAVA_FLOAT, offset, (float) value);
      default -> throw wrongType(array, "a floating-point number");
    }
    return this;
  }

  private static long offset(StructType.Field field, int index) {
    return field.offset() + Objects.checkIndex(index, field.length()) * field.element().byteSize();
  }

  private IllegalArgumentException wrongType(String field, String value) {
    return new IllegalArgumentException("%s.%s cannot hold %s".formatted(type, field, value));
  }
}
