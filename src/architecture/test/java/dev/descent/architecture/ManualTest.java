package dev.descent.architecture;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The whole examples and the links in the README and in docs/. */
class ManualTest {
  private static final Path ROOT = Path.of("../..");
  private static final String CLASS_PATH = System.getProperty("java.class.path");
  private static final Pattern JAVA_BLOCK = Pattern.compile("(?ms)^```java\n(.*?)^```");
  private static final Pattern PUBLIC_CLASS =
      Pattern.compile("(?m)^public (?:final )?class (\\w+)");
  private static final Pattern NEEDS_MORE_THAN_CORE =
      Pattern.compile(
          "(?m)^import (?!(static )?(java\\.|dev\\.descent\\.(solve\\.|adapter\\.)?[A-Z]))");
  private static final Pattern LINK = Pattern.compile("]\\((?!http)([^)#\\s]*)(?:#([^)]+))?\\)");

  /** The pages of docs/ that are not about calling the API. */
  private static final Set<String> WITHOUT_OPENING_EXAMPLE =
      Set.of(
          "adding-a-rule.md",
          "architecture.md",
          "choosing.md",
          "commands.md",
          "gpt.md",
          "installing.md",
          "performance.md");

  /** A Java block that declares a public class. Other blocks are fragments. */
  record Example(Path page, String name, String source) {
    @Override
    public String toString() {
      return page.getFileName() + ": " + name;
    }
  }

  @TempDir Path folder;

  static List<Path> pages() throws IOException {
    try (Stream<Path> docs = Files.list(ROOT.resolve("docs"))) {
      Stream<Path> others =
          Stream.of("README.md", "CHANGELOG.md", "benchmarks/README.md").map(ROOT::resolve);
      return Stream.concat(others, docs.filter(file -> file.toString().endsWith(".md")).sorted())
          .toList();
    }
  }

  static Stream<Path> pagesAboutTheApi() throws IOException {
    Stream<Path> docs =
        pages().stream()
            .filter(page -> page.getParent().endsWith("docs"))
            .filter(page -> !WITHOUT_OPENING_EXAMPLE.contains(page.getFileName().toString()));
    return Stream.concat(Stream.of(ROOT.resolve("README.md")), docs);
  }

  static Stream<Example> examples() throws IOException {
    return pages().stream()
        .flatMap(
            page ->
                firstGroups(JAVA_BLOCK, read(page))
                    .flatMap(
                        source ->
                            firstGroups(PUBLIC_CLASS, source)
                                .map(name -> new Example(page, name, source))));
  }

  @ParameterizedTest
  @MethodSource("examples")
  @Timeout(120)
  void anExampleCompilesAndRunsIfItNeedsOnlyCore(Example example) throws Exception {
    Path file = Files.writeString(folder.resolve(example.name() + ".java"), example.source());
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    int status =
        ToolProvider.getSystemJavaCompiler()
            .run(null, errors, errors, "-proc:none", "-cp", CLASS_PATH, file.toString());
    assertThat(status).as(errors.toString(StandardCharsets.UTF_8)).isZero();
    if (example.source().contains("void main(")
        && !NEEDS_MORE_THAN_CORE.matcher(example.source()).find()) {
      run(example.name());
    }
  }

  @ParameterizedTest
  @MethodSource("pagesAboutTheApi")
  void aPageAboutTheApiOpensWithAWholeExample(Path page) {
    String introduction = read(page).split("(?m)^## ", 2)[0];
    assertThat(firstGroups(JAVA_BLOCK, introduction).findFirst())
        .as("the first Java block before the first section")
        .hasValueSatisfying(
            source ->
                assertThat(source)
                    .startsWith("import ")
                    .containsPattern(PUBLIC_CLASS)
                    .contains("void main("));
  }

  @ParameterizedTest
  @MethodSource("pages")
  void everyLinkLeadsToAFileAndAHeading(Path page) {
    String prose = read(page).replaceAll("(?ms)^```.*?^```", "");
    for (MatchResult link : LINK.matcher(prose).results().toList()) {
      Path target = link.group(1).isEmpty() ? page : page.resolveSibling(link.group(1));
      assertThat(target).exists();
      if (link.group(2) != null) {
        assertThat(anchors(target)).as(link.group()).contains(link.group(2));
      }
    }
  }

  private void run(String mainClass) throws IOException, InterruptedException {
    Path log = folder.resolve("output.txt");
    Process process =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--add-modules=jdk.incubator.vector",
                "--enable-native-access=ALL-UNNAMED",
                "--class-path=" + folder + File.pathSeparator + CLASS_PATH,
                mainClass)
            .directory(folder.toFile())
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    try {
      assertThat(process.waitFor()).as(() -> read(log)).isZero();
    } finally {
      process.destroyForcibly();
    }
  }

  /** Returns the anchors that GitHub makes of a page's headings. */
  private static Stream<String> anchors(Path page) {
    return firstGroups(Pattern.compile("(?m)^#+ (.*)"), read(page))
        .map(
            heading ->
                heading
                    .toLowerCase(Locale.ROOT)
                    .replaceAll("[^\\p{L}\\d _-]", "")
                    .replace(' ', '-'));
  }

  private static Stream<String> firstGroups(Pattern pattern, String text) {
    return pattern.matcher(text).results().map(match -> match.group(1));
  }

  private static String read(Path file) {
    try {
      return Files.readString(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
