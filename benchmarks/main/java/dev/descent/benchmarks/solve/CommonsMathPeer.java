package dev.descent.benchmarks.solve;

import org.apache.commons.math3.fitting.leastsquares.LeastSquaresBuilder;
import org.apache.commons.math3.fitting.leastsquares.LeastSquaresOptimizer.Optimum;
import org.apache.commons.math3.fitting.leastsquares.LevenbergMarquardtOptimizer;

/** Runs a fit on the Levenberg-Marquardt optimizer of Commons Math, with its default tolerances. */
final class CommonsMathPeer {
  private CommonsMathPeer() {}

  static Fit.End minimize(PeakFit fit) {
    LeastSquaresBuilder problem =
        new LeastSquaresBuilder()
            .model(
                b -> {
                  double[] residuals = new double[fit.rows()];
                  fit.residuals(b, residuals);
                  return residuals;
                },
                b -> {
                  double[][] jacobian = new double[fit.rows()][b.length];
                  for (int i = 0; i < jacobian.length; i++) {
                    fit.derivatives(b, i, jacobian[i], 0);
                  }
                  return jacobian;
                })
            .target(new double[fit.rows()])
            .start(fit.start)
            .lazyEvaluation(true)
            .maxEvaluations(Integer.MAX_VALUE)
            .maxIterations(Integer.MAX_VALUE);
    Optimum optimum = new LevenbergMarquardtOptimizer().optimize(problem.build());
    return new Fit.End(Math.pow(optimum.getCost(), 2), optimum.getEvaluations());
  }
}
