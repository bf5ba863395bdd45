package dev.descent.benchmarks.harness;

import static dev.descent.benchmarks.harness.Column.number;
import static dev.descent.benchmarks.harness.Column.text;

import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import java.util.Optional;

/** The cases of the manual's performance page, which {@code page-cases.txt} lists. */
record Page(List<Entry> entries) {
  /** A ratio moves by a tenth or more between runs, so a third digit would be noise. */
  private static final int DIGITS = 2;

  /** A case, the heading that it goes under, and the words for it and for its peer. */
  record Entry(String name, String group, String label, String peer) {}

  /** An entry that has been timed beside its peer. */
  record Row(Entry entry, double millis, double peerMillis, Ratio ratio) {}

  private static final List<Column<Row>> COLUMNS =
      List.of(
          text("Workload", row -> Optional.of(row.entry.group)),
          text("Case", row -> Optional.of(row.entry.label)),
          number("Descent, ms", row -> Optional.of(Column.digits(row.millis, DIGITS))),
          text("Peer", row -> Optional.of(row.entry.peer)),
          number("Peer, ms", row -> Optional.of(Column.digits(row.peerMillis, DIGITS))),
          number("Ratio (range)", row -> Optional.of(Column.ratio(row.ratio, DIGITS))));

  static Page read() throws IOException {
    return new Page(
        Files.readAllLines(Runner.FOLDER.resolve("page-cases.txt")).stream()
            .filter(line -> !line.isBlank() && !line.startsWith("#"))
            .map(line -> line.split(" *\\| *", -1))
            .map(fields -> new Entry(fields[0], fields[1], fields[2], fields[3]))
            .toList());
  }

  boolean has(String name) {
    return entries.stream().anyMatch(entry -> entry.name.equals(name));
  }

  /** Returns, in the page's order, the entries that the report has a ratio for. */
  List<Row> rows(Report report) {
    return entries.stream()
        .flatMap(
            entry ->
                report.results().reversed().stream()
                    .filter(result -> result.name().equals(entry.name))
                    .flatMap(result -> row(entry, result).stream())
                    .limit(1))
        .toList();
  }

  String table(Report report) {
    return Column.table(rows(report), COLUMNS);
  }

  private static Optional<Row> row(Entry entry, Result result) {
    double millis = result.descent().median().millis();
    return result
        .fastestPeer()
        .map(peer -> new Row(entry, millis, peer.median().millis(), result.ratio().orElseThrow()));
  }
}
