package dev.descent.benchmarks.harness;

import static dev.descent.benchmarks.harness.Side.Role.BASELINE;
import static dev.descent.benchmarks.harness.Side.Role.DESCENT;
import static dev.descent.benchmarks.harness.Side.Role.FLOOR;
import static dev.descent.benchmarks.harness.Side.Role.PEER;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The figures here are made up. Descent takes 1 ms, so another side's time is also its ratio. */
class ReportTest {
  private static final Setup CPU = new Setup("a CPU", false);
  private static final Setup CUDA = new Setup("a GPU", true);
  private static final Target TWICE = Target.speedUp(2);

  private static Series series(Side.Role role, String name, double... millis) {
    return new Series(
        role, name, DoubleStream.of(millis).mapToObj(each -> new Timing(each, 0, 0)).toList());
  }

  private static Result onCpu(Target target, Series... others) {
    Stream<Series> all = Stream.concat(Stream.of(series(DESCENT, "", 1)), Stream.of(others));
    return new Result(CPU, "x/y", target, all.toList());
  }

  private static Result onCuda(double hostMillis, long heapBytes) {
    List<Series> series =
        List.of(
            new Series(DESCENT, "", List.of(new Timing(1, 0.9, hostMillis))),
            new Series(PEER, "fused", List.of(new Timing(3, 2.9, 0.1))),
            series(PEER, "graph", 2.5),
            series(FLOOR, "", 1));
    return new Result(CUDA, "a/b", TWICE, series, heapBytes, List.of(new Result.Detail("MB", 7)));
  }

  private static String verdict(Result result) {
    return Verdict.of(result).label();
  }

  @ParameterizedTest
  @CsvSource({
    "2, 0, 2.0, 0.5, met",
    "2, 0, 1.9, 0.5, missed: ratio",
    "2, 0, 1.9, 0.91, at the limit",
    "1, 0.9, 1.2, 0.95, met",
    "1, 0.9, 1.2, 0.8, missed: share",
    "1, 0.9, 0.98, 0.8, tie",
    "1, 0.9, 0.96, 0.8, 'missed: ratio, share'",
    "0, 0, 0.5, 0.5, no target"
  })
  void judgesRatioAndShare(double least, double leastShare, double ratio, double share, String to) {
    Result result =
        onCpu(
            new Target(least, leastShare, 0),
            series(PEER, "loop", 9),
            series(PEER, "fused", ratio),
            series(FLOOR, "", share));
    assertThat(verdict(result)).isEqualTo(to);
  }

  @Test
  void aRatioIsTakenWithinEachRound() {
    assertThat(Ratio.of(series(PEER, "", 6, 20, 4), series(DESCENT, "", 2, 10, 1)))
        .isEqualTo(new Ratio(3, 2, 4));
  }

  @Test
  void aCompiledPeerIsNotEagerButMustNotWin() {
    Result result = onCpu(TWICE, series(PEER, "loop", 3), series(PEER, "compile", 0.9));
    assertThat(result.ratio().map(Ratio::median)).contains(3.0);
    assertThat(verdict(result)).isEqualTo("missed: compile");
  }

  @Test
  void noRatioIsMetWithoutAPeer() {
    assertThat(verdict(onCpu(TWICE, series(FLOOR, "", 1)))).isEqualTo("no peer");
  }

  @Test
  void theLimitExcusesNeitherGarbageNorHostTime() {
    assertThat(verdict(onCuda(0.014, 1000))).isEqualTo("met");
    assertThat(verdict(onCuda(0.016, 1024))).isEqualTo("missed: heap, host");
  }

  @ParameterizedTest
  @CsvSource({"0.92, met", "0.9, missed: baseline"})
  void judgesAgainstABaseline(double millis, String expected) {
    Result result = onCpu(Target.withinBaseline(1.1), series(BASELINE, "plain", millis));
    assertThat(verdict(result)).isEqualTo(expected);
  }

  @Test
  void savedRunsMergeIntoATableForEachSetup(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("run.json");
    new Report(List.of(onCpu(TWICE, series(PEER, "loop", 1.5)), onCuda(0.005, 64))).write(file);
    Result later = onCpu(TWICE, series(PEER, "loop", 120));

    assertThat(Tables.of(Report.read(file).and(List.of(later))))
        .isEqualTo(
            """
            a CPU

            | Case |   ms | Peer | Peer ms |          Ratio | Target | Verdict |
            | ---- | ---: | ---- | ------: | -------------: | ------ | ------- |
            | x/y  | 1.00 | loop |     120 | 120x (120-120) | 2x     | met     |

            a GPU

            | Case |   ms | Event ms | Host us | Share | Peer  | Peer ms | Peer event ms \
            |             Ratio |             Graph | Heap B |   MB | Target | Verdict |
            | ---- | ---: | -------: | ------: | ----: | ----- | ------: | ------------: \
            | ----------------: | ----------------: | -----: | ---: | ------ | ------- |
            | a/b  | 1.00 |    0.900 |    5.00 |  100% | fused |    3.00 |          2.90 \
            | 3.00x (3.00-3.00) | 2.50x (2.50-2.50) |     64 | 7.00 | 2x     | met     |
            """);
  }

  @Test
  void thePageShowsItsOwnCasesWithTwoDigits() {
    Page page = new Page(List.of(new Page.Entry("x/y", "Small", "Adam", "Theirs")));
    Report report = new Report(List.of(onCuda(0, 0), onCpu(TWICE, series(PEER, "loop", 12.34))));
    assertThat(page.table(report).lines().skip(2))
        .containsExactly("| Small    | Adam |         1.0 | Theirs |       12 |   12x (12-12) |");
  }

  @Test
  void anotherFileIsRefusedByName(@TempDir Path folder) throws IOException {
    Path file = Files.writeString(folder.resolve("other.json"), "{}");
    assertThatIOException()
        .isThrownBy(() -> Report.read(file))
        .withMessageContaining("other.json is not a saved run");
  }
}
