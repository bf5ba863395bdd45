package dev.descent.benchmarks.solve;

import java.util.Arrays;
import org.apache.commons.math3.fitting.leastsquares.LeastSquaresBuilder;
import org.apache.commons.math3.fitting.leastsquares.LeastSquaresOptimizer.Optimum;
import org.apache.commons.math3.fitting.leastsquares.LevenbergMarquardtOptimizer;

/** Runs a fit on the Levenberg-Marquardt optimizer of Commons Math, with its default tolerances. */
final class CommonsMathPeer {
  private final PeakFit fit;
  private double[] lastPoint = {};
  private double[] residuals = {};
  private int evaluations;

  private CommonsMathPeer(PeakFit fit) {
    this.fit = fit;
  }

  static Fit.End minimize(PeakFit fit, double enough) {
    CommonsMathPeer model = new CommonsMathPeer(fit);
    LeastSquaresBuilder problem =
        new LeastSquaresBuilder()
            .model(model::residuals, model::jacobian)
            .target(new double[fit.rows()])
            .start(fit.start)
            .lazyEvaluation(true)
            .checker((_, _, current) -> Math.pow(current.getCost(), 2) <= enough)
            .maxEvaluations(Integer.MAX_VALUE)
            .maxIterations(Integer.MAX_VALUE);
    Optimum optimum = new LevenbergMarquardtOptimizer().optimize(problem.build());
    return new Fit.End(Math.pow(optimum.getCost(), 2), model.evaluations);
  }

  /** Keeps the last residuals, since a lazy evaluation asks for them each time that it is read. */
  private double[] residuals(double[] b) {
    if (!Arrays.equals(b, lastPoint)) {
      lastPoint = b.clone();
      residuals = new double[fit.rows()];
      fit.residuals(b, residuals);
      evaluations++;
    }
    return residuals;
  }

  private double[][] jacobian(double[] b) {
    double[][] jacobian = new double[fit.rows()][b.length];
    for (int i = 0; i < jacobian.length; i++) {
      fit.derivatives(b, i, jacobian[i], 0);
    }
    return jacobian;
  }
}
