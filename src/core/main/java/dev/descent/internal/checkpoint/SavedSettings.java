package dev.descent.internal.checkpoint;

import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JsonGenerator;

/**
 * A run's settings as text, under keys such as {@code clipNorm} and {@code 0.learningRate}. Both
 * maps are empty for a file that has none.
 *
 * @param built what the optimizer was built with
 * @param changed the values that were set between steps, where they differ from those
 */
public record SavedSettings(Map<String, String> built, Map<String, String> changed) {
  /** Returns the value in use when the run was saved, or null if the file does not say. */
  public @Nullable String latest(String key) {
    return changed.getOrDefault(key, built.get(key));
  }

  void write(JsonGenerator out) {
    out.writeStartObject();
    out.writeObjectPropertyStart("built");
    built.forEach(out::writeStringProperty);
    out.writeEndObject();
    out.writeObjectPropertyStart("changed");
    changed.forEach(out::writeStringProperty);
    out.writeEndObject();
    out.writeEndObject();
  }

  static SavedSettings read(Json json) {
    SavedSettings settings = new SavedSettings(new HashMap<>(), new HashMap<>());
    for (String field = json.firstField(); field != null; field = json.nextField()) {
      Map<String, String> values =
          switch (field) {
            case "built" -> settings.built();
            case "changed" -> settings.changed();
            default -> throw Json.unknown(field);
          };
      for (String key = json.firstField(); key != null; key = json.nextField()) {
        values.put(key, json.text());
      }
    }
    return settings;
  }
}
