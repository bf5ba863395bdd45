package dev.descent.benchmarks.harness;

import static java.util.stream.Collectors.joining;

import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Stream;

/** A column of a Markdown table that also lines up in a terminal. */
record Column<T>(String title, boolean numeric, Function<T, Optional<String>> cell) {
  static <T> Column<T> text(String title, Function<T, Optional<String>> cell) {
    return new Column<>(title, false, cell);
  }

  static <T> Column<T> number(String title, Function<T, Optional<String>> cell) {
    return new Column<>(title, true, cell);
  }

  /** Writes a table, without the columns that are empty throughout. */
  static <T> String table(List<T> rows, List<Column<T>> columns) {
    List<StringBuilder> lines =
        Stream.generate(() -> new StringBuilder("|")).limit(rows.size() + 2L).toList();
    for (Column<T> column : columns) {
      if (rows.stream().map(column.cell).allMatch(Optional::isEmpty)) {
        continue;
      }
      List<String> cells = new ArrayList<>(List.of(column.title));
      rows.forEach(row -> cells.add(column.cell.apply(row).orElse("-")));
      int width = Math.max(3, cells.stream().mapToInt(String::length).max().orElseThrow());
      cells.add(1, "-".repeat(width - 1) + (column.numeric ? ":" : "-"));
      for (int i = 0; i < cells.size(); i++) {
        String cell = cells.get(i);
        String padding = " ".repeat(width - cell.length());
        lines.get(i).append(' ').append(column.numeric ? padding + cell : cell + padding);
        lines.get(i).append(" |");
      }
    }
    return lines.stream().collect(joining("\n", "", "\n"));
  }

  /** Rounds to a number of significant digits. */
  static String digits(double value, int count) {
    String scientific = "%." + (count - 1) + "e";
    return new BigDecimal(String.format(Locale.ROOT, scientific, value)).toPlainString();
  }

  /** Writes a ratio's median, and then its range over the rounds. */
  static String ratio(Ratio ratio, int count) {
    return "%sx (%s-%s)"
        .formatted(
            digits(ratio.median(), count), digits(ratio.min(), count), digits(ratio.max(), count));
  }
}
