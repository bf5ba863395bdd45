package dev.descent.benchmarks.step;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.Device;
import dev.descent.Parameter;
import dev.descent.benchmarks.checkpoint.CheckpointSuite;
import dev.descent.benchmarks.harness.Suite;
import dev.descent.benchmarks.harness.Workload;
import dev.descent.benchmarks.solve.SolverSuite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CatalogTest {
  private static Case named(String name) {
    return Catalog.all(false).stream().filter(c -> c.name().equals(name)).findAny().orElseThrow();
  }

  @Test
  void workloadsHaveTheirModelsSizes() {
    assertThat(Workload.GPT2.shapes()).hasSize(148);
    assertThat(Workload.GPT2.elements()).isEqualTo(124_439_808);
    assertThat(Workload.HIDDEN.shapes()).hasSize(48);
    assertThat(Workload.LARGE.elements()).isBetween(1_300_000_000L, 1_400_000_000L);
    assertThat(Workload.LORA.elements()).isEqualTo(192 * 8 * 768);
    assertThat(Workload.MANY.elements()).isEqualTo(10 * Workload.TINY.elements());
    assertThat(Workload.ODD.shapes()).allMatch(shape -> Workload.size(shape) % 2 == 1);
  }

  @ParameterizedTest
  @CsvSource({
    "lora/sgd, 14155776",
    "tiny/adadelta, 28672000",
    "gpt2/adamw, 3484314624",
    "gpt2/rmsprop, 2488796160",
    "gpt2/clip-adamw, 3982073856",
    "gpt2/bf16-adamw, 3733194240",
    "gpt2/bf16_state-adamw, 1742157312",
    "gpt2/compact-adamw, 1493277696",
    "gpt2/average-adamw, 4479833088",
    "table/sparse-adam, 7340032"
  })
  void aCaseKnowsItsFloor(String name, long bytes) {
    Case subject = named(name);
    assertThat(subject.floorBytes()).isEqualTo(bytes);
  }

  @ParameterizedTest
  @CsvSource({
    "gpt2/set_rule-adamw, gpt2/adamw",
    "tiny/measure-adamw, tiny/adamw",
    "lora/clip_measure-adamw, lora/clip-adamw"
  })
  void anOptionsBaselineIsTheStepWithoutIt(String name, String baseline) {
    assertThat(named(name).baseline()).contains(named(baseline));
  }

  @Test
  void namesAreUnique() {
    assertThat(Catalog.all(true))
        .extracting(Case::name)
        .doesNotHaveDuplicates()
        .contains("large/lamb");
  }

  @Test
  void everyCaseOfThePageExists() throws IOException {
    List<String> known =
        Stream.of(names(new StepSuite()), names(new SolverSuite()), names(new CheckpointSuite()))
            .flatMap(List::stream)
            .toList();
    assertThat(Files.readAllLines(Path.of("page-cases.txt")))
        .filteredOn(line -> !line.startsWith("#"))
        .filteredOn(line -> !line.startsWith("sharded/")) // That suite is in another module.
        .extracting(line -> line.substring(0, line.indexOf(' ')))
        .isNotEmpty()
        .isSubsetOf(known);
  }

  private static <C> List<String> names(Suite<C> suite) {
    return suite.cases().stream().map(suite::name).toList();
  }

  @Test
  void theWholeBf16StepGetsItsGradientsBack() {
    Workload shifted = new Workload("shifted", List.of(List.of(33L)), 1);
    Case subject = new Case(shifted, Method.ADAMW, Variant.BF16);
    try (Device device = Device.cpu(1)) {
      Inputs inputs = new Inputs(device, Inputs.Layout.of(subject));
      Parameter parameter = inputs.parameters().getFirst();
      float[] gradient = parameter.gradient().toFloatArray();
      Steps steps = new Steps(device, subject, inputs);
      steps.run();
      assertThat(parameter.gradient().toFloatArray()).containsOnly(0);
      steps.prepare();
      assertThat(parameter.gradient().toFloatArray()).isEqualTo(gradient).doesNotContain(0);
      assertThat(parameter.weight().address() % 16).isEqualTo(2);
    }
  }
}
