package dev.descent.architecture;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The README and the pages of docs/, with their blocks of code. */
final class Manual {
  static final Path ROOT = Path.of("../..");

  private static final Pattern BLOCK = Pattern.compile("(?ms)^ *```(\\w*)\n(.*?)^ *```");
  private static final Pattern PUBLIC_CLASS =
      Pattern.compile("(?m)^public (?:final )?class (\\w+)");

  /** A block of code, and the name of its page's file. */
  record Block(String page, String language, String code) {
    /** Returns the name of the public class that a whole program has, and a fragment lacks. */
    Optional<String> className() {
      return PUBLIC_CLASS.matcher(code).results().map(match -> match.group(1)).findFirst();
    }

    boolean isJava() {
      return language.equals("java");
    }

    @Override
    public String toString() {
      return page + ": " + code.strip().lines().findFirst().orElse("");
    }
  }

  private Manual() {}

  static List<Path> pages() throws IOException {
    try (Stream<Path> docs = Files.list(ROOT.resolve("docs"))) {
      Stream<Path> others =
          Stream.of("README.md", "CHANGELOG.md", "benchmarks/README.md").map(ROOT::resolve);
      return Stream.concat(others, docs.filter(file -> file.toString().endsWith(".md")).sorted())
          .toList();
    }
  }

  /** Returns the blocks in a page's text, or in a part of it. */
  static Stream<Block> blocks(Path page, String text) {
    String name = page.getFileName().toString();
    return BLOCK.matcher(text).results().map(m -> new Block(name, m.group(1), m.group(2)));
  }

  static String read(Path file) {
    try {
      return Files.readString(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
