package dev.descent.distributed;

import static dev.descent.DType.F32;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.nio.file.Path;
import java.util.List;
import org.bytedeco.javacpp.FloatPointer;
import org.junit.jupiter.api.Test;

/** One worker alone trains 20M elements with -Xmx64m, beside a model that uses JavaCPP. */
class MemoryLimitTest {
  @Test
  void trainsIfTheWorkerStartsBeforeJavaCpp() throws Exception {
    assertThat(outputOf("worker-first")).contains("The last weight is -0.5");
  }

  @Test
  void namesTheFlagIfJavaCppHasAlreadyReadItsLimit() throws Exception {
    assertThat(outputOf("javacpp-first")).contains("-Dorg.bytedeco.javacpp.maxPhysicalBytes=0");
  }

  public static void main(String[] arguments) {
    if (arguments[0].equals("javacpp-first")) {
      new FloatPointer(1L).close();
    }
    long size = 20_000_000;
    try (Worker worker = Worker.builder(0, 1).join();
        Device device = Device.cpu()) {
      Tensor weight = device.allocate(F32, size);
      Tensor gradient = device.allocate(F32, size);
      gradient.slice(size - 1, 1).copyFrom(new float[] {1});
      List<Parameter> parameters = List.of(new Parameter("w", weight, gradient));
      worker.shard(Optimizer.builder(device).add(Rule.adamW(0.5), parameters)).step();
      new FloatPointer(1L).close(); // As the model's next forward pass would.
      System.out.printf("The last weight is %.1f%n", weight.slice(size - 1, 1).toFloatArray()[0]);
    }
  }

  private static String outputOf(String order) throws Exception {
    Process process =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--add-modules=jdk.incubator.vector",
                "--enable-native-access=ALL-UNNAMED",
                "-Duser.language=en",
                "-Xmx64m",
                "-cp",
                System.getProperty("java.class.path"),
                MemoryLimitTest.class.getName(),
                order)
            .redirectErrorStream(true)
            .start();
    return new String(process.getInputStream().readAllBytes(), UTF_8);
  }
}
