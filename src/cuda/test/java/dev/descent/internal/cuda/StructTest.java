package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.lang.foreign.AddressLayout;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.ValueLayout;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StructTest {
  private static final StructType SAMPLE =
      StructType.in("sample.cu", "Sample").int32("small").array("wide", JAVA_LONG, 2).float32("x");

  @Test
  void fieldsAreAlignedAsInC() {
    Struct struct =
        Struct.of(SAMPLE).set("small", true).set("wide", 1, 7).set("x", Float.MIN_VALUE);
    assertThat(struct.bytes().toArray(JAVA_LONG)).containsExactly(1, 0, 7, 1);
  }

  @Test
  void aWrongNameTypeOrIndexIsRefused() {
    Struct struct = Struct.of(SAMPLE);
    assertThatThrownBy(() -> struct.set("y", 1)).hasMessageContaining("Sample has no field y");
    assertThatThrownBy(() -> struct.set("x", 1)).hasMessageContaining("x cannot hold an integer");
    assertThatThrownBy(() -> struct.set("small", 1.0)).hasMessageContaining("floating-point");
    assertThatThrownBy(() -> struct.set("wide", struct)).hasMessageContaining("a Sample");
    assertThatThrownBy(() -> struct.set("small", 1L << 31)).isInstanceOf(ArithmeticException.class);
    assertThatThrownBy(() -> struct.set("wide", 2, 1))
        .isInstanceOf(IndexOutOfBoundsException.class);
  }

  @Test
  @NeedsCuda(emulator = true)
  void theCompilerConfirmsEveryLayout(@TempDir Path folder) throws Exception {
    assumeTrue(Files.isDirectory(Path.of("../../kernels")), "The sources are not here");
    List<StructType> types = new ArrayList<>();
    for (Field constant : Structs.class.getFields()) {
      types.add((StructType) constant.get(null));
    }
    StringBuilder source =
        new StringBuilder("#define RULES_WITHOUT_KERNELS\n#include <rule.cuh>\n");
    // A namespace for each file, since some use the same names.
    types.stream()
        .collect(groupingBy(StructType::file))
        .forEach(
            (file, own) -> {
              source.append(
                  "namespace %s {\n#include <%s>\n".formatted(file.replace('.', '_'), file));
              own.forEach(type -> appendAssertions(type, source));
              source.append("}\n");
            });
    Path file = Files.writeString(folder.resolve("layouts.cu"), source);
    Process compiler =
        new ProcessBuilder(
                nvcc(),
                "-std=c++17",
                "-w",
                "-I../../kernels",
                "-Itarget/classes/dev/descent/internal/cuda/native",
                "--fdevice-syntax-only",
                "-ptx",
                "-o",
                folder.resolve("layouts.ptx").toString(),
                file.toString())
            .redirectErrorStream(true)
            .start();
    String errors = new String(compiler.getInputStream().readAllBytes(), UTF_8);
    assertThat(compiler.waitFor())
        .as("Structs.java differs from the kernels:%n%s", errors)
        .isZero();
  }

  /** Looks for nvcc in the places that {@code native/build} does. */
  private static String nvcc() {
    Map<String, String> variables = System.getenv();
    Path inHome = Path.of(variables.getOrDefault("CUDA_HOME", "/usr/local/cuda"), "bin", "nvcc");
    return variables.getOrDefault("NVCC", Files.exists(inHome) ? inHome.toString() : "nvcc");
  }

  private static void appendAssertions(StructType type, StringBuilder source) {
    source.append("static_assert(sizeof(%s) == %d, \"%1$s\");\n".formatted(type, type.byteSize()));
    type.fields()
        .forEach(
            (name, field) ->
                source.append(
                    """
                    namespace %1$s_%2$s {
                    using T = std::remove_extent_t<decltype(%1$s::%2$s)>;
                    static_assert(offsetof(%1$s, %2$s) == %3$d && sizeof(T) == %4$d &&
                                  sizeof(%1$s::%2$s) == %5$d * sizeof(T) && (%6$s), "%1$s.%2$s");
                    }
                    """
                        .formatted(
                            type,
                            name,
                            field.offset(),
                            field.element().byteSize(),
                            field.length(),
                            typeTest(field.element()))));
  }

  private static String typeTest(MemoryLayout element) {
    return switch (element) {
      case AddressLayout _ -> "std::is_pointer_v<T>";
      case ValueLayout.OfFloat _, ValueLayout.OfDouble _ -> "std::is_floating_point_v<T>";
      case ValueLayout _ -> "std::is_integral_v<T> || std::is_enum_v<T>";
      default -> "std::is_same_v<T, " + element.name().orElseThrow() + ">";
    };
  }
}
