package dev.descent.examples.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.examples.gpt.Main;
import dev.descent.spark.SparkWorkers;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/**
 * Runs the GPT example on Spark. The text and the checkpoint must be where all executors see them.
 */
public final class TrainGpt {
  private TrainGpt() {}

  /** Takes the number of workers, and then the arguments of {@code examples/gpt/run}. */
  public static void main(String[] arguments) {
    if (arguments.length < 2 || !arguments[0].matches("[1-9][0-9]{0,2}")) {
      System.err.println("Usage: TrainGpt WORKERS TEXT [the options of examples/gpt/run]");
      System.exit(2);
    }
    String[] options = Arrays.copyOfRange(arguments, 1, arguments.length);
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("gpt"))) {
      System.out.print(run(spark, Integer.parseInt(arguments[0]), options));
    }
  }

  /** Returns what worker 0 has printed. */
  static String run(JavaSparkContext spark, int workers, String... options) {
    String folder = Path.of("").toAbsolutePath().toString(); // Each executor has another.
    return new SparkWorkers()
        .run(
            spark,
            workers,
            worker -> {
              ByteArrayOutputStream log = new ByteArrayOutputStream();
              Main.train(worker, Path.of(folder), new PrintStream(log, true, UTF_8), options);
              return log.toString(UTF_8);
            })
        .getFirst();
  }
}
