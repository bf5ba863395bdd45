package dev.descent.internal.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;
import static jcuda.driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.DeviceException;
import dev.descent.Tensor;
import dev.descent.internal.cuda.Emulator.Value;
import dev.descent.internal.device.BackendDevice;
import java.io.File;
import java.lang.foreign.MemorySegment;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a user sees on hosts that lack something. */
class OpeningTest {
  @TempDir Path folder;

  @Test
  void aJarWithoutKernelsSaysSo() throws Exception {
    URL[] jars =
        Stream.of(Device.class, CudaBackend.class, jcuda.Pointer.class)
            .map(type -> type.getProtectionDomain().getCodeSource().getLocation())
            .toArray(URL[]::new);
    try (URLClassLoader cpuOnly =
        new URLClassLoader(jars, ClassLoader.getPlatformClassLoader()) {
          @Override
          public URL findResource(String name) {
            return name.contains("/native/") ? null : super.findResource(name);
          }
        }) {
      Class<?> device = cpuOnly.loadClass(Device.class.getName());
      assertThatThrownBy(() -> device.getMethod("cuda", int.class).invoke(null, 0))
          .cause()
          .hasMessageContaining("jar is CPU-only");
    }
  }

  @Test
  @NeedsCuda
  void anOrdinalPastTheLastIsRefused() {
    int count = CudaBackend.deviceCount();
    assertThatThrownBy(() -> Device.cuda(count))
        .isInstanceOf(DeviceException.class)
        .hasMessageContaining("no CUDA device %d: the driver sees %d", count, count);
  }

  @Test
  @NeedsCuda(emulator = true)
  void autoFallsBackWithoutAGpu() {
    try (var _ = Emulator.set(Value.DEVICES, 0);
        Device device = Device.auto()) {
      assertThat(device.isCuda()).isFalse();
    }
    try (Device device = Device.auto()) {
      assertThat(device.isCuda()).isTrue();
    }
  }

  @ParameterizedTest
  @CsvSource({"DEVICES, 0, INFO", "DRIVER_VERSION, 11080, WARNING"})
  @NeedsCuda(emulator = true)
  void autoWarnsOnlyOfAGpuThatCannotBeUsed(Value setting, long value, String level) {
    List<String> levels = new ArrayList<>();
    Logger log = Logger.getLogger(Device.class.getName());
    log.setFilter(entry -> !levels.add(entry.getLevel().getName()));
    try (var _ = Emulator.set(setting, value)) {
      Device.auto().close();
    } finally {
      log.setFilter(null);
    }
    assertThat(levels).containsExactly(level);
  }

  @Test
  @NeedsCuda(emulator = true)
  void anOldDriverIsNamedBesideTheToolkit() {
    try (var _ = Emulator.set(Value.DRIVER_VERSION, 11080)) {
      assertThatThrownBy(() -> Device.cuda(0))
          .isInstanceOf(DeviceException.class)
          .hasMessageContainingAll("supports CUDA 11.8", "by CUDA " + CudaVersion.ofKernels());
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void aDriverTooOldForThePtxIsRefusedWhenTheDeviceOpens() {
    // No other test opens a third device, so its modules are not yet loaded.
    try (var _ = Emulator.set(Value.DEVICES, 3);
        var _ = Emulator.set(Value.MODULE_ERROR, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)) {
      assertThatThrownBy(() -> Device.cuda(2)).hasMessageContaining("Update the driver");
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void autoFallsBackRepeatedlyWithoutADriver() throws Exception {
    String output = runUser(Map.of("LD_LIBRARY_PATH", folder.toString()));
    assertThat(output.lines().filter(line -> line.contains("no NVIDIA driver"))).hasSize(2);
    assertThat(output.lines().filter(line -> line.startsWith("opened cpu"))).hasSize(2);
  }

  @Test
  @NeedsCuda(emulator = true)
  void cublas13InAPythonEnvironmentServesAndChangesNothingForOthers() throws Exception {
    Path packaged = folder.resolve("venv/lib/python3.13/site-packages/nvidia/cu13/lib");
    link(packaged, "cuda13/libcublas.so.13");
    link(folder, "libcuda.so.1");
    String output =
        runUser(Map.of("LD_LIBRARY_PATH", folder.toString(), "PATH", folder + "/venv/bin"));
    assertThat(output).contains("product 9.0");
    assumeFalse(output.contains("/libcublas.so.12"), "This host has a cuBLAS 12 of its own");
    assertThat(output)
        .contains(
            "cuda13/libcublas.so.13", "others get cuBLAS 12: false", "others get JCublas: false");
  }

  @Test
  @NeedsCuda(emulator = true)
  void aFrameworksCublasIsPreferredAndTheApplicationsJCublasStillLoads() throws Exception {
    String emulator = System.getenv("LD_LIBRARY_PATH");
    link(folder, "cuda13/libcublas.so.13");
    String output =
        runUser(
            Map.of("LD_LIBRARY_PATH", emulator, "FRAMEWORK_CUBLAS", folder + "/libcublas.so.13"));
    assertThat(output)
        .contains("product 9.0", "others get JCublas: true")
        .doesNotContain("/libcublas.so.12");
  }

  @Test
  @NeedsCuda(emulator = true)
  void theDeviceOpensWithoutCublas() throws Exception {
    link(folder, "libcuda.so.1");
    String output = runUser(Map.of("LD_LIBRARY_PATH", folder.toString()));
    assumeFalse(output.contains("/libcublas.so."), "This host has a cuBLAS of its own");
    assertThat(output).contains("opened cuda:0", "need cuBLAS 12 or 13");
  }

  @Test
  @NeedsCuda
  void nativesAreLoadedFromAPrivateFolderThatIsRemoved() throws Exception {
    Path leftover = folder.resolve("libJCudaDriver-12.6.0-linux-x86_64.so");
    Files.writeString(leftover, "not a library");
    assertThat(runUser(System.getenv())).contains("product 9.0", "temporary " + folder + "\n");
    try (Stream<Path> files = Files.list(folder)) {
      assertThat(files).containsExactly(leftover);
    }
  }

  private static void link(Path folder, String emulatorFile) throws Exception {
    String emulator = System.getenv("LD_LIBRARY_PATH").split(File.pathSeparator, -1)[0];
    Path target = Path.of(emulator, emulatorFile).toRealPath();
    Files.createSymbolicLink(Files.createDirectories(folder).resolve(target.getFileName()), target);
  }

  private String runUser(Map<String, String> environment) throws Exception {
    ProcessBuilder java =
        new ProcessBuilder(
            System.getProperty("java.home") + "/bin/java",
            "--add-modules=jdk.incubator.vector",
            "--enable-native-access=ALL-UNNAMED",
            "-XX:TieredStopAtLevel=1",
            "-Djava.io.tmpdir=" + folder,
            "--class-path=" + System.getProperty("java.class.path"),
            User.class.getName());
    java.environment().clear();
    java.environment().putAll(environment);
    Process process = java.redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertThat(process.waitFor()).as(output).isZero();
    return output;
  }

  /** Opens the best device twice, multiplies on it, and says what that did to the process. */
  static final class User {
    private User() {}

    static void main() throws Exception {
      Optional.ofNullable(System.getenv("FRAMEWORK_CUBLAS")).ifPresent(Natives::library);
      for (int i = 0; i < 2; i++) {
        try (Device device = Device.auto()) {
          System.out.println("opened " + device);
          if (BackendDevice.backendOf(device) instanceof CudaBackend cuda) {
            Tensor x = device.allocate(DType.F32, 2);
            x.copyFrom(0, MemorySegment.ofArray(new float[] {3}));
            long a = x.address();
            cuda.cublas().gemm(DType.F32, false, false, 1, 1, 1, 1, a, 1, a, 1, 0, a + 4, 1, 0);
            System.out.println("product " + x.toFloatArray()[1]);
          }
        } catch (DeviceException e) {
          System.out.println(e.getMessage());
        }
      }
      System.out.println("temporary " + System.getProperty("java.io.tmpdir"));
      Files.readAllLines(Path.of("/proc/self/maps")).stream()
          .filter(line -> line.contains("cublas"))
          .forEach(System.out::println);
      System.out.println("others get cuBLAS 12: " + Natives.library("libcublas.so.12").isPresent());
      System.out.println("others get JCublas: " + applicationCanLoadJCublas());
    }

    private static boolean applicationCanLoadJCublas() {
      try {
        Natives.initialize(JCublasLoader.CLASS_NAME, User.class.getClassLoader());
        return true;
      } catch (DeviceException e) {
        return false;
      }
    }
  }
}
