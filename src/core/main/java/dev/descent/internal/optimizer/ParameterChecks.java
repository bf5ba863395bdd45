package dev.descent.internal.optimizer;

import static dev.descent.internal.settings.Require.invalidParameter;

import dev.descent.DType;
import dev.descent.OptimizerSpec;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.rules.Rules;
import java.util.Arrays;
import java.util.List;

/** The checks that a parameter suits its device, rule, storage and stages. */
public final class ParameterChecks {
  private ParameterChecks() {}

  /** Checks every parameter and all their memory. */
  public static Bindings check(OptimizerSpec spec) {
    for (OptimizerSpec.Group group : spec.groups()) {
      Rules.checkEpsilon(group.rule());
      group
          .parameters()
          .forEach(parameter -> check(parameter, group.rule(), group.storage(), spec));
    }
    checkSomeAreDense(spec.parameters(), spec.stages());
    Bindings bindings = bind(spec, spec.parameters());
    bindings.check();
    return bindings;
  }

  /** Checks only the names and the overlaps of parameters other than the spec's own. */
  public static Bindings bind(OptimizerSpec spec, List<Parameter> parameters) {
    return new Bindings(spec, parameters, i -> false);
  }

  static void check(Parameter parameter, Rule rule, Storage storage, OptimizerSpec spec) {
    String name = parameter.name();
    Tensor weight = parameter.weight();
    if (!weight.device().equals(spec.device())) {
      throw invalidParameter(
          name,
          "its weight is on %s, which is not the optimizer's Device, %s"
              .formatted(weight.device(), spec.device()));
    }
    if (weight.type() == DType.F64) {
      throw invalidParameter(name, "its weight is F64; an optimizer trains F32, BF16 and F16");
    }
    Rules.definition(rule).checkShape(name, Arrays.stream(weight.shape()).boxed().toList());
    checkKindOfGradient(parameter, Rules.spec(rule));
    if (parameter.rows() != null) {
      checkSparse(name, rule, storage);
    }
    Bindings.checkUsable(parameter, spec.stages().zeroesGradients());
  }

  /** A parameter with no gradient passes, since a front end may not know its kind yet. */
  static void checkKindOfGradient(Parameter parameter, RuleSpec rule) {
    if (rule.isRowWise() && parameter.gradient() != null && parameter.rows() == null) {
      throw invalidParameter(
          parameter.name(), "its gradient is dense, and row-wise AdaGrad takes only sparse rows");
    }
  }

  static void checkSparse(String name, Rule rule, Storage storage) {
    if (!Rules.spec(rule).takesSparseRows()) {
      throw invalidParameter(
          name, "sparse rows work with SGD, AdaGrad and Adam without AMSGrad, not " + rule);
    }
    if (rule.weightDecay() != 0) {
      throw invalidParameter(
          name, "weight decay would have to visit every row, so with sparse rows it must be 0");
    }
    if (storage == Storage.COMPACT) {
      throw invalidParameter(
          name, "compact blocks span rows, so sparse rows need a group with FULL or BF16 storage");
    }
  }

  /** These stages leave sparse tables out, so with nothing else they would do nothing. */
  private static void checkSomeAreDense(List<Parameter> parameters, Stages stages) {
    if ((stages.averages() || stages.measuresParameters())
        && !parameters.isEmpty()
        && parameters.stream().allMatch(parameter -> parameter.rows() != null)) {
      throw invalidParameter(
          parameters.getFirst().name(),
          "%s would have to visit every row of a sparse table, and there is no dense parameter"
              .formatted(stages.averages() ? "averaging" : "measureParameters"));
    }
  }
}
