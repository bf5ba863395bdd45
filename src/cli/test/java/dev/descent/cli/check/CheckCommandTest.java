package dev.descent.cli.check;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.cli.Run;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.NeedsCuda;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CheckCommandTest {
  @Test
  @NeedsCuda
  void theGpuAgreesWithTheCpu() {
    List<String> lines = Run.of("check --device cuda --rule radam,lamb,muon").lines();
    assertThat(lines.get(0)).startsWith("found cpu");
    assertThat(lines.get(1)).startsWith("found cuda:0");
    assertThat(lines).anyMatch(line -> line.matches("muon( +[\\d.e-]+){4}"));
    assertThat(lines).anyMatch(line -> line.startsWith("largest difference "));
    assertThat(lines.getLast()).endsWith("agrees with the CPU");
  }

  @Test
  @NeedsCuda(emulator = true)
  void aWrongKernelFailsTheCheck(@TempDir Path copy) throws Exception {
    String kernels = "dev/descent/internal/cuda/native/";
    Path nesterov = Files.createDirectories(copy.resolve(kernels)).resolve("nesterov.fatbin");
    // Plain momentum is Nesterov's rule with its look-ahead forgotten.
    try (InputStream momentum =
        ClassLoader.getSystemResourceAsStream(kernels + "momentum.fatbin")) {
      Files.copy(momentum, nesterov);
    }
    Run run = Run.withResourcesIn(copy, "check --rule momentum,nesterov");
    assertThat(run.out())
        .as(run.err())
        .endsWith(
            "DISAGREES with the CPU: nesterov fp32, nesterov clipped, nesterov bf16, nesterov"
                + " compact\n");
    assertThat(run.status()).isEqualTo(1);
  }

  @Test
  @NeedsCuda(emulator = true)
  void noGpuIsAFailureOnlyWhenOneWasAskedFor() {
    try (var _ = Emulator.set(Emulator.Value.DEVICES, 0)) {
      assertThat(Run.of("check").lines().getLast()).contains("no GPU, so nothing was checked");
      Run.of("check --device cuda").failsWith(1, "no CUDA device 0");
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void aGpuThatCannotBeUsedIsAFailure() {
    try (var _ = Emulator.set(Emulator.Value.DRIVER_VERSION, 11080)) {
      Run.of("check").failsWith(1, "a GPU that cannot be used");
    }
  }

  @Test
  void aNanIsNoAgreement() {
    List<float[]> expected = List.of(new float[] {1, -4}, new float[] {2});
    assertThat(AgreementCase.difference(expected, List.of(new float[] {2, -4}, new float[] {2})))
        .isEqualTo(0.25);
    assertThat(
            AgreementCase.difference(
                expected, List.of(new float[] {Float.NaN, -4}, new float[] {2})))
        .isNaN();
  }
}
