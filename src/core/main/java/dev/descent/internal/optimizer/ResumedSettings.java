package dev.descent.internal.optimizer;

import static dev.descent.internal.optimizer.RunSettings.GRADIENT_SCALE;
import static dev.descent.internal.optimizer.RunSettings.describe;
import static dev.descent.internal.optimizer.RunSettings.printable;
import static java.util.Objects.requireNonNull;

import dev.descent.Optimizer;
import dev.descent.Rule;
import dev.descent.internal.checkpoint.SavedSettings;
import dev.descent.internal.settings.Require;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.SequencedSet;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * The settings to continue with after a load. A value that the saved run changed between steps is
 * restored, if both optimizers were built with the same value.
 */
final class ResumedSettings {
  private static final System.Logger LOG = System.getLogger(Optimizer.class.getName());

  /** Settings whose change is not logged, since it does not change how the run continues. */
  private static final Set<String> UNLOGGED =
      Set.of("seed", "storage", "measureNorm", "measureParameters", "reduceNorm", "zeroGradients");

  private final SavedSettings saved;
  private final List<Rule> rules = new ArrayList<>();
  private final double gradientScale;
  private final Set<String> differences = new LinkedHashSet<>();

  /**
   * Works the settings out, and changes nothing.
   *
   * @param savedGroups for each group, the groups that its parameters had in the saved run
   * @throws IllegalArgumentException if a saved value is not valid
   */
  ResumedSettings(
      MutableSettings settings,
      SavedSettings saved,
      Map<Integer, ? extends SequencedSet<Integer>> savedGroups) {
    this.saved = saved;
    Map<String, Object> stages = describe(settings.built().stages());
    Map<String, Object> present = new LinkedHashMap<>(stages);
    present.put(GRADIENT_SCALE, settings.gradientScale());
    Map<String, Object> resumed = resume("", stages, present);
    gradientScale = (Double) requireNonNull(resumed.get(GRADIENT_SCALE));
    Require.positive(GRADIENT_SCALE, gradientScale);
    noteDifferences("", "", resumed);
    Set<Integer> claimed = new HashSet<>();
    savedGroups.values().forEach(claimed::addAll);
    for (int group = 0; group < settings.groups(); group++) {
      Rule rule = settings.rule(group);
      SequencedSet<Integer> sources = savedGroups.get(group);
      if (sources == null && claimed.contains(group)) {
        rules.add(rule); // A new group: the saved one with this number maps elsewhere.
        continue;
      }
      // Any other group that has no parameter in the file is matched by its number.
      List<String> prefixes =
          (sources == null ? Set.of(group) : sources).stream().map(g -> g + ".").toList();
      resumed =
          resume(
              prefixes.getFirst(),
              describe(settings.built().groups().get(group).rule()),
              describe(rule));
      for (String prefix : prefixes) {
        noteDifferences("group " + group + "'s ", prefix, resumed);
      }
      resumed.remove(RunSettings.RULE);
      rules.add(Rule.of(rule.name(), resumed));
      settings.checkChange(group, rules.getLast());
    }
  }

  List<Rule> rules() {
    return rules;
  }

  double gradientScale() {
    return gradientScale;
  }

  void logDifferences(Path file) {
    if (!differences.isEmpty()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "The run continues from {0} with other settings than it was saved with: {1}",
          file,
          String.join("; ", differences));
    }
  }

  private Map<String, Object> resume(String prefix, Map<?, ?> built, Map<?, ?> present) {
    Map<String, Object> resumed = new LinkedHashMap<>();
    present.forEach(
        (name, value) -> {
          String key = prefix + name;
          String changed = saved.changed().get(key);
          Object first = requireNonNull(built.get(name));
          boolean returns = changed != null && first.toString().equals(saved.built().get(key));
          resumed.put(
              name.toString(),
              switch (value) {
                case Map<?, ?> nested -> resume(key + ".", (Map<?, ?>) first, nested);
                case Double _ when returns -> Double.valueOf(requireNonNull(changed));
                case Integer _ when returns -> Integer.valueOf(requireNonNull(changed));
                case List<?> _ when returns -> parseList(requireNonNull(changed));
                default -> value;
              });
        });
    return resumed;
  }

  /** Reads what {@code List.toString} made of some doubles. */
  private static List<Double> parseList(String text) {
    return Pattern.compile("[\\[\\], ]+")
        .splitAsStream(text)
        .filter(word -> !word.isEmpty())
        .map(Double::valueOf)
        .toList();
  }

  private void noteDifferences(String owner, String prefix, Map<String, Object> resumed) {
    Map<String, String> values = RunSettings.flatten("", resumed);
    values.keySet().removeIf(name -> prefix.isEmpty() && UNLOGGED.contains(name));
    values.forEach(
        (name, value) -> {
          String latest = saved.latest(prefix + name);
          if (latest != null && !latest.equals(value)) {
            differences.add(
                "%s%s is %s, and was %s"
                    .formatted(owner, name, printable(value), printable(latest)));
          }
        });
  }
}
