package dev.descent.internal.settings;

import java.lang.invoke.MethodType;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.RecordComponent;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Reads a record's components by name, and copies it with some changed. */
public final class Records {
  /** What reflection finds about a record's class, which is too slow to look up in every step. */
  private record Members(
      List<RecordComponent> components, List<String> names, Constructor<?> constructor) {}

  private static final ClassValue<Members> MEMBERS =
      new ClassValue<>() {
        @Override
        protected Members computeValue(Class<?> type) {
          List<RecordComponent> components = List.of(type.getRecordComponents());
          Class<?>[] types =
              components.stream().map(RecordComponent::getType).toArray(Class<?>[]::new);
          try {
            return new Members(
                components,
                components.stream().map(RecordComponent::getName).toList(),
                type.getDeclaredConstructor(types));
          } catch (NoSuchMethodException e) {
            throw new LinkageError("Cannot construct " + type, e);
          }
        }
      };

  private Records() {}

  /** Returns a copy with one component changed. */
  @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"}) // R is the record's own type.
  public static <R> R with(Object record, String name, Object value) {
    return (R) withAll(record, Map.of(name, value));
  }

  /**
   * Returns a copy with the named components changed, each given as itself or in the form of {@link
   * #toMap}. It goes through the canonical constructor, so the copy is validated like any other.
   */
  public static Object withAll(Object record, Map<?, ?> changes) {
    Class<?> type = record.getClass();
    Members members = MEMBERS.get(type);
    List<String> names = members.names();
    if (!changes.keySet().stream().allMatch(name -> name != null && names.contains(name))) {
      throw new IllegalArgumentException(
          "%s has the settings %s, not %s"
              .formatted(type.getSimpleName(), names, changes.keySet()));
    }
    Object[] values =
        members.components().stream().map(each -> changed(record, each, changes)).toArray();
    try {
      return members.constructor().newInstance(values);
    } catch (InvocationTargetException e) {
      throw (RuntimeException) e.getCause();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Cannot construct " + type, e);
    }
  }

  /** Returns the components in order. A record among them becomes a map, and an enum its name. */
  public static Map<String, Object> toMap(Object record) {
    Map<String, Object> map = new LinkedHashMap<>();
    components(record)
        .forEach(
            (name, value) ->
                map.put(
                    name,
                    switch (Objects.requireNonNull(value)) {
                      case Record nested -> toMap(nested);
                      case Enum<?> constant -> constant.name();
                      case Object other -> other;
                    }));
    return map;
  }

  /** Returns the components in order, as they are. */
  public static Map<String, @Nullable Object> components(Object record) {
    Map<String, @Nullable Object> map = new LinkedHashMap<>();
    for (RecordComponent component : MEMBERS.get(record.getClass()).components()) {
      map.put(component.getName(), read(record, component));
    }
    return map;
  }

  private static Object changed(Object record, RecordComponent component, Map<?, ?> changes) {
    Object old = read(record, component);
    if (!changes.containsKey(component.getName())) {
      return old;
    }
    Object value = changes.get(component.getName());
    Class<?> boxed = MethodType.methodType(component.getType()).wrap().returnType();
    return switch (value) {
      case List<?> list when boxed == List.class -> elements(component, list);
      case Object same when boxed.isInstance(same) -> same;
      case Number number when boxed == Double.class -> number.doubleValue();
      case Number number when boxed == Integer.class && isInt(number) -> number.intValue();
      case Map<?, ?> nested when old instanceof Record -> withAll(old, nested);
      case String name when old instanceof Enum<?> constant ->
          Arrays.stream(constant.getDeclaringClass().getEnumConstants())
              .filter(candidate -> candidate.name().equals(name))
              .findFirst()
              .orElseThrow(() -> wrongType(component, name));
      case null, default -> throw wrongType(component, value);
    };
  }

  /** Checks a list's elements against the type that the component declares for them. */
  private static List<?> elements(RecordComponent component, List<?> list) {
    Class<?> type =
        (Class<?>) ((ParameterizedType) component.getGenericType()).getActualTypeArguments()[0];
    List<Object> elements = new ArrayList<>();
    for (Object element : list) {
      if (type == Double.class && element instanceof Number number) {
        elements.add(number.doubleValue());
      } else if (type == Integer.class && element instanceof Number number && isInt(number)) {
        elements.add(number.intValue());
      } else if (type.isInstance(element)) {
        elements.add(element);
      } else {
        throw new IllegalArgumentException(
            "'%s' is %s; it must be a List of %s"
                .formatted(component.getName(), list, type.getSimpleName()));
      }
    }
    return elements;
  }

  /** JSON readers give a whole number as an Integer, a Long or a Double. */
  private static boolean isInt(Number number) {
    return number.doubleValue() == number.intValue();
  }

  private static Object read(Object record, RecordComponent component) {
    try {
      return component.getAccessor().invoke(record);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Cannot read " + component, e);
    }
  }

  private static IllegalArgumentException wrongType(
      RecordComponent component, @Nullable Object value) {
    return new IllegalArgumentException(
        "'%s' is %s; it must be a %s"
            .formatted(component.getName(), value, component.getType().getSimpleName()));
  }
}
