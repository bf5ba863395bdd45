package dev.descent.dl4j;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * The parameter groups as users number them: variables with equal updaters. A group keeps its
 * number. When some of its variables get another rate, they become a new group at the end.
 */
final class UpdaterGroups {
  private final List<List<Variable>> groups = new ArrayList<>();

  /** Numbers the groups in the order of their first variables, with frozen ones last. */
  UpdaterGroups(List<Variable> variables) {
    groups.add(
        Stream.concat(
                variables.stream().filter(v -> !v.frozen), variables.stream().filter(v -> v.frozen))
            .toList());
    split();
  }

  List<List<Variable>> all() {
    split();
    return groups;
  }

  List<Variable> get(int group) {
    if (group < 0 || group >= all().size()) {
      throw new IllegalArgumentException(
          "group is %d; it must be from 0 to %d".formatted(group, groups.size() - 1));
    }
    return groups.get(group);
  }

  private void split() {
    for (int group = groups.size() - 1; group >= 0; group--) {
      Map<DescentUpdater, List<Variable>> equal = new LinkedHashMap<>();
      groups
          .get(group)
          .forEach(v -> equal.computeIfAbsent(v.updater(), _ -> new ArrayList<>()).add(v));
      List<List<Variable>> parts = new ArrayList<>(equal.values());
      groups.set(group, parts.removeFirst());
      groups.addAll(parts);
    }
  }
}
