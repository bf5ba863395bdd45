package dev.descent.adapter;

import dev.descent.Rule;
import dev.descent.Storage;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Parameters that share a rule, chosen by name. A parameter belongs to the first group whose test
 * it passes, or else to the default group.
 *
 * @param names the test, or null for the default group
 * @param storage null for that of the {@link dev.descent.Stages}
 */
public record ParameterGroup(
    Rule rule, @Nullable Predicate<String> names, @Nullable Storage storage) {
  /** Checks that there is a rule. */
  public ParameterGroup {
    Objects.requireNonNull(rule, "rule");
  }

  /** Returns the default group, which takes the parameters that no other group takes. */
  public static ParameterGroup of(Rule rule) {
    return new ParameterGroup(rule, null, null);
  }

  /** Returns a group of the parameters whose names pass a test. */
  public static ParameterGroup of(Rule rule, Predicate<String> names) {
    return new ParameterGroup(rule, Objects.requireNonNull(names, "names"), null);
  }

  /** Returns the index of the group that takes a name, or -1 if none does. */
  public static int indexOf(List<ParameterGroup> groups, String name) {
    int fallback = -1;
    for (int i = 0; i < groups.size(); i++) {
      Predicate<String> names = groups.get(i).names();
      if (names == null) {
        fallback = i;
      } else if (names.test(name)) {
        return i;
      }
    }
    return fallback;
  }

  /** Returns this group with a storage of its own. */
  public ParameterGroup withStorage(Storage storage) {
    return new ParameterGroup(rule, names, Objects.requireNonNull(storage, "storage"));
  }
}
