package dev.descent.internal.optimizer;

import dev.descent.NormReducer;
import dev.descent.OptimizerSpec;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Stages;
import dev.descent.internal.checkpoint.SavedSettings;
import dev.descent.internal.settings.Records;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Turns settings into the text of a {@link RunDescription}: every component of {@link Stages}, and
 * each group's rule with all its settings.
 */
public final class RunSettings {
  static final String GRADIENT_SCALE = "gradientScale";
  static final String RULE = "rule";

  private static final String OFF = "off";
  private static final int LONGEST_VALUE = 200;

  /** The components that checkpoints and messages call by the builder's name for them. */
  private static final Map<String, String> BUILDER_NAMES =
      Map.of(
          "averageDecay", "averageWeights",
          "debiasesAverage", "averageWeightsDebiased",
          "measuresNorm", "measureNorm",
          "measuresParameters", "measureParameters",
          "normReducer", "reduceNorm",
          "zeroesGradients", "zeroGradients");

  private RunSettings() {}

  /** Returns the settings of an optimizer that is yet to be built, one phrase for each. */
  public static List<String> phrases(OptimizerSpec spec) {
    List<String> phrases = phrases(new SavedSettings(built(spec), Map.of()));
    phrases.add(describeEveryFactor(spec.stages().schedule()));
    return phrases;
  }

  /** Returns a value as a message may show it: short, and without control characters. */
  public static String printable(String value) {
    String plain = value.replaceAll("\\p{Cc}", "?");
    return plain.length() <= LONGEST_VALUE
        ? plain
        : "%s... (hash %08x)".formatted(plain.substring(0, LONGEST_VALUE), value.hashCode());
  }

  static SavedSettings of(MutableSettings settings) {
    return new SavedSettings(built(settings.built()), changed(settings));
  }

  /** Returns the values that differ from those that the optimizer was built with. */
  static Map<String, String> changed(MutableSettings settings) {
    Map<String, String> changed = new LinkedHashMap<>();
    if (settings.gradientScale() != settings.built().stages().gradientScale()) {
      changed.put(GRADIENT_SCALE, Double.toString(settings.gradientScale()));
    }
    for (int group = 0; group < settings.groups(); group++) {
      Rule first = settings.built().groups().get(group).rule();
      if (!settings.rule(group).equals(first)) {
        Map<String, String> now = flatten(group + ".", describe(settings.rule(group)));
        now.entrySet().removeAll(flatten(group + ".", describe(first)).entrySet());
        changed.putAll(now);
      }
    }
    return changed;
  }

  static List<String> phrases(SavedSettings settings) {
    List<String> phrases = new ArrayList<>();
    for (String key : settings.built().keySet()) {
      String name = key.replaceFirst("^(\\d+)\\.", "group $1's ");
      String value = String.valueOf(settings.latest(key));
      phrases.add(value.contains(name) ? value : name + " " + value);
    }
    return phrases;
  }

  static Map<String, Object> describe(Rule rule) {
    Map<String, Object> settings = new LinkedHashMap<>(Map.of(RULE, rule.name()));
    settings.putAll(rule.settings());
    return settings;
  }

  static Map<String, Object> describe(Stages stages) {
    Map<String, Object> settings = new LinkedHashMap<>();
    Map<String, @Nullable Object> components = Records.components(stages);
    components.remove("offloadAbove"); // It only says where one worker keeps its state.
    components.forEach(
        (name, value) -> settings.put(BUILDER_NAMES.getOrDefault(name, name), plain(value)));
    return settings;
  }

  static Map<String, String> flatten(String prefix, Map<?, ?> settings) {
    Map<String, String> flat = new LinkedHashMap<>();
    settings.forEach(
        (name, value) -> {
          if (value instanceof Map<?, ?> nested) {
            flat.putAll(flatten(prefix + name + ".", nested));
          } else {
            flat.put(prefix + name, value.toString());
          }
        });
    return flat;
  }

  private static Map<String, String> built(OptimizerSpec spec) {
    Map<String, String> built = flatten("", describe(spec.stages()));
    for (int group = 0; group < spec.groups().size(); group++) {
      built.putAll(flatten(group + ".", describe(spec.groups().get(group).rule())));
    }
    return built;
  }

  /** A schedule's own text, which checkpoints store, covers only a sample of a long one. */
  private static String describeEveryFactor(Schedule schedule) {
    long hash = 0;
    for (long step = 0; step <= schedule.steps(); step++) {
      // In fp32, since two machines may differ in the last bit of a user's function.
      hash = 31 * hash + Float.hashCode((float) schedule.factor(step));
    }
    return "a schedule whose factors at all steps hash to %016x".formatted(hash);
  }

  /** A stage is off if it is null, infinite or negative. A callback has no text to compare. */
  private static Object plain(@Nullable Object value) {
    return switch (value) {
      case null -> OFF;
      case Double number -> number.isInfinite() || number < 0 ? OFF : number;
      case NormReducer _ -> "on";
      default -> value.toString();
    };
  }
}
