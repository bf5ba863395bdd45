package dev.descent.examples.gpt;

import static dev.descent.examples.gpt.TrainingTest.TEXT;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CancellationException;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.bytedeco.pytorch.global.torch;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class MainTest {
  private static final String SMALL =
      "--context=8 --layers=1 --batch=5 --micro-batch=2 --threads=1 --steps=12 --report-every=4";

  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(strings = {"--storage=full", "--storage=compact --bf16", "--rule=schedule_free"})
  void learnsAndResumesToTheSameBits(String flags) {
    Path unbroken = folder.resolve("unbroken");
    assertThat(run(0, TEXT, unbroken, flags)) // A guess gives ln 256 = 5.5.
        .containsPattern("step    12  loss [34]\\.\\d+  held-out loss [34]\\..* tokens/s");

    Path resumed = folder.resolve("resumed");
    PrintStream stopsAtStep8 =
        new PrintStream(OutputStream.nullOutputStream(), true, UTF_8) {
          @Override
          public void println(String line) {
            if (line.startsWith("step     8")) {
              throw new CancellationException();
            }
          }
        };
    assertThatThrownBy(() -> Main.run(stopsAtStep8, stopsAtStep8, args(TEXT, resumed, flags)))
        .isInstanceOf(CancellationException.class);
    assertThat(run(0, TEXT, resumed, flags)).contains("Resuming after step 4");

    assumeFalse(torch.cuda_is_available(), "PyTorch's backward pass is not repeatable on a GPU");
    assertThat(resumed).hasSameBinaryContentAs(unbroken);
  }

  @Test
  void stepsInBackwardAndDoesNotResumeWithClipping() {
    Path checkpoint = folder.resolve("checkpoint");
    assertThat(run(0, TEXT, checkpoint, "--step-in-backward --batch=2"))
        .contains("gradients freed during backward")
        .containsPattern("step    12  loss [34]\\.")
        .doesNotContain("norm");
    assertRefused(TEXT, checkpoint, "--batch=2", checkpoint.toString());
  }

  /** The five rows of a batch do not split evenly, and each evaluation swaps the average in. */
  @Test
  void twoLocalWorkersFollowOneProcess() {
    assumeFalse(torch.cuda_is_available(), "Each worker would need a GPU");
    String one = run(0, TEXT, folder.resolve("one"), "--rule=schedule_free");
    String two = run(0, TEXT, folder.resolve("two"), "--rule=schedule_free --workers=2");
    assertThat(two).contains("sharded over 2 workers");
    assertThat(losses(two)).hasSize(7).containsExactly(losses(one), within(2e-4));
    assertThat(run(0, TEXT, folder.resolve("two"), "--rule=schedule_free --workers=1"))
        .contains("after step 12");
    assertRefused(TEXT, folder.resolve("two"), "--seed=0", "is a folder, which needs --workers");
    assertRefused(TEXT, folder.resolve("one"), "--workers=2", "workers save a folder");
  }

  private static double[] losses(String output) {
    return Pattern.compile("loss (\\S+)")
        .matcher(output)
        .results()
        .mapToDouble(loss -> Double.parseDouble(loss.group(1)))
        .toArray();
  }

  @Test
  void refusesTheCheckpointOfAnotherRunAndKeepsIt() throws IOException {
    Path checkpoint = folder.resolve("checkpoint");
    run(0, TEXT, checkpoint, "--seed=1");
    byte[] saved = Files.readAllBytes(checkpoint);
    Path edited =
        Files.writeString(folder.resolve("edited"), Files.readString(TEXT).replace("fog", "fig"));

    assertRefused(edited, checkpoint, "--seed=1", "is from another run: its text is");
    assertRefused(TEXT, checkpoint, "--seed=2", "its --seed is 1, not 2");
    assertRefused(TEXT, checkpoint, "--seed=1 --heads=2", "heads=4], not");
    assertRefused(TEXT, checkpoint, "--seed=1 --width=32", "shape");
    assertThat(checkpoint).hasBinaryContent(saved);
    assertRefused(TEXT, edited, "--seed=1", edited.toString());
    assertRefused(TEXT, folder.resolve("absent/file"), "--seed=1", "is missing or read-only");
  }

  @Test
  void needsAFileThatFillsARowInBothParts() throws IOException {
    Path text = folder.resolve("text");
    Path checkpoint = folder.resolve("checkpoint");
    assertRefused(text, checkpoint, "--seed=0", text + " is not a file");
    assertRefused(folder, checkpoint, "--seed=0", folder + " is not a file");
    assertRefused(Files.writeString(text, ""), checkpoint, "--seed=0", "has 0 tokens");
    assertRefused(Files.writeString(text, "x".repeat(89)), checkpoint, "--seed=0", "at least 90");
    run(0, Files.writeString(text, "x".repeat(90)), checkpoint, "--seed=0");
  }

  @ParameterizedTest
  @CsvSource({
    "--width=0, --width is 0",
    "--workers=6, --batch 5 has fewer rows than the 6 workers",
    "--shard-gradients, --shard-gradients needs --workers",
    "--step-in-backward, set --micro-batch to --batch",
    "--step-in-backward --workers=2 --batch=2, use --shard-gradients",
    "--lr=NaN, --lr is NaN",
    "--heads=5, --width 64 is not a multiple of --heads 5",
    "--storage=tiny, --storage"
  })
  void namesAWrongOption(String flags, String message) {
    assertRefused(TEXT, folder.resolve("checkpoint"), flags, message);
  }

  private static void assertRefused(Path text, Path checkpoint, String flags, String message) {
    assertThat(run(1, text, checkpoint, flags)).hasLineCount(1).contains(message);
  }

  /** Returns the standard output of a run that succeeds, or the error output of one that fails. */
  private static String run(int status, Path text, Path checkpoint, String flags) {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    ByteArrayOutputStream err = new ByteArrayOutputStream();
    int actual =
        Main.run(
            new PrintStream(out, true, UTF_8),
            new PrintStream(err, true, UTF_8),
            args(text, checkpoint, flags));
    assertThat(actual).as(err.toString(UTF_8)).isEqualTo(status);
    return (status == 0 ? out : err).toString(UTF_8);
  }

  private static String[] args(Path text, Path checkpoint, String flags) {
    return Stream.concat(
            Stream.of(text.toString(), "--checkpoint=" + checkpoint),
            Stream.of((SMALL + " " + flags).split(" ", -1)))
        .toArray(String[]::new);
  }
}
