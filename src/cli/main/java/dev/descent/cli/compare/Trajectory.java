package dev.descent.cli.compare;

import java.util.List;

/**
 * One method's path on one landscape.
 *
 * @param rate the learning rate, or empty for a solver
 * @param stopReason why the run stopped
 */
record Trajectory(
    ComparedMethod method, String rate, List<Point> points, int gradients, String stopReason) {
  /** A point, its loss without noise, and how many gradients it took to get there. */
  record Point(int gradients, double x, double y, double loss) {
    static Point on(Landscape landscape, int gradients, double x, double y) {
      return new Point(gradients, x, y, landscape.value(x, y));
    }
  }

  double loss() {
    return points.getLast().loss;
  }

  /** Returns how many gradients it took to get under a loss, or "-". */
  String gradientsUntil(double loss) {
    return points.stream()
        .filter(point -> point.loss < loss)
        .map(point -> Integer.toString(point.gradients))
        .findFirst()
        .orElse("-");
  }
}
