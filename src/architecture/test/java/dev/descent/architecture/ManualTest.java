package dev.descent.architecture;

import static dev.descent.architecture.Manual.ROOT;
import static dev.descent.architecture.Manual.read;
import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.architecture.Manual.Block;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Set;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The opening examples and the links of the manual. {@link SnippetTest} runs its code. */
class ManualTest {
  private static final Pattern LINK = Pattern.compile("]\\((?!http)([^)#\\s]*)(?:#([^)]+))?\\)");

  /** The pages of docs/ that are not about calling the API. */
  private static final Set<String> WITHOUT_OPENING_EXAMPLE =
      Set.of(
          "adding-a-rule.md",
          "architecture.md",
          "choosing.md",
          "commands.md",
          "fine-tuning.md",
          "gpt.md",
          "installing.md",
          "performance.md");

  static Stream<Path> pagesAboutTheApi() throws IOException {
    Stream<Path> docs =
        Manual.pages().stream()
            .filter(page -> page.getParent().endsWith("docs"))
            .filter(page -> !WITHOUT_OPENING_EXAMPLE.contains(page.getFileName().toString()));
    return Stream.concat(Stream.of(ROOT.resolve("README.md")), docs);
  }

  @ParameterizedTest
  @MethodSource("pagesAboutTheApi")
  void aPageAboutTheApiOpensWithAWholeExample(Path page) {
    String introduction = read(page).split("(?m)^## ", 2)[0];
    assertThat(Manual.blocks(page, introduction).filter(Block::isJava).findFirst())
        .as("the first Java block before the first section")
        .hasValueSatisfying(
            block -> {
              assertThat(block.className()).isPresent();
              assertThat(block.code()).startsWith("import ").contains("void main(");
            });
  }

  @ParameterizedTest
  @MethodSource("dev.descent.architecture.Manual#pages")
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

  /** Returns the anchors that GitHub makes of a page's headings. */
  private static Stream<String> anchors(Path page) {
    return Pattern.compile("(?m)^#+ (.*)")
        .matcher(read(page))
        .results()
        .map(
            heading ->
                heading
                    .group(1)
                    .toLowerCase(Locale.ROOT)
                    .replaceAll("[^\\p{L}\\d _-]", "")
                    .replace(' ', '-'));
  }
}
