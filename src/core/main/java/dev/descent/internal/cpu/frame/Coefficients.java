package dev.descent.internal.cpu.frame;

import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Trace;
import dev.descent.internal.plan.RateHistory;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.rules.Element;
import dev.descent.internal.rules.Element.HistoryCoefficient;
import dev.descent.internal.rules.Formula;
import dev.descent.internal.rules.Rules;
import dev.descent.internal.rules.Terms;
import java.util.ArrayList;
import java.util.List;

/**
 * The numbers that a rule's loops read, and how to work them out for a step. The loops hold only
 * their indices, so a rule's numeric settings can change while its loops stay.
 */
public final class Coefficients {
  /** The factor on a raw gradient, before it is clipped by value. */
  public static final int UNSCALE = 0;

  /** The factor after that: the clip by norm, negated to maximize. */
  static final int RESCALE = 1;

  static final int LIMIT = 2;
  static final int NEGATIVE_LIMIT = 3;
  static final int COUPLED_DECAY = 4;
  static final int DECOUPLED_DECAY = 5;
  static final int AVERAGE_WEIGHT = 6;

  /** 0 in a parameter's first step, and NaN in the others. */
  static final int AVERAGE_START = 7;

  /** Those of {@link Formula#update} follow, in the order in which it asks for them. */
  static final int FIRST_OF_UPDATE = 8;

  /** Those of {@link Formula.WholeTensor#direction} come last. */
  final int firstOfDirection;

  private final RuleSpec rule;
  private final Formula formula;
  private final Stages stages;
  private final List<HistoryCoefficient> ofFormula = new ArrayList<>();

  /** Finds a rule's coefficients, by running its formula on placeholders. */
  public Coefficients(RuleSpec rule, boolean sparse, Stages stages) {
    this.rule = rule;
    this.stages = stages;
    formula = Rules.formula(rule.rule());
    Element collector = new Collector(Trace.placeholder(), sparse, ofFormula);
    formula.update(collector);
    firstOfDirection = size();
    if (formula instanceof Formula.WholeTensor whole) {
      whole.direction(collector);
    }
  }

  public Rule rule() {
    return rule.rule();
  }

  public Formula formula() {
    return formula;
  }

  public int size() {
    return FIRST_OF_UPDATE + ofFormula.size();
  }

  /** Mirrors prepareSlot in prepare.cu. */
  public void evaluate(
      float[] values, double rate, long step, RateHistory history, float unscale, float clip) {
    values[UNSCALE] = unscale;
    values[RESCALE] = rule.rule().maximize() ? -clip : clip;
    values[LIMIT] = (float) stages.clipValue();
    values[NEGATIVE_LIMIT] = -values[LIMIT];
    values[COUPLED_DECAY] = (float) rule.coupledDecay();
    values[DECOUPLED_DECAY] = (float) (rate * rule.decoupledDecay());
    double bias = stages.debiasesAverage() ? Terms.correction(stages.averageDecay(), step) : 1;
    values[AVERAGE_WEIGHT] = (float) ((1 - stages.averageDecay()) / bias);
    values[AVERAGE_START] = step == 1 ? 0 : Float.NaN;
    for (int i = 0; i < ofFormula.size(); i++) {
      values[FIRST_OF_UPDATE + i] = (float) ofFormula.get(i).at(rate, step, history);
    }
  }

  /**
   * Records the coefficients that a formula asks for, and returns a placeholder from every method.
   */
  private record Collector(Floats any, boolean sparse, List<HistoryCoefficient> found)
      implements Element {
    @Override
    public Floats coefficient(HistoryCoefficient coefficient) {
      found.add(coefficient);
      return any;
    }

    @Override
    public Floats weight() {
      return any;
    }

    @Override
    public Floats gradient() {
      return any;
    }

    @Override
    public Floats state(String name) {
      return any;
    }

    @Override
    public Floats store(String name, Floats value) {
      return any;
    }

    @Override
    public Floats nonNegative(Floats x) {
      return any;
    }

    @Override
    public Floats tensorFactor() {
      return any;
    }

    @Override
    public Floats work() {
      return any;
    }
  }
}
