package dev.descent.architecture;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import japicmp.cmp.JApiCmpArchive;
import japicmp.cmp.JarArchiveComparator;
import japicmp.cmp.JarArchiveComparatorOptions;
import japicmp.model.JApiBehavior;
import japicmp.model.JApiChangeStatus;
import japicmp.model.JApiClass;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Compares the public API with the last release's, whose jars are in the folder {@code
 * DESCENT_LAST_RELEASE}. {@code scripts/last-release} makes that folder.
 */
class PublicApiTest {
  private static final Path ROOT = Path.of("../..");
  private static final List<String> LIBRARIES =
      List.of("core", "distributed", "djl", "dl4j", "pytorch", "spark");

  @Test
  void theChangelogNamesEachChangeThatCanBreakSourceCode(@TempDir Path folder) throws IOException {
    String release = System.getenv("DESCENT_LAST_RELEASE");
    assumeTrue(
        release != null || "true".equals(System.getenv("CI")), "DESCENT_LAST_RELEASE is not set");
    assertThat(release).as("DESCENT_LAST_RELEASE").isNotNull();
    JarArchiveComparatorOptions options = new JarArchiveComparatorOptions();
    options.getIgnoreMissingClasses().setIgnoreAllMissingClasses(true);
    options.setNoAnnotations(true);
    List<JApiClass> api =
        new JarArchiveComparator(options)
            .compare(archives(Path.of(release)), archives(pack(folder))).stream()
                .filter(type -> !type.getFullyQualifiedName().contains(".internal."))
                .toList();
    assertThat(api)
        .filteredOn(type -> type.getChangeStatus() == JApiChangeStatus.UNCHANGED)
        .hasSizeGreaterThan(20);

    Set<String> changes = new TreeSet<>();
    api.forEach(type -> changes.addAll(incompatibleChanges(type)));
    String newest = Files.readString(ROOT.resolve("CHANGELOG.md")).split("\n## ", -1)[1];
    List<String> entries = List.of(newest.split("\n[-|] ", -1));
    assertThat(changes)
        .filteredOn(change -> entries.stream().noneMatch(entry -> names(entry, change)))
        .as("Incompatible changes that the changelog's newest section does not name")
        .isEmpty();
  }

  /** Returns {@code Class#method} for a method, and {@code Class} for any other change. */
  private static List<String> incompatibleChanges(JApiClass type) {
    String name = type.getFullyQualifiedName().replaceAll(".*\\.", "").replace('$', '.');
    if (type.isSourceCompatible() || type.getChangeStatus() == JApiChangeStatus.NEW) {
      return List.of();
    }
    List<String> methods =
        type.getMethods().stream()
            .filter(method -> !method.isSourceCompatible())
            .map(JApiBehavior::getName)
            .map(method -> name + "#" + method)
            .toList();
    return methods.isEmpty() || type.getChangeStatus() == JApiChangeStatus.REMOVED
        ? List.of(name)
        : methods;
  }

  /** An entry names a method if it has both the class and the method in code spans. */
  private static boolean names(String entry, String change) {
    return Stream.of(change.split("#", -1))
        .allMatch(
            name -> Pattern.compile("[`.]" + Pattern.quote(name) + "[`(.]").matcher(entry).find());
  }

  private static Path pack(Path folder) {
    for (String library : LIBRARIES) {
      String classes = ROOT.resolve("src/" + library + "/target/classes").toString();
      String jar = folder.resolve(library + ".jar").toString();
      int status =
          ToolProvider.findFirst("jar")
              .orElseThrow()
              .run(System.out, System.err, "cf0", jar, "-C", classes, "dev");
      assertThat(status).as(library).isZero();
    }
    return folder;
  }

  private static List<JApiCmpArchive> archives(Path folder) throws IOException {
    List<JApiCmpArchive> archives = new ArrayList<>();
    try (Stream<Path> jars = Files.list(folder)) {
      jars.forEach(jar -> archives.add(new JApiCmpArchive(jar.toFile(), "n.a.")));
    }
    return archives;
  }
}
