package dev.descent.benchmarks.sharded;

import dev.descent.benchmarks.harness.Runner;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Timing;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** A size of the GPT example's model. Each sample is a short run of the whole program. */
enum GptCase {
  /** The example's default, with 120K parameters. */
  SMALL(2, 64, 64, 8, 200),
  /** The same in a longer run, once the JIT has done most of its work. */
  WARM(2, 64, 64, 8, 1000),
  /** 11M parameters. */
  LARGE(6, 384, 128, 4, 6);

  private static final Pattern SPEED = Pattern.compile("([\\d,]+) tokens/s");

  final int layers;
  final int width;
  final int context;

  /** Of each worker's batch. */
  final int rows;

  /** A run takes this many steps to warm up, and times as many more. */
  private final int steps;

  GptCase(int layers, int width, int context, int rows, int steps) {
    this.layers = layers;
    this.width = width;
    this.context = context;
    this.rows = rows;
    this.steps = steps;
  }

  /** Times an iteration of a program that takes the example's options and reports as it does. */
  Timer timer(List<String> program, int workers, Map<String, String> variables) {
    int batch = rows * workers;
    List<String> command = new ArrayList<>(program);
    command.add(Runner.FOLDER.resolve("../LICENSE").toString());
    command.addAll(List.of("--layers=" + layers, "--width=" + width, "--context=" + context));
    command.addAll(List.of("--batch=" + batch, "--micro-batch=" + rows));
    command.addAll(List.of("--steps=" + 2 * steps, "--report-every=" + steps));
    return Timer.ofSamples(
        () -> {
          try (WorkerGroup group = new WorkerGroup(command, workers, variables)) {
            String speed = SPEED.matcher(group.output()).results().toList().getLast().group(1);
            double tokensPerSecond = Double.parseDouble(speed.replace(",", ""));
            return new Timing(1e3 * batch * context / tokensPerSecond, 0, 0);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
  }
}
