package dev.descent.benchmarks.harness;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import picocli.CommandLine.Command;

class RunnerTest {
  /** Its sides read no clock. Each notes its call, and reports how many calls there have been. */
  @Command
  private static final class CountingSuite implements Suite<String> {
    final List<String> calls = new ArrayList<>();

    @Override
    public List<String> cases() {
      return List.of("broken", "adam", "adamax", "sgd");
    }

    @Override
    public String name(String subject) {
      return subject;
    }

    @Override
    public void run(List<String> cases, Runner runner) throws IOException {
      for (String name : cases) {
        runner.measure(
            name,
            () -> {
              if (name.equals("broken")) {
                throw new IOException("a planned failure");
              }
              List<Side> sides =
                  List.of(Side.descent(timer(name)), new Side(Side.Role.PEER, "", timer("peer")));
              Setup setup = new Setup("no machine");
              return List.of(new Result(setup, name, runner.rounds().time(sides)));
            });
      }
    }

    private Timer timer(String name) {
      return _ -> {
        calls.add(name);
        return new Timing(calls.size(), 0, 0);
      };
    }
  }

  private final CountingSuite suite = new CountingSuite();

  @Test
  void theSidesOfThePickedCasesAlternate() {
    assertThat(Runner.run(suite, "adam", "--except", "max", "--rounds", "2")).isZero();
    assertThat(suite.calls).containsExactly("adam", "peer", "adam", "peer");
  }

  @Test
  void aFailedCaseCostsNoOther(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("run.json");
    assertThat(Runner.run(suite, "broken|sgd", "--rounds", "2", "--json", file.toString())).isOne();
    assertThat(Report.read(file).results())
        .singleElement()
        .satisfies(r -> assertThat(r.ratio().map(Ratio::max)).contains(2.0));
  }

  @Test
  void badArgumentsAreRefusedBeforeAnyTiming(@TempDir Path folder) {
    assertThat(Runner.run(suite, "lion")).isEqualTo(2);
    assertThat(Runner.run(suite, "sgd", "--rounds", "0")).isEqualTo(2);
    assertThat(Runner.run(suite, "--json", folder.resolve("no/run.json").toString())).isEqualTo(2);
    assertThat(suite.calls).isEmpty();
  }
}
