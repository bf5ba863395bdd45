package dev.descent.cli.compare;

import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.cli.compare.Landscape.Rates;
import dev.descent.cli.compare.Trajectory.Point;
import dev.descent.cli.options.EnumConverter;
import dev.descent.solve.Objective;
import dev.descent.solve.Result;
import dev.descent.solve.Solver;
import java.util.ArrayList;
import java.util.List;

/** The methods that can be compared. */
enum ComparedMethod {
  SGD("SGD"),
  MOMENTUM("Momentum"),
  NESTEROV("Nesterov"),
  ADAGRAD("AdaGrad"),
  RMSPROP("RMSProp"),
  ADADELTA("Adadelta"),
  ADAM("Adam"),
  NEWTON("Newton"),
  DFP("DFP"),
  BFGS("BFGS"),
  LBFGS("L-BFGS"),
  NEWTON_CG("Newton-CG");

  private final String title;

  ComparedMethod(String title) {
    this.title = title;
  }

  String title() {
    return title;
  }

  /** Runs until it has used the given number of gradients, or a solver stops by itself. */
  Trajectory run(Landscape landscape, int gradients, Device cpu) {
    Rates rates = landscape.rates();
    return switch (this) {
      case SGD -> step(Rule.sgd(rates.plain()), landscape, gradients, cpu);
      case MOMENTUM -> step(Rule.momentum(rates.momentum()), landscape, gradients, cpu);
      case NESTEROV -> step(Rule.nesterov(rates.momentum()), landscape, gradients, cpu);
      case ADAGRAD -> step(Rule.adagrad(rates.adaptive()), landscape, gradients, cpu);
      // With the default ρ of 0.99 its first step would be ten times the rate.
      case RMSPROP -> step(Rule.rmsprop(rates.adaptive()).withRho(0.9), landscape, gradients, cpu);
      case ADADELTA -> step(Rule.adadelta().withEpsilon(1e-4), landscape, gradients, cpu);
      case ADAM -> step(Rule.adam(rates.adaptive()), landscape, gradients, cpu);
      case NEWTON -> solve(Solver.newton(), landscape, gradients);
      case DFP -> solve(Solver.dfp(), landscape, gradients);
      case BFGS -> solve(Solver.bfgs(), landscape, gradients);
      case LBFGS -> solve(Solver.lbfgs(), landscape, gradients);
      case NEWTON_CG -> solve(Solver.newtonCg(), landscape, gradients);
    };
  }

  @Override
  public String toString() {
    return EnumConverter.spell(this).replace('_', '-');
  }

  private Trajectory step(Rule rule, Landscape landscape, int steps, Device cpu) {
    Objective objective = landscape.objective();
    List<Point> points = begin(landscape);
    float[] weight = {(float) landscape.start()[0], (float) landscape.start()[1]};
    float[] gradient = new float[2];
    double[] exact = new double[2];
    Parameter parameter = new Parameter("position", cpu.wrap(weight), cpu.wrap(gradient));
    try (Optimizer optimizer = Optimizer.builder(cpu).add(rule, List.of(parameter)).build()) {
      for (int i = 1; i <= steps; i++) {
        objective.evaluate(new double[] {weight[0], weight[1]}, exact);
        gradient[0] = (float) exact[0];
        gradient[1] = (float) exact[1];
        optimizer.step();
        points.add(Point.on(landscape, i, weight[0], weight[1]));
      }
    }
    return new Trajectory(this, Double.toString(rule.learningRate()), points, steps, "");
  }

  private Trajectory solve(Solver solver, Landscape landscape, int gradients) {
    List<Point> points = begin(landscape);
    Result result =
        solver
            .withMaxEvaluations(gradients)
            .withCallback(
                at -> points.add(Point.on(landscape, at.evaluations(), at.x()[0], at.x()[1])))
            .minimize(landscape.objective(), landscape.start());
    return new Trajectory(
        this,
        "",
        points,
        result.evaluations(),
        EnumConverter.spell(result.status()).replace('_', ' '));
  }

  private static List<Point> begin(Landscape landscape) {
    return new ArrayList<>(
        List.of(Point.on(landscape, 0, landscape.start()[0], landscape.start()[1])));
  }
}
