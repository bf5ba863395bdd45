package dev.descent.benchmarks.harness;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The options that every suite takes. */
@Command(sortOptions = false)
final class Options {
  @Parameters(paramLabel = "FILTER", description = "Runs the cases whose names hold a match.")
  List<Pattern> filters = new ArrayList<>();

  @Option(names = "--except", paramLabel = "FILTER", description = "Leaves cases out.")
  List<Pattern> exceptions = new ArrayList<>();

  @Option(
      names = "--page",
      description = "Takes only the performance page's cases, and adds that page's table.")
  boolean page;

  @Option(names = "--list", description = "Names the cases and runs none.")
  boolean list;

  @Option(names = "--quick", description = "Takes shorter rounds, and fewer.")
  boolean quick;

  @Option(names = "--rounds", paramLabel = "N", description = "Takes exactly N rounds.")
  @Nullable Integer rounds;

  /** The launcher acts on this, since each side picks its instructions as it starts. */
  @Option(names = "--avx2", description = "Holds the JVM and PyTorch to AVX2.")
  boolean avx2;

  @Option(
      names = "--no-peers",
      description = "Leaves out the peers of other processes, and those of the whole fits.")
  boolean noPeers;

  @Option(names = "--json", paramLabel = "FILE", description = "Saves the run after each case.")
  @Nullable Path json;

  @Option(names = "--markdown", paramLabel = "FILE", description = "Writes the tables.")
  @Nullable Path markdown;

  @Option(names = "--chart", paramLabel = "FILE", description = "Draws the ratios, as SVG or PNG.")
  @Nullable Path chart;

  @Option(
      names = "--from",
      arity = "1..*",
      paramLabel = "FILE",
      description = "Merges saved runs instead of timing. A later file's case wins.")
  List<Path> from = new ArrayList<>();

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      description = "Shows this text.")
  boolean help;

  Rounds rounds() {
    Rounds usual = quick ? Rounds.QUICK : Rounds.FULL;
    if (rounds != null && rounds < 1) {
      throw new IllegalArgumentException("--rounds is " + rounds + "; it must be at least 1");
    }
    return rounds == null ? usual : usual.exactly(rounds);
  }

  /** Returns the cases that the filters pick. */
  <C> List<C> select(Suite<C> suite) throws IOException {
    List<Pattern> wanted =
        filters.isEmpty() ? List.of(Pattern.compile(suite.defaultFilter())) : filters;
    Predicate<String> allowed = page ? Page.read()::has : _ -> true;
    Predicate<String> picks = allowed.and(n -> matches(wanted, n) && !matches(exceptions, n));
    List<C> picked = suite.cases().stream().filter(c -> picks.test(suite.name(c))).toList();
    if (picked.isEmpty()) {
      throw new IllegalArgumentException("No case matches " + wanted + "; --list names them all");
    }
    return picked;
  }

  private static boolean matches(List<Pattern> patterns, String name) {
    return patterns.stream().anyMatch(pattern -> pattern.matcher(name).find());
  }
}
