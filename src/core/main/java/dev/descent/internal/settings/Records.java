package dev.descent.internal.settings;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.RecordComponent;

/** Copies a record with one component changed, which Java has no syntax for. */
public final class Records {
  private Records() {}

  /** Goes through the canonical constructor, so the copy is validated like any other. */
  @SuppressWarnings({"unchecked", "TypeParameterUnusedInFormals"}) // R is the record's own type.
  public static <R> R with(Object record, String name, Object value) {
    try {
      Class<?> type = record.getClass();
      String changed = type.getMethod(name).getName(); // Fails on a name that is not there.
      RecordComponent[] components = type.getRecordComponents();
      Class<?>[] types = new Class<?>[components.length];
      Object[] values = new Object[components.length];
      for (int i = 0; i < components.length; i++) {
        RecordComponent component = components[i];
        types[i] = component.getType();
        values[i] =
            component.getName().equals(changed) ? value : component.getAccessor().invoke(record);
      }
      return (R) type.getDeclaredConstructor(types).newInstance(values);
    } catch (InvocationTargetException e) {
      throw (RuntimeException) e.getCause();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Cannot set " + name + " on " + record, e);
    }
  }
}
