package dev.descent.cli.compare;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.Device;
import dev.descent.cli.Main;
import dev.descent.cli.Run;
import dev.descent.cli.compare.Trajectory.Point;
import dev.descent.solve.GradientCheck;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CompareTest {
  private final StringWriter output = new StringWriter();

  @Test
  void printsATableAndWritesBothPictures(@TempDir Path folder) throws IOException {
    assertThat(compare("--landscape=rosenbrock", "--method=sgd,newton-cg,sgd", "--out=" + folder))
        .isZero();
    assertThat(output.toString())
        .containsPattern("SGD +0.001 +200")
        .containsPattern("Newton-CG .* stationary");
    assertThat(ImageIO.read(folder.resolve("rosenbrock-paths.png").toFile()).getWidth())
        .isEqualTo(680);
    assertThat(ImageIO.read(folder.resolve("rosenbrock-loss.png").toFile())).isNotNull();
  }

  @Test
  void namesWhatIsWrongWithAFlag(@TempDir Path folder) throws IOException {
    assertThat(compare("--steps=0")).isEqualTo(2);
    assertThat(compare("--out=" + Files.createFile(folder.resolve("file")))).isEqualTo(1);
    assertThat(output.toString()).contains("--steps is 0", "--out must name a folder");
  }

  @Test
  void gradientsAgreeWithValues() {
    for (Landscape landscape : Landscape.values()) {
      assertThat(GradientCheck.of(landscape.objective(), new double[] {0.3, -0.7}).passed())
          .isEqualTo(landscape != Landscape.NOISE);
    }
  }

  @Test
  void eachLandscapeShowsItsBehaviour() {
    assertThat(turns(run(ComparedMethod.SGD, Landscape.VALLEY)))
        .isGreaterThan(3 * turns(run(ComparedMethod.MOMENTUM, Landscape.VALLEY)));
    assertThat(run(ComparedMethod.SGD, Landscape.SADDLE).loss()).isGreaterThan(0.2);
    assertThat(run(ComparedMethod.MOMENTUM, Landscape.SADDLE).loss()).isLessThan(1e-3);
    assertThat(turns(run(ComparedMethod.SGD, Landscape.NOISE)))
        .isGreaterThan(2 * turns(run(ComparedMethod.MOMENTUM, Landscape.NOISE)));
    assertThat(run(ComparedMethod.ADAGRAD, Landscape.SLOPE).loss()).isGreaterThan(5);
    assertThat(run(ComparedMethod.RMSPROP, Landscape.SLOPE).loss()).isLessThan(0.01);
  }

  @Test
  void anEmptyListOfNamesIsRefusedInOneLine() {
    Run.of("compare --method ,").failsWith(2, "--method has no name");
    Run.of("compare --landscape ,").failsWith(2, "--landscape has no name");
  }

  private int compare(String... flags) {
    PrintWriter writer = new PrintWriter(output, true);
    String[] arguments = ("compare\0" + String.join("\0", flags)).split("\0", -1);
    return Main.commandLine().setOut(writer).setErr(writer).execute(arguments);
  }

  private static Trajectory run(ComparedMethod method, Landscape landscape) {
    try (Device cpu = Device.cpu(1)) {
      return method.run(landscape, 200, cpu);
    }
  }

  /** Counts the steps that reverse the direction of travel in y. */
  private static long turns(Trajectory trajectory) {
    List<Double> y = trajectory.points().stream().map(Point::y).toList();
    return IntStream.range(2, y.size())
        .filter(i -> (y.get(i) - y.get(i - 1)) * (y.get(i - 1) - y.get(i - 2)) < 0)
        .count();
  }
}
