package dev.descent.pytorch;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.Rule;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Map;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;
import org.junit.jupiter.api.Test;

class MemoryLimitTest {
  @Test
  void stateBeyondJavaCppsLimitNamesTheFlag() throws Exception {
    Process process =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--add-modules=jdk.incubator.vector",
                "-Xmx256m",
                "-cp",
                System.getProperty("java.class.path"),
                getClass().getName())
            .redirectErrorStream(true)
            .start();
    assertThat(new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8))
        .contains("-Dorg.bytedeco.javacpp.maxPhysicalBytes=0");
  }

  public static void main(String[] arguments) {
    Tensor weight = torch.ones(80_000_000).requires_grad_();
    try (TorchOptimizer optimizer =
        TorchOptimizer.builder(Map.of("w", weight)).add(Rule.adamW(1e-3)).build()) {
      weight.sum().backward();
      optimizer.step();
    }
  }
}
