package dev.descent.benchmarks.harness;

import static dev.descent.benchmarks.harness.Column.number;
import static dev.descent.benchmarks.harness.Column.text;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Optional;

/** Writes every figure of a report: a table for each setup. */
final class Tables {
  private static final int DIGITS = 3;
  private static final String NOT_IN_PYTORCH =
      "\\* PyTorch has no such optimizer. This one is written on its foreach operations.\n";

  private static final List<Column<Result>> TIMES =
      List.of(
          text("Case", r -> Optional.of(r.name())),
          number("ms", r -> Optional.of(millis(r.descent()))),
          number("Event ms", r -> ifMeasured(r.descent().median().eventMillis())),
          number("Host us", r -> ifMeasured(1e3 * r.descent().median().hostMillis())),
          number("Share", r -> r.share().map(share -> percent(share.median()))),
          text("Peer", r -> r.fastestPeer().map(Series::name)),
          number("Peer ms", r -> r.fastestPeer().map(Tables::millis)),
          number(
              "Peer event ms",
              r -> r.fastestPeer().flatMap(peer -> ifMeasured(peer.median().eventMillis()))),
          number("Ratio", r -> ratio(r.ratio())),
          number("Compile", r -> ratio(r.ratio(Result.COMPILE))),
          number("Graph", r -> ratio(r.ratio(Result.GRAPH))),
          text("Baseline", r -> r.baseline().map(Series::name)),
          number("Baseline ms", r -> r.baseline().map(Tables::millis)),
          number("Over baseline", r -> ratio(r.overBaseline())));

  private Tables() {}

  static String of(Report report) {
    String tables =
        report.results().stream()
            .collect(groupingBy(Result::setup, LinkedHashMap::new, toList()))
            .entrySet()
            .stream()
            .map(group -> group.getKey().description() + "\n\n" + table(group.getValue()))
            .collect(joining("\n"));
    return tables.contains("* ") ? tables + "\n" + NOT_IN_PYTORCH : tables;
  }

  private static String table(List<Result> results) {
    List<Column<Result>> columns = new ArrayList<>(TIMES);
    results.stream()
        .flatMap(result -> result.details().stream().map(Result.Detail::title))
        .distinct()
        .forEach(title -> columns.add(number(title, result -> detail(result, title))));
    return Column.table(results, columns);
  }

  private static Optional<String> detail(Result result, String title) {
    return result.details().stream()
        .filter(detail -> detail.title().equals(title))
        .findAny()
        .map(Result.Detail::value)
        .map(value -> value % 1 == 0 ? "" + Math.round(value) : Column.digits(value, DIGITS));
  }

  private static String millis(Series series) {
    return Column.digits(series.median().millis(), DIGITS);
  }

  private static Optional<String> ifMeasured(double value) {
    return value > 0 ? Optional.of(Column.digits(value, DIGITS)) : Optional.empty();
  }

  private static Optional<String> ratio(Optional<Ratio> ratio) {
    return ratio.map(each -> Column.ratio(each, DIGITS));
  }

  private static String percent(double share) {
    return Math.round(100 * share) + "%";
  }
}
