package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.CustomRule;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.Value;
import dev.descent.contract.RandomFormula;
import dev.descent.internal.cuda.Build;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.custom.CustomProgram;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The kernels that are made for a user's formula. */
@NeedsCuda
class CustomKernelsTest {
  /** A whole chunk, and a part of another. */
  private static final int SIZE = 4096 + 45;

  /** The random formulas launch every kernel of custom.cu. The last has what they lack. */
  static Stream<Rule> formulas() {
    Rule functions =
        Rule.custom(
            "functions",
            0.1,
            Map.of("p", 0.3),
            e -> {
              Value size = e.gradient().abs().pow(e.setting("p").add(e.step().log()));
              return e.learningRate().neg().exp().mul(size.sub(e.weight().square().neg().exp()));
            });
    return Stream.concat(
        IntStream.range(0, 10).mapToObj(seed -> new RandomFormula(seed).rule()),
        Stream.of(functions));
  }

  @ParameterizedTest
  @MethodSource("formulas")
  void everyFormatGivesTheBitsOfTheCpu(Rule rule) {
    assertThat(train(() -> Device.cuda(0), rule)).isEqualTo(train(Device::cpu, rule));
  }

  @Test
  void theDriverGetsOneKernelAndNoNameThatTheUserChose() throws IOException {
    CustomRule rule =
        Rule.custom(
            "secretRule",
            1,
            Map.of("secretSetting", 1),
            e -> e.store("secretState", e.state("secretState").add(e.setting("secretSetting"))));
    try (InputStream in = Build.class.getResourceAsStream("native/custom.ptx")) {
      String template = new String(in.readAllBytes(), StandardCharsets.US_ASCII);
      for (String kernel : List.of("prepare_custom", "update_1_F32_FULL")) {
        assertThat(FormulaPtx.module(template, kernel, CustomProgram.of(rule.formula())))
            .containsOnlyOnce(".entry")
            .contains(".entry " + kernel + "(", "%node")
            .doesNotContain("secret", "_PART");
      }
    }
  }

  private static Map<String, String> train(Supplier<Device> open, Rule rule) {
    try (Device device = open.get()) {
      Optimizer.Builder builder = Optimizer.builder(device).schedule(Schedule.warmup(3));
      for (Storage storage : Storage.values()) {
        for (DType type : List.of(DType.F32, DType.BF16, DType.F16)) {
          Parameter parameter = parameter(device, type + " " + storage, type, gaussian(0, SIZE));
          builder.add(rule, List.of(parameter), storage);
        }
      }
      Optimizer optimizer = builder.build();
      for (int t = 1; t <= 2; t++) {
        float[] gradient = gaussian(t, SIZE);
        System.arraycopy(new float[] {0, -0f, 1e-20f, -1e-42f}, 0, gradient, 40, 4);
        optimizer.parameters().forEach(parameter -> parameter.gradient().copyFrom(gradient));
        optimizer.step();
      }
      optimizer.synchronize();
      return snapshot(optimizer);
    }
  }
}
