package dev.descent.cli.train;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.cli.Run;
import dev.descent.cli.model.Score;
import dev.descent.cli.options.RuleName;
import dev.descent.internal.cuda.NeedsCuda;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class TrainCommandTest {
  @ParameterizedTest
  @MethodSource("dev.descent.cli.options.RuleName#all")
  void everyRuleLearnsTheDigitsAtItsDefaultRate(RuleName rule) {
    assertThat(accuracy(Run.of("train --device cpu --rule", rule))).isGreaterThanOrEqualTo(96);
  }

  @NeedsCuda
  @ParameterizedTest
  @ValueSource(strings = {"fp32", "fp16 --clip 1 --schedule wsd", "bf16 --storage compact"})
  void cudaLearnsAsTheCpuDoes(String precision) {
    String train = "train --epochs 2 --hidden 64 --learning-rate 0.02 --precision " + precision;
    Run cuda = Run.of(train, "--device", "cuda");
    assertThat(cuda.lines().getFirst()).contains("cuda:0");
    double onCpu = accuracy(Run.of(train, "--device", "cpu"));
    assertThat(accuracy(cuda)).isGreaterThan(88).isBetween(onCpu - 1.5, onCpu + 1.5);
  }

  @Test
  void everyFlagChangesTheRun() {
    List<String> losses =
        Stream.of(
                "",
                "--rule nadam",
                "--seed 1",
                "--hidden 255",
                "--clip 0.5",
                "--precision bf16",
                "--precision fp16",
                "--storage bf16",
                "--storage compact",
                "--schedule warmup",
                "--schedule linear",
                "--schedule cosine",
                "--schedule step",
                "--schedule exponential",
                "--schedule wsd")
            .map(flag -> Run.of("train --device cpu --epochs 2 --learning-rate 0.05 " + flag))
            .map(run -> run.lines().subList(4, 6).toString().replaceAll("[\\d.]+ s", ""))
            .map(epochs -> epochs.replaceAll(" +", " "))
            .toList();
    assertThat(losses).doesNotHaveDuplicates();
  }

  @Test
  void fp16SkipsTheStepsThatOverflow() {
    Run run = Run.of("train --device cpu --epochs 1 --precision fp16 --learning-rate 0.3");
    assertThat(run.lines()).anyMatch(line -> line.matches("skipped \\d+ of 23 steps.*"));
  }

  @Test
  void aPipeGetsOnePlainLineForEachEpoch() {
    StringWriter piped = showOneEpoch(false);
    assertThat(piped.toString())
        .matches("epoch  3/12  loss 0.5000  test loss 0.2500  accuracy  87.5% +[\\d.]+ s\\R");
  }

  @Test
  void aTerminalGetsABarThatTheResultReplaces() {
    assertThat(showOneEpoch(true).toString())
        .containsSubsequence("\r", "=", " 50%", "\r\033[K", "87.5%");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          --rule adamm          | 2 | expected one of sgd, momentum
          --precision fp8       | 2 | fp32, bf16, fp16
          --storage tiny        | 2 | full, bf16, compact
          --schedule sine       | 2 | cosine
          --device tpu          | 2 | auto, cpu, cuda or cuda:N
          --epochs 0            | 2 | --epochs is 0
          --epochs many         | 2 | 'many' is not an int
          --hidden -3           | 2 | --hidden is -3
          --learning-rate NaN   | 2 | --learning-rate is NaN
          --clip 0              | 2 | --clip is 0
          --batch 32            | 2 | Unknown option
          --hidden 2000000000   | 1 | too wide
          --device cuda:999     | 1 | CUDA
          --epochs 9000000 --schedule cosine --device cpu | 1 | --epochs 9000000
          --rule sgd --learning-rate 1e30 --device cpu    | 1 | try a lower --learning-rate
          """)
  void aBadFlagGetsOneLine(String flags, int status, String phrase) {
    Run.of("train " + flags).failsWith(status, phrase);
  }

  private static StringWriter showOneEpoch(boolean isTerminal) {
    StringWriter out = new StringWriter();
    try (ProgressBar progress = new ProgressBar(new PrintWriter(out), isTerminal, 12)) {
      progress.start(3);
      progress.advance(1, 2);
      progress.finish(new Score(0.5, 0), new Score(0.25, 0.875));
    }
    return out;
  }

  private static double accuracy(Run run) {
    String last = run.lines().getLast();
    assertThat(last).matches("test accuracy \\d+\\.\\d%");
    return Double.parseDouble(last.replaceAll("[^\\d.]", ""));
  }
}
