package dev.descent;

import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static dev.descent.contract.Fixtures.snapshot;
import static org.assertj.core.api.Assertions.assertThat;

import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** What happens in JVMs that were started in other ways. */
class JvmFlagsTest {
  private static final String VECTOR = "--add-modules=jdk.incubator.vector";

  @Test
  void aMissingFlagIsNamed() throws Exception {
    assertThat(runJvm()).contains("DeviceException", "--add-modules jdk.incubator.vector");
    assertThat(runJvm(VECTOR, "--illegal-native-access=deny"))
        .contains("DeviceException", "--enable-native-access");
  }

  @Test
  void aFlagThatTurnsTheOptimizingCompilerOffIsNamed() throws Exception {
    assertThat(runJvm(VECTOR, "-XX:TieredStopAtLevel=1"))
        .contains("started with -XX:TieredStopAtLevel=1", train());
  }

  @Test
  void narrowVectorsGiveTheSameBits() throws Exception {
    assertThat(runJvm(VECTOR, "-XX:MaxVectorSize=16"))
        .contains(train())
        .doesNotContain("optimizing compiler");
  }

  public static void main(String[] args) {
    System.out.println(train());
  }

  private static String train() {
    try (Device device = Device.cpu(1)) {
      Optimizer.Builder builder = Optimizer.builder(device);
      for (Storage storage : Storage.values()) {
        for (DType type : List.of(DType.BF16, DType.F16)) {
          Parameter parameter = parameter(device, type + " " + storage, type, gaussian(0, 4099));
          parameter.gradient().copyFrom(gaussian(1, 4099));
          builder.add(Rule.adamW(0.1), List.of(parameter), storage);
        }
      }
      Optimizer optimizer = builder.build();
      optimizer.step();
      optimizer.step();
      return snapshot(optimizer).toString();
    }
  }

  private static String runJvm(String... flags) throws Exception {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of(flags));
    command.addAll(
        List.of("-cp", System.getProperty("java.class.path"), JvmFlagsTest.class.getName()));
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    process.waitFor();
    return output;
  }
}
