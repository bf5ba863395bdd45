package dev.descent.benchmarks.solve;

import static java.lang.invoke.MethodType.methodType;

import breeze.linalg.DenseVector;
import breeze.linalg.DenseVector$;
import breeze.optimize.CachedDiffFunction;
import breeze.optimize.DiffFunction;
import breeze.optimize.FirstOrderMinimizer;
import breeze.optimize.LBFGS;
import breeze.optimize.LBFGSB;
import breeze.optimize.OWLQN;
import dev.descent.solve.Objective;
import java.lang.invoke.CallSite;
import java.lang.invoke.LambdaMetafactory;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import scala.Tuple2;
import scala.reflect.ClassTag;

/**
 * Runs a fit on Breeze as Spark does: with 10 pairs, and a cache of the last evaluation. The
 * tolerances are Breeze's defaults.
 */
final class BreezePeer {
  private static final int PAIRS = 10;
  private static final int ITERATIONS = 10_000;

  private final Objective objective;
  private int evaluations;

  private BreezePeer(Objective objective) {
    this.objective = objective;
  }

  static Fit.End minimize(LbfgsFit fit, double enough) {
    BreezePeer function = new BreezePeer(fit.objective());
    DiffFunction<DenseVector<Object>> cached =
        new CachedDiffFunction<>(
            function.asScala(),
            DenseVector$.MODULE$.canCopyDenseVector(ClassTag.apply(double.class)));
    var states = minimizer(fit).iterations(cached, vector(fit.filled(0)));
    double value;
    do {
      value = states.next().adjustedValue(); // It includes the L1 penalty.
    } while (value > enough && states.hasNext());
    return new Fit.End(value, function.evaluations);
  }

  /** Java source cannot implement this trait, whose apply returns both double and Object. */
  @SuppressWarnings("unchecked")
  private DiffFunction<DenseVector<Object>> asScala() {
    MethodType calculate = methodType(Tuple2.class, DenseVector.class);
    try {
      MethodHandles.Lookup lookup = MethodHandles.lookup();
      CallSite factory =
          LambdaMetafactory.metafactory(
              lookup,
              "calculate",
              methodType(DiffFunction.class, BreezePeer.class),
              methodType(Tuple2.class, Object.class),
              lookup.findVirtual(BreezePeer.class, "calculate", calculate),
              calculate);
      return (DiffFunction<DenseVector<Object>>) factory.getTarget().invoke(this);
    } catch (Throwable e) {
      throw new IllegalStateException("This version of Breeze has another DiffFunction", e);
    }
  }

  Tuple2<Object, DenseVector<Object>> calculate(DenseVector<Object> x) {
    evaluations++;
    double[] gradient = new double[x.length()];
    return new Tuple2<>(objective.evaluate(array(x), gradient), vector(gradient));
  }

  private static FirstOrderMinimizer<DenseVector<Object>, DiffFunction<DenseVector<Object>>>
      minimizer(LbfgsFit fit) {
    if (fit.nonnegative()) {
      DenseVector<Object> upper = vector(fit.filled(Double.POSITIVE_INFINITY));
      return new LBFGSB(vector(fit.filled(0)), upper, ITERATIONS, PAIRS, 1e-8, 64, 64);
    }
    var space = DenseVector$.MODULE$.space_Double();
    return fit.l1() > 0
        ? new OWLQN<>(ITERATIONS, PAIRS, fit.l1(), 1e-8, space)
        : new LBFGS<>(ITERATIONS, PAIRS, 1e-9, space);
  }

  private static DenseVector<Object> vector(double[] elements) {
    return DenseVector$.MODULE$.apply$mDc$sp(elements);
  }

  /** The minimizers' vectors are never views, so this is the vector's own array. */
  private static double[] array(DenseVector<Object> vector) {
    return vector.data$mcD$sp();
  }
}
