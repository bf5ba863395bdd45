package dev.descent.architecture;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.architecture.Manual.Block;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Compiles every Java block of the manual in one call, and runs them in one JVM for each framework.
 *
 * <p>A block with a public class is a whole program. Any other is a fragment, which a template in
 * test/snippets includes with the line {@code // snippet PAGE.md: TEXT}, where TEXT occurs in only
 * that fragment of the page. The template declares what the fragment uses, and checks what it has
 * done. A template's public methods are run, and its others are only compiled.
 */
class SnippetTest {
  private static final String CLASS_PATH = System.getProperty("java.class.path");
  private static final Pattern INCLUDE = Pattern.compile("(?m)^ *// snippet (\\S+): (.+)$");
  private static final Pattern PACKAGE = Pattern.compile("(?m)^package ([\\w.]+);");

  /** Their native libraries cannot share a process. */
  enum Framework {
    DJL,
    DL4J,
    PYTORCH_OR_NONE;

    static Framework of(String source) {
      if (source.contains("import ai.djl.")) {
        return DJL;
      }
      return source.contains("import org.deeplearning4j.") ? DL4J : PYTORCH_OR_NONE;
    }
  }

  private record Source(Path file, String className, String code) {
    /** A program for Spark needs spark-submit and its data, so it is only compiled. */
    boolean runsWith(Framework framework) {
      return Framework.of(code) == framework && !code.contains("new JavaSparkContext(");
    }
  }

  @TempDir static Path folder;
  private static final List<Block> FRAGMENTS = new ArrayList<>();
  private static final Set<Block> INCLUDED = new HashSet<>();
  private static final List<Source> SOURCES = new ArrayList<>();

  @BeforeAll
  static void compile() throws IOException {
    for (Path page : Manual.pages()) {
      for (Block block : Manual.blocks(page, Manual.read(page)).toList()) {
        if (block.isJava() && block.className().isPresent()) { // Two pages may use one name.
          write(block.className().get(), "package program" + SOURCES.size() + "; " + block.code());
        } else {
          FRAGMENTS.add(block);
        }
      }
    }
    try (Stream<Path> templates = Files.list(Path.of("test/snippets"))) {
      for (Path template : templates.sorted().toList()) {
        String name = template.getFileName().toString().replace(".java.in", "");
        write(name, INCLUDE.matcher(Manual.read(template)).replaceAll(SnippetTest::include));
      }
    }
    Stream<String> options = Stream.of("-proc:none", "-cp", CLASS_PATH, "-d", folder + "/classes");
    Stream<String> files = SOURCES.stream().map(source -> source.file().toString());
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    int status =
        ToolProvider.getSystemJavaCompiler()
            .run(null, errors, errors, Stream.concat(options, files).toArray(String[]::new));
    assertThat(status).as(() -> errors.toString(UTF_8)).isZero();
  }

  private static String include(MatchResult line) {
    List<Block> matching =
        FRAGMENTS.stream()
            .filter(block -> block.page().equals(line.group(1)))
            .filter(block -> block.code().contains(line.group(2)))
            .toList();
    assertThat(matching).as("the fragments that match " + line.group().strip()).hasSize(1);
    INCLUDED.add(matching.getFirst());
    int indent = line.group().indexOf('/'); // A block of Python goes into a text block.
    return Matcher.quoteReplacement(matching.getFirst().code().indent(indent));
  }

  private static void write(String name, String code) throws IOException {
    String packageName = PACKAGE.matcher(code).results().findFirst().orElseThrow().group(1);
    Path file = Files.createDirectories(folder.resolve(packageName)).resolve(name + ".java");
    Files.writeString(file, code);
    SOURCES.add(new Source(file, packageName + "." + name, code));
  }

  @Test
  void aTemplateIncludesEachFragment() {
    assertThat(FRAGMENTS.stream().filter(block -> block.isJava() && !INCLUDED.contains(block)))
        .as("Java fragments that no template in src/architecture/test/snippets includes")
        .isEmpty();
  }

  @ParameterizedTest
  @EnumSource
  @Timeout(600)
  void theProgramsAndTheTemplatesRun(Framework framework) throws Exception {
    Path work = Files.createDirectory(folder.resolve(framework.name()));
    Path log = folder.resolve(framework + ".log");
    List<String> classes =
        SOURCES.stream().filter(s -> s.runsWith(framework)).map(Source::className).toList();
    assertThat(classes).isNotEmpty();
    ProcessBuilder java =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--add-modules=jdk.incubator.vector",
                "--enable-native-access=ALL-UNNAMED",
                "--sun-misc-unsafe-memory-access=allow",
                "-XX:+UseSerialGC",
                "--class-path=" + folder + "/classes" + File.pathSeparator + CLASS_PATH,
                "-Dai.djl.offline=true",
                "-DOPT_OUT_TRACKING=true",
                "-Ddescent.root=" + Manual.ROOT.toAbsolutePath(),
                SnippetRunner.class.getName(),
                work.toString())
            .directory(work.toFile())
            .redirectOutput(ProcessBuilder.Redirect.DISCARD)
            .redirectError(log.toFile());
    java.command().addAll(classes);
    // One worker, which opens no socket. On tiny tensors, more threads only wait for each other.
    java.environment().putAll(Map.of("RANK", "0", "WORLD_SIZE", "1", "OMP_NUM_THREADS", "1"));
    Process process = java.start();
    try {
      assertThat(process.waitFor()).as(() -> Manual.read(log)).isZero();

    } finally {
      process.destroyForcibly();
    }
  }
}
