package dev.descent.benchmarks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.descent.Device;
import dev.descent.Parameter;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import picocli.CommandLine;

class CatalogTest {
  private static List<Case> select(boolean cuda, String... words) {
    return CommandLine.populateCommand(new Arguments(), words).select(Catalog.all(cuda));
  }

  @Test
  void workloadsHaveTheirModelsSizes() {
    assertThat(Workload.GPT2.shapes()).hasSize(148);
    assertThat(Workload.GPT2.elements()).isEqualTo(124_439_808);
    assertThat(Workload.HIDDEN.shapes()).hasSize(48);
    assertThat(Workload.LARGE.elements()).isBetween(1_300_000_000L, 1_400_000_000L);
    assertThat(Workload.LORA.elements()).isEqualTo(192 * 8 * 768);
    assertThat(Workload.MANY.elements()).isEqualTo(10 * Workload.TINY.elements());
    assertThat(Workload.WIDE.elements()).isEqualTo(10 * Workload.TINY.elements());
    assertThat(Workload.ODD.shapes()).allMatch(shape -> Workload.size(shape) % 2 == 1);
  }

  @ParameterizedTest
  @CsvSource({
    "lora/sgd, 14155776, 3, 10",
    "tiny/adadelta, 28672000, 8, 20",
    "gpt2/adamw, 3484314624, 1, 1.1",
    "gpt2/rmsprop, 2488796160, 4, 2.5",
    "gpt2/clip-adamw, 3982073856, 1.4, 1.4",
    "gpt2/bf16-adamw, 3733194240, 2, 2",
    "gpt2/bf16_state-adamw, 1742157312, 2, 2",
    "gpt2/compact-adamw, 1493277696, 2.2, 2.2",
    "table/sparse-adam, 7340032, 2, 3"
  })
  void aCaseKnowsItsFloorAndItsTargets(String name, long bytes, double cpu, double cuda) {
    Case subject = select(false, "^" + name + "$").getFirst();
    assertThat(subject.floorBytes()).isEqualTo(bytes);
    assertThat(Target.of(subject, false).ratio()).isEqualTo(cpu);
    assertThat(Target.of(subject, true).ratio()).isEqualTo(cuda);
  }

  @Test
  void filtersPickCases() {
    assertThat(select(true)).extracting(Case::name).doesNotHaveDuplicates().contains("large/lamb");
    assertThat(select(false, "tiny/adam", "muon", "--except", "max"))
        .extracting(Case::name)
        .containsExactly("tiny/adam", "tiny/adamw", "matrix/muon");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> select(false, "large"))
        .withMessageContaining("No case matches [large]");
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
