package dev.descent.benchmarks.harness;

import java.io.IOException;
import java.util.List;
import java.util.function.Function;

/**
 * A family of cases that {@code benchmarks/run} can time. An implementation is a picocli command,
 * whose options join the common ones.
 */
public interface Suite<C> {
  /** Returns all cases, in the order in which they run. */
  List<C> cases();

  /** Returns the name that filters match. No two suites share one. */
  String name(C subject);

  /** Returns the regular expression for the cases that run when the user gives none. */
  default String defaultFilter() {
    return "";
  }

  /** Returns the case that has a name, or throws. */
  static <C> C find(List<C> cases, Function<C, String> nameOf, String name) {
    return cases.stream()
        .filter(subject -> nameOf.apply(subject).equals(name))
        .findAny()
        .orElseThrow(
            () ->
                new IllegalArgumentException(
                    "No case is named " + name + "; the suite's --list names them all"));
  }

  /** Opens what the cases share, and passes each to {@link Runner#measure}. */
  void run(List<C> cases, Runner runner) throws IOException;
}
