package dev.descent.architecture;

import static com.tngtech.archunit.base.DescribedPredicate.not;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.belongToAnyOf;
import static com.tngtech.archunit.core.domain.JavaClass.Predicates.resideInAPackage;
import static com.tngtech.archunit.core.domain.JavaModifier.PUBLIC;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.base.DescribedPredicate;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import dev.descent.CustomRule;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.OptimizerSpec;
import dev.descent.Rule;
import dev.descent.Value;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The dependencies among the main classes of every module in the top pom.xml. */
class ArchitectureTest {
  private static final Path ROOT = Path.of("../..");
  private static final Class<?>[] FACTORIES = {
    Device.class, Optimizer.class, OptimizerSpec.class, Rule.class, CustomRule.class, Value.class
  };
  private static final DescribedPredicate<JavaClass> ENGINE =
      resideInAPackage("dev.descent.internal..")
          .and(not(resideInAPackage("dev.descent.internal.settings")));
  private static JavaClasses all;

  @BeforeAll
  static void readEveryModule() throws IOException {
    List<Path> folders =
        Pattern.compile("<module>(.*)</module>")
            .matcher(Files.readString(ROOT.resolve("pom.xml")))
            .results()
            .map(module -> ROOT.resolve(module.group(1)))
            .filter(module -> Files.isDirectory(module.resolve("main")))
            .map(module -> module.resolve("target/classes"))
            .toList();
    assertThat(folders).as("Run mvn compile first").isNotEmpty().allMatch(Files::isDirectory);
    all = new ClassFileImporter().importPaths(folders);
  }

  /** The API's factories, such as {@code Device.cpu}, call the engine, which implements the API. */
  @Test
  void packagesHaveNoCycles() {
    slices()
        .matching("(**)")
        .should()
        .beFreeOfCycles()
        .ignoreDependency(belongToAnyOf(FACTORIES), ENGINE)
        .ignoreDependency(resideInAPackage("dev.descent.solve"), ENGINE)
        .check(all);
  }

  /** Adapters, Spark and the examples show what a user can build, so they get no more than one. */
  @Test
  void onlyTheEngineAndItsOwnToolsUseInternalPackages() {
    noClasses()
        .that()
        .resideOutsideOfPackages(
            "dev.descent",
            "dev.descent.internal..",
            "dev.descent.solve",
            "dev.descent.distributed..",
            "dev.descent.cli..",
            "dev.descent.benchmarks..")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("dev.descent.internal..")
        .check(all);
  }

  /** This also sees an example that is not a module, and a constant that javac has inlined. */
  @Test
  void noExampleNamesAnInternalPackage() throws IOException {
    try (Stream<Path> files = Files.walk(ROOT.resolve("examples"))) {
      assertThat(files.filter(file -> file.toString().endsWith(".java")))
          .isNotEmpty()
          .allSatisfy(file -> assertThat(file).content().doesNotContain("dev.descent.internal"));
    }
  }

  @Test
  void theTopPackageHoldsOnlyTheApi() {
    classes()
        .that()
        .resideInAPackage("dev.descent")
        .and()
        .areTopLevelClasses()
        .and()
        .doNotHaveSimpleName("package-info")
        .should()
        .bePublic()
        .check(all);
    noClasses()
        .that()
        .resideInAPackage("dev.descent")
        .and(not(belongToAnyOf(FACTORIES)))
        .should()
        .dependOnClassesThat(ENGINE)
        .check(all);
  }

  @Test
  void thePublicApiShowsNoInternalOrIncubatorType() {
    assertThat(all.stream().filter(ArchitectureTest::isApi).flatMap(t -> t.getMembers().stream()))
        .isNotEmpty()
        .filteredOn(member -> member.getModifiers().contains(PUBLIC))
        .allSatisfy(
            member ->
                assertThat(member.getAllInvolvedRawTypes())
                    .extracting(JavaClass::getName)
                    .as(member.getFullName())
                    .noneMatch(
                        name -> name.contains(".internal.") || name.contains(".incubator.")));
  }

  @Test
  void thePlanAndCheckpointsKnowNoBackEnd() {
    noClasses()
        .that()
        .resideInAnyPackage("dev.descent.internal.plan", "dev.descent.internal.checkpoint")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("dev.descent.internal.cpu..", "dev.descent.internal.cuda..")
        .check(all);
  }

  /** A JVM without the module must get as far as the message that names the flag. */
  @Test
  void onlyCodeThatRunsOnTheCpuDeviceUsesTheVectorApi() {
    noClasses()
        .that()
        .resideOutsideOfPackages(
            "dev.descent.internal.cpu..", "dev.descent.cli.model", "dev.descent.benchmarks..")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("jdk.incubator..")
        .check(all);
  }

  private static boolean isApi(JavaClass type) {
    return type.getModifiers().contains(PUBLIC) && !type.getPackageName().contains(".internal");
  }
}
