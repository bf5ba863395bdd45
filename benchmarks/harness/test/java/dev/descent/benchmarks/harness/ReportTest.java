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

/** The figures here are made up. Descent takes 1 ms, so another side's time is also its ratio. */
class ReportTest {
  private static final Setup CPU = new Setup("a CPU");
  private static final Setup CUDA = new Setup("a GPU");

  private static Series series(Side.Role role, String name, double... millis) {
    return new Series(
        role, name, DoubleStream.of(millis).mapToObj(each -> new Timing(each, 0, 0)).toList());
  }

  private static Result onCpu(Series... others) {
    Stream<Series> all = Stream.concat(Stream.of(series(DESCENT, "", 1)), Stream.of(others));
    return new Result(CPU, "x/y", all.toList());
  }

  private static Result onCuda() {
    List<Series> series =
        List.of(
            new Series(DESCENT, "", List.of(new Timing(1, 0.9, 0.005))),
            new Series(PEER, "fused", List.of(new Timing(3, 2.9, 0.1))),
            series(PEER, "graph", 2.5),
            series(FLOOR, "", 1));
    return new Result(CUDA, "a/b", series, List.of(new Result.Detail("MB", 7)));
  }

  @Test
  void aRatioIsTakenWithinEachRound() {
    assertThat(Ratio.of(series(PEER, "", 6, 20, 4), series(DESCENT, "", 2, 10, 1)))
        .isEqualTo(new Ratio(3, 2, 4));
  }

  @Test
  void aCompiledPeerIsNotEager() {
    Result result = onCpu(series(PEER, "loop", 3), series(PEER, "compile", 0.9));
    assertThat(result.ratio().map(Ratio::median)).contains(3.0);
  }

  @Test
  void aBaselineIsShownAsDescentsTimeOverItsOwn() {
    assertThat(onCpu(series(BASELINE, "plain", 0.5)).overBaseline().map(Ratio::median))
        .contains(2.0);
  }

  @Test
  void savedRunsMergeIntoATableForEachSetup(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("run.json");
    new Report(List.of(onCpu(series(PEER, "loop", 1.5)), onCuda())).write(file);
    Result later = onCpu(series(PEER, "loop", 120));

    assertThat(Tables.of(Report.read(file).and(List.of(later))))
        .isEqualTo(
            """
            a CPU

            | Case |   ms | Peer | Peer ms |          Ratio |
            | ---- | ---: | ---- | ------: | -------------: |
            | x/y  | 1.00 | loop |     120 | 120x (120-120) |

            a GPU

            | Case |   ms | Event ms | Host us | Share | Peer  | Peer ms | Peer event ms \
            |             Ratio |             Graph |  MB |
            | ---- | ---: | -------: | ------: | ----: | ----- | ------: | ------------: \
            | ----------------: | ----------------: | --: |
            | a/b  | 1.00 |    0.900 |    5.00 |  100% | fused |    3.00 |          2.90 \
            | 3.00x (3.00-3.00) | 2.50x (2.50-2.50) |   7 |
            """);
  }

  @Test
  void thePageShowsItsOwnCasesWithTwoDigits() {
    Page page = new Page(List.of(new Page.Entry("x/y", "Small", "Adam", "Theirs")));
    Report report = new Report(List.of(onCuda(), onCpu(series(PEER, "loop", 12.34))));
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
