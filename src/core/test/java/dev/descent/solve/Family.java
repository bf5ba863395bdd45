package dev.descent.solve;

import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.function.ToDoubleFunction;

/** Seeded problems whose minimum is known, and whose noise or shape misleads a stopping test. */
enum Family {
  /** A Poisson deviance on its own expected counts: a minimum of 0, from terms that cancel. */
  PERFECT_POISSON {
    @Override
    Case draw(SplittableRandom random) {
      int n = random.nextInt(2, 7);
      double[][] rows = rows(random, 60, n);
      double[] truth = Mgh.series(n, j -> j == 0 ? random.nextDouble(1, 7) : random.nextDouble());
      Objective deviance =
          (x, gradient) -> {
            double sum = 0;
            for (double[] row : rows) {
              double count = Math.exp(dot(row, truth));
              double mean = Math.exp(dot(row, x));
              sum += 2 * (count * Math.log(count / mean) - count + mean);
              addTo(gradient, 2 * (mean - count), row);
            }
            return sum;
          };
      double[] start = Mgh.series(n, j -> truth[j] * (random.nextInt(3) == 0 ? 0 : 1));
      return new Case(deviance, start, x -> distance(x, truth), 1e-6);
    }
  },

  /** A bowl at a height of 1e6, with a noise of 1e-8 to 1e-2 in its value and its gradient. */
  NOISY_BOWL {
    @Override
    Case draw(SplittableRandom random) {
      int n = random.nextInt(2, 9);
      Quadratic bowl = new Quadratic(n);
      double noise = Math.pow(10, random.nextDouble(-8, -2));
      Objective noisy =
          (x, gradient) -> {
            SplittableRandom hashed = new SplittableRandom(Arrays.hashCode(x));
            double value = bowl.evaluate(x, gradient);
            Arrays.setAll(gradient, j -> gradient[j] + noise * hashed.nextGaussian());
            return 1e6 + value + noise * hashed.nextGaussian();
          };
      double[] start = random.doubles(n, -30, 30).toArray();
      return new Case(noisy, start, x -> bowl.evaluate(x, new double[n]) - 1, 50 * noise + 1e-6);
    }
  },

  /** The same height with almost no noise, and a gradient whose zero misses the minimum. */
  BIASED_GRADIENT {
    @Override
    Case draw(SplittableRandom random) {
      int n = random.nextInt(2, 9);
      Quadratic bowl = new Quadratic(n);
      double[] bias = random.doubles(n, -1, 1).toArray();
      Objective biased =
          (x, gradient) -> {
            double value = bowl.evaluate(x, gradient);
            addTo(gradient, 1, bias);
            return 1e6 + value + 1e-7 * new SplittableRandom(Arrays.hashCode(x)).nextGaussian();
          };
      double[] start = random.doubles(n, -30, 30).toArray();
      return new Case(biased, start, x -> bowl.evaluate(x, new double[n]) - 1, 1e-3);
    }
  },

  /** A sum of high even powers, less a constant. Its Hessian is singular at the minimum. */
  EVEN_POWERS {
    @Override
    Case draw(SplittableRandom random) {
      int n = random.nextInt(2, 9);
      double[][] rows = rows(random, random.nextInt(1, n + 2), n);
      double[] centre = random.doubles(n, -2, 2).toArray();
      int[] powers = random.ints(rows.length, 1, 9).map(half -> 2 * half).toArray();
      double constant = random.nextInt(3) * random.nextDouble(-5, 1);
      Objective sum =
          (x, gradient) -> {
            double total = constant;
            for (int i = 0; i < rows.length; i++) {
              double u = dot(rows[i], x) - dot(rows[i], centre);
              total += Math.pow(u, powers[i]);
              addTo(gradient, powers[i] * Math.pow(u, powers[i] - 1), rows[i]);
            }
            return total;
          };
      double[] start = random.doubles(n, -3, 3).toArray();
      return new Case(sum, start, x -> sum.evaluate(x, new double[n]) - constant, 1e-6);
    }
  },

  /** A GARCH(1, 1) likelihood from a poor start. It may have several minima, and any will do. */
  GARCH {
    @Override
    Case draw(SplittableRandom random) {
      double unit = Math.pow(10, random.nextDouble(-4, 0));
      double[] squares = new double[100];
      double variance = unit;
      for (int t = 0; t < squares.length; t++) {
        squares[t] = variance * Math.pow(random.nextGaussian(), 2);
        variance = 0.1 * unit + 0.2 * squares[t] + 0.7 * variance;
      }
      boolean logarithms = random.nextBoolean();
      Objective likelihood =
          (x, gradient) -> {
            double[] p = logarithms ? Arrays.stream(x).map(Math::exp).toArray() : x;
            double value = garch(squares, unit, p, gradient);
            Arrays.setAll(gradient, j -> gradient[j] * (logarithms ? p[j] : 1));
            return Arrays.stream(p).allMatch(each -> each >= 0) ? value : Double.NaN;
          };
      double[] start = {
        random.nextDouble(-12, 3), random.nextDouble(-5, 1), random.nextDouble(-5, 0)
      };
      Arrays.setAll(start, j -> logarithms ? start[j] : Math.exp(start[j]));
      return new Case(likelihood, start, x -> gainNearby(likelihood, x), 1e-4);
    }
  };

  /**
   * One problem.
   *
   * @param error how far a point is from the minimum, which must not exceed the tolerance
   */
  @SuppressWarnings("ArrayRecordComponent") // It is never compared.
  record Case(
      Objective objective, double[] start, ToDoubleFunction<double[]> error, double tolerance) {}

  abstract Case draw(SplittableRandom random);

  /** The variables are ω, α and β, where h' = ω + αr² + βh. */
  private static double garch(double[] squares, double first, double[] p, double[] gradient) {
    double variance = first;
    double[] slopes = new double[3];
    double sum = 0;
    for (double square : squares) {
      sum += (Math.log(variance) + square / variance) / 2;
      addTo(gradient, (1 - square / variance) / variance / 2, slopes);
      slopes[0] = 1 + p[2] * slopes[0];
      slopes[1] = square + p[2] * slopes[1];
      slopes[2] = variance + p[2] * slopes[2];
      variance = p[0] + p[1] * square + p[2] * variance;
    }
    return sum;
  }

  /** Returns the most that a short step along one variable lowers f. */
  private static double gainNearby(Objective objective, double[] x) {
    double value = objective.evaluate(x, new double[x.length]);
    double gain = 0;
    for (int j = 0; j < x.length; j++) {
      for (double step = 0.01; Math.abs(step) > 1e-12; step /= -2) {
        double[] moved = x.clone();
        moved[j] += step;
        double drop = value - objective.evaluate(moved, new double[x.length]);
        gain = drop > gain ? drop : gain;
      }
    }
    return gain;
  }

  private static double[][] rows(SplittableRandom random, int count, int n) {
    double[][] rows = new double[count][];
    Arrays.setAll(rows, _ -> Mgh.series(n, j -> j == 0 ? 1 : random.nextGaussian()));
    return rows;
  }

  private static double dot(double[] u, double[] v) {
    double sum = 0;
    for (int j = 0; j < u.length; j++) {
      sum += u[j] * v[j];
    }
    return sum;
  }

  private static double distance(double[] u, double[] v) {
    double[] difference = Mgh.series(u.length, j -> u[j] - v[j]);
    return Math.sqrt(dot(difference, difference));
  }

  private static void addTo(double[] sum, double multiple, double[] vector) {
    Arrays.setAll(sum, j -> sum[j] + multiple * vector[j]);
  }
}
