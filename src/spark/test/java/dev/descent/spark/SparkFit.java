package dev.descent.spark;

import dev.descent.solve.Objective;
import dev.descent.solve.Result;
import dev.descent.solve.Solver;
import java.util.Arrays;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;

public class SparkFit {
  /** Logistic regression. A row holds a label of 0 or 1, and then the features. */
  static Objective logLoss(JavaSparkContext spark, JavaRDD<double[]> rows) {
    return (x, gradient) -> {
      Broadcast<double[]> weights = spark.broadcast(x.clone());
      // The sums are the gradient, and then the value.
      double[] sums =
          rows.treeAggregate(
              new double[x.length + 1],
              (sum, row) -> addRow(weights.value(), row, sum),
              (sum, other) -> {
                Arrays.setAll(sum, j -> sum[j] + other[j]);
                return sum;
              });
      weights.destroy();
      System.arraycopy(sums, 0, gradient, 0, x.length);
      return sums[x.length];
    };
  }

  static double[] addRow(double[] x, double[] row, double[] sum) {
    double score = x[0]; // The intercept.
    for (int j = 1; j < x.length; j++) {
      score += x[j] * row[j];
    }
    double error = 1 / (1 + Math.exp(-score)) - row[0];
    for (int j = 0; j < x.length; j++) {
      sum[j] += error * (j == 0 ? 1 : row[j]);
    }
    sum[x.length] += Math.log1p(Math.exp(-Math.abs(score))) + Math.max(score, 0) - row[0] * score;
    return sum;
  }

  static Result fit(JavaSparkContext spark, JavaRDD<String> lines) {
    JavaRDD<double[]> rows =
        lines
            .map(line -> Arrays.stream(line.split(",")).mapToDouble(Double::parseDouble).toArray())
            .cache();
    return Solver.lbfgs().minimize(logLoss(spark, rows), new double[rows.first().length]);
  }

  public static void main(String[] arguments) {
    try (JavaSparkContext spark = new JavaSparkContext()) {
      System.out.println(fit(spark, spark.textFile(arguments[0])));
    }
  }
}
