package dev.descent.contract;

import static java.lang.Math.abs;
import static java.lang.Math.max;
import static java.lang.Math.pow;
import static java.lang.Math.sqrt;

import dev.descent.AdEMAMix;
import dev.descent.AdaGrad;
import dev.descent.Adadelta;
import dev.descent.Adafactor;
import dev.descent.AdamW;
import dev.descent.Adamax;
import dev.descent.Asgd;
import dev.descent.CustomRule;
import dev.descent.Lamb;
import dev.descent.Lion;
import dev.descent.Momentum;
import dev.descent.Muon;
import dev.descent.NAdam;
import dev.descent.Nesterov;
import dev.descent.Options;
import dev.descent.RAdam;
import dev.descent.RmsProp;
import dev.descent.Rprop;
import dev.descent.Rule;
import dev.descent.ScheduleFreeAdamW;
import dev.descent.Sgd;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Every rule in float64, written as its paper or PyTorch's manual gives it, for one tensor. */
public final class Specification {
  private final Rule rule;
  private final @Nullable MuonSpecification muon;
  private final @Nullable AdafactorSpecification adafactor;
  private final double[] weights;
  private final double[] m;
  private final double[] v;
  private final double[] third;
  private double rate;
  private double momentumProduct = 1;
  private double previousRate;
  private double largestRate;
  private double sumOfSquaredRates;
  private int t;

  /** Only Muon and Adafactor mind the number of columns. */
  public Specification(Rule rule, float[] start, int columns) {
    this.rule = rule;
    int rows = start.length / columns;
    muon = rule instanceof Muon r ? new MuonSpecification(r, rows, columns) : null;
    adafactor =
        rule instanceof Adafactor r
            ? new AdafactorSpecification(r, start.length, rows, columns)
            : null;
    rate = rule.learningRate();
    weights = IntStream.range(0, start.length).mapToDouble(i -> start[i]).toArray();
    m = new double[start.length];
    v = new double[start.length];
    third = new double[start.length];
    if (rule instanceof AdaGrad adaGrad) {
      Arrays.fill(v, adaGrad.initialAccumulator());
    } else if (rule instanceof ScheduleFreeAdamW) {
      Arrays.setAll(m, i -> weights[i]);
      Arrays.setAll(third, i -> weights[i]);
    }
  }

  public double[] weights() {
    return weights.clone();
  }

  /** Returns the rule's own average of the weights, or the weights if it keeps none. */
  public double[] average() {
    return rule instanceof Asgd || rule instanceof ScheduleFreeAdamW ? third.clone() : weights();
  }

  public void setLearningRate(double rate) {
    this.rate = rate;
  }

  public void step(float[] gradient) {
    t++;
    previousRate = t == 1 ? rate : previousRate;
    largestRate = max(largestRate, rate);
    sumOfSquaredRates += largestRate * largestRate;
    if (rule instanceof NAdam nadam) {
      momentumProduct *= momentum(nadam, t);
    }
    boolean decoupled =
        rule instanceof AdamW
            || rule instanceof AdEMAMix
            || rule instanceof Lion
            || rule instanceof Muon
            || rule instanceof Adafactor
            || (rule instanceof Options.HasDecayChoice<?> r && r.decoupledWeightDecay());
    double coupled =
        decoupled || rule instanceof Lamb || rule instanceof ScheduleFreeAdamW
            ? 0
            : rule.weightDecay();
    double[] change = new double[weights.length];
    Arrays.setAll(
        change, i -> change(i, (rule.maximize() ? -1 : 1) * gradient[i] + coupled * weights[i]));
    double factor = 1;
    if (rule instanceof Lamb) {
      factor = rate * (norm(weights) > 0 && norm(change) > 0 ? norm(weights) / norm(change) : 1);
    } else if (muon != null) {
      change = muon.change(change, rate);
    } else if (adafactor != null) {
      change = adafactor.change(change, weights, rate, t);
    }
    boolean cautious = rule instanceof Options.HasCautiousDecay<?> r && r.cautiousDecay();
    for (int i = 0; i < weights.length; i++) {
      boolean decays = decoupled && (!cautious || change[i] * weights[i] >= 0);
      weights[i] = weights[i] * (decays ? 1 - rate * rule.weightDecay() : 1) - factor * change[i];
    }
    previousRate = rate;
  }

  /** For a whole-tensor rule this is only the part that each element does alone. */
  private double change(int i, double g) {
    if (rule instanceof Options.HasBetas<?> r
        && !(rule instanceof Lion || rule instanceof ScheduleFreeAdamW)) {
      m[i] = r.beta1() * m[i] + (1 - r.beta1()) * g;
      v[i] = r.beta2() * v[i] + (1 - r.beta2()) * g * g;
    }
    return switch (rule) {
      case Sgd _ -> rate * g;
      case Momentum r -> {
        double taken = t == 1 ? g : (1 - r.dampening()) * g;
        m[i] = r.momentum() * m[i] + (r.learningRateInVelocity() ? -rate * taken : taken);
        yield r.learningRateInVelocity() ? -m[i] : rate * m[i];
      }
      case Nesterov r -> {
        m[i] = r.momentum() * m[i] + (r.learningRateInVelocity() ? -rate * g : g);
        yield r.learningRateInVelocity()
            ? rate * g - r.momentum() * m[i]
            : rate * (g + r.momentum() * m[i]);
      }
      case AdaGrad r -> {
        v[i] += g * g;
        yield rate / (1 + (t - 1) * r.learningRateDecay()) * g / root(r, v[i]);
      }
      case RmsProp r -> {
        v[i] = r.rho() * v[i] + (1 - r.rho()) * g * g;
        m[i] = r.rho() * m[i] + (1 - r.rho()) * g;
        third[i] =
            r.momentum() * third[i] + g / root(r, r.centered() ? max(0, v[i] - m[i] * m[i]) : v[i]);
        yield rate * third[i];
      }
      case Adadelta r -> {
        v[i] = r.rho() * v[i] + (1 - r.rho()) * g * g;
        double d = g * sqrt(m[i] + r.epsilon()) / sqrt(v[i] + r.epsilon());
        m[i] = r.rho() * m[i] + (1 - r.rho()) * d * d;
        yield rate * d;
      }
      case Options.AdamFamily<?> r -> {
        third[i] = r.amsGrad() ? max(third[i], v[i]) : v[i];
        yield r.biasCorrection()
            ? rate * unbiased(m[i], r.beta1()) / root(r, unbiased(third[i], r.beta2()))
            : rate * m[i] / root(r, third[i]);
      }
      case Adamax r -> {
        third[i] = max(r.beta2() * third[i], abs(g) + r.epsilon());
        yield rate * unbiased(m[i], r.beta1()) / third[i];
      }
      case NAdam r -> {
        double next = momentum(r, t + 1);
        double ahead =
            next * m[i] / (1 - momentumProduct * next)
                + (1 - momentum(r, t)) * g / (1 - momentumProduct);
        yield rate * ahead / (sqrt(unbiased(v[i], r.beta2())) + r.epsilon());
      }
      case RAdam r -> {
        double limit = 2 / (1 - r.beta2()) - 1;
        double rho = limit - 2 * t * unbiased(pow(r.beta2(), t), r.beta2());
        double rectifier = sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho));
        double adaptive = sqrt(1 - pow(r.beta2(), t)) / (sqrt(v[i]) + r.epsilon());
        yield rate * unbiased(m[i], r.beta1()) * (rho > 5 ? rectifier * adaptive : 1);
      }
      case Asgd r -> {
        double eta = previousRate / pow(1 + r.decay() * previousRate * (t - 1), r.power());
        double next = weights[i] * (1 - r.decay() * eta) - eta * g;
        third[i] += (next - third[i]) / max(1, t - 1 - r.averagingStart());
        yield weights[i] - next;
      }
      case Rprop r -> {
        double factor = g * m[i] > 0 ? r.growth() : g * m[i] < 0 ? r.shrinkage() : 1;
        v[i] = Math.clamp((t == 1 ? rate : v[i]) * factor, r.minStep(), r.maxStep());
        m[i] = g * m[i] < 0 ? 0 : g;
        yield v[i] * Math.signum(m[i]);
      }
      case AdEMAMix r -> {
        third[i] = r.beta3() * third[i] + (1 - r.beta3()) * g;
        double mixed = unbiased(m[i], r.beta1()) + r.alpha() * third[i];
        yield rate * mixed / (sqrt(unbiased(v[i], r.beta2())) + r.epsilon());
      }
      case ScheduleFreeAdamW r -> { // m is z, and third is x.
        v[i] = r.beta2() * v[i] + (1 - r.beta2()) * g * g;
        double adaptive = g / (sqrt(unbiased(v[i], r.beta2())) + r.epsilon());
        m[i] -= rate * (adaptive + r.weightDecay() * weights[i]);
        if (largestRate > 0) {
          third[i] += (m[i] - third[i]) * largestRate * largestRate / sumOfSquaredRates;
        }
        yield weights[i] - (r.beta1() * third[i] + (1 - r.beta1()) * m[i]);
      }
      case Lion r -> {
        double sign = Math.signum(r.beta1() * m[i] + (1 - r.beta1()) * g);
        m[i] = r.beta2() * m[i] + (1 - r.beta2()) * g;
        yield rate * sign;
      }
      case Lamb r ->
          unbiased(m[i], r.beta1()) / (sqrt(unbiased(v[i], r.beta2())) + r.epsilon())
              + r.weightDecay() * weights[i];
      case CustomRule r -> { // The table's custom rule is AdaBelief.
        m[i] = r.setting("beta1") * m[i] + (1 - r.setting("beta1")) * g;
        v[i] =
            r.setting("beta2") * v[i]
                + (1 - r.setting("beta2")) * pow(g - m[i], 2)
                + r.setting("epsilon");
        yield rate
            * unbiased(m[i], r.setting("beta1"))
            / (sqrt(unbiased(v[i], r.setting("beta2"))) + r.setting("epsilon"));
      }
      case Adafactor _ -> g;
      case Muon r -> {
        m[i] += (1 - r.momentum()) * (g - m[i]);
        yield r.nesterov() ? g + r.momentum() * (m[i] - g) : m[i];
      }
    };
  }

  private double unbiased(double moment, double beta) {
    return moment / (1 - pow(beta, t));
  }

  private static double root(Options.HasRoot<?> rule, double cache) {
    return rule.epsilonInsideRoot() ? sqrt(cache + rule.epsilon()) : sqrt(cache) + rule.epsilon();
  }

  private static double momentum(NAdam rule, int step) {
    return rule.beta1() * (1 - 0.5 * pow(0.96, step * rule.momentumDecay()));
  }

  static double norm(double[] values) {
    return sqrt(Arrays.stream(values).map(value -> value * value).sum());
  }
}
