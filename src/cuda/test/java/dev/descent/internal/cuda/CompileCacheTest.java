package dev.descent.internal.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** {@code kernels/cached}, around a compiler that joins its source and its header. */
@EnabledOnOs(OS.LINUX)
class CompileCacheTest {
  private static final Path SCRIPT = Path.of("../../kernels/cached").toAbsolutePath();

  @TempDir Path folder;

  @BeforeEach
  void writeCompiler() throws IOException {
    assumeTrue(Files.exists(SCRIPT), "The sources are not here");
    Files.writeString(folder.resolve("version"), "1");
    Files.writeString(
        folder.resolve("compiler"),
        """
        [ "$1" != --version ] || exec cat ../version
        echo >>../runs
        grep -q edits source && echo edited >header
        cat source header >output
        echo report >&2
        ! grep -q error source
        """);
    assertThat(folder.resolve("compiler").toFile().setExecutable(true)).isTrue();
  }

  @Test
  void concurrentClonesCompileOnce() throws Exception {
    List<Process> builds = new ArrayList<>();
    for (int i = 0; i < 4; i++) {
      builds.add(start("clone " + i, "a", "b", "-O3"));
    }
    for (int i = 0; i < 4; i++) {
      assertThat(new String(builds.get(i).getErrorStream().readAllBytes(), UTF_8))
          .isEqualTo("report\n");
      assertThat(builds.get(i).waitFor()).isZero();
      assertThat(folder.resolve("clone " + i).resolve("output")).hasContent("ab");
    }
    assertThat(runs()).isOne();
  }

  @Test
  void anyChangeCompilesAgain() throws Exception {
    assertThat(build("a", "b", "-O3")).isEqualTo("ab");
    assertThat(build("c", "b", "-O3")).isEqualTo("cb");
    assertThat(build("b", "a", "-O3")).isEqualTo("ba");
    assertThat(build("a", "b", "-O2")).isEqualTo("ab");
    assertThat(build("a", "b", "-O3")).isEqualTo("ab");
    assertThat(runs()).isEqualTo(4);
    Files.writeString(folder.resolve("version"), "2");
    assertThat(build("a", "b", "-O3")).isEqualTo("ab");
    assertThat(runs()).isEqualTo(5);
  }

  @Test
  void neitherAFailureNorTheOutputOfAnEditedInputIsKept() throws Exception {
    for (int i = 0; i < 2; i++) {
      assertThat(start("clone", "error", "b", "").waitFor()).isOne();
      assertThat(build("edits", "b", "")).isEqualTo("editsedited\n");
    }
    assertThat(runs()).isEqualTo(4);
  }

  @Test
  void aCacheThatCannotBeWrittenIsNotUsed() throws Exception {
    Files.createFile(folder.resolve("cache"));
    assertThat(build("a", "b", "")).isEqualTo("ab");
  }

  private String build(String source, String header, String flags) throws Exception {
    assertThat(start("clone", source, header, flags).waitFor()).isZero();
    return Files.readString(folder.resolve("clone/output"));
  }

  private Process start(String name, String source, String header, String flags)
      throws IOException {
    Path clone = Files.createDirectories(folder.resolve(name));
    Files.writeString(clone.resolve("source"), source);
    Files.writeString(clone.resolve("header"), header);
    ProcessBuilder builder =
        new ProcessBuilder(
            "sh",
            SCRIPT.toString(),
            "output",
            flags,
            "source",
            "header",
            "--",
            "../compiler",
            "-c");
    builder.environment().put("XDG_CACHE_HOME", folder.resolve("cache").toString());
    return builder.directory(clone.toFile()).start();
  }

  private long runs() throws IOException {
    return Files.size(folder.resolve("runs"));
  }
}
